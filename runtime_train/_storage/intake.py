"""Which column keeps each thing that `Dataset.of_arrays` is given."""

from .._arrays import libraries
from .._arrays.intake import kept
from .._arrays.libraries.arrow import named_columns
from .._arrays.nodes import Tree, assembler, children, is_node_type
from .._arrays.sequences import Sequences
from .._base.refusal import Refusal, deeper
from .dense import column_of, file_behind
from .indexed import Hdf5, Sparse, TensorDicts, Zarr
from .ragged import Ragged
from .tables import of_arrow, of_hugging_face


def columns_of(given: Tree, copy: bool, depth: int = 0) -> Tree:
    """The same structure with columns at its leaves. A table becomes a dict."""
    if libraries.is_arrow_table(given):
        given = named_columns(given)
    elif libraries.is_archive(given):
        given = dict(given)
    if not is_node_type(type(given)) or libraries.is_tensordict_type(type(given)):
        return _of_leaf(given, copy)
    depth = deeper(depth)
    fields = {}
    for key, child in children(given).items():
        try:
            fields[key] = columns_of(child, copy, depth)
        except Refusal as refusal:
            raise refusal.inside(key) from None
    return assembler(given, tuple(fields))(list(fields.values()))


def _of_leaf(given: Tree, copy: bool) -> Tree:
    if libraries.is_hugging_face(given):
        return of_hugging_face(given)
    if libraries.is_arrow_column(given):
        return of_arrow(given)
    if libraries.is_sparse_type(type(given)):
        return Sparse(given)
    if libraries.is_tensordict_type(type(given)):
        return TensorDicts.of(given, copy)
    if libraries.is_hdf5(given):
        return Hdf5(given)
    if libraries.is_zarr_type(type(given)):
        return Zarr(given)
    file = file_behind(given)  # which may be larger than memory
    held = kept(given, copy and file is None)
    if isinstance(held, Sequences):
        return Ragged.of(*held)
    return column_of(held, file)
