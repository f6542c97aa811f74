"""SciPy's sparse matrices and arrays."""

import sys
from collections.abc import Sequence

from .._arrays.equality import comparable
from .._arrays.frameworks import Host
from .._arrays.trees import NOT_NODES, copy_object
from .._base.indices import Indices, Order, as_indices
from .._base.libraries import Foreign, any_of, refuse
from .._base.refusal import Refusal, require_alike
from .._base.stored import stored
from .._checkpoint.fingerprint import plain_data
from .._collate.pad_rows import take_rows
from .._collate.protocol import Column
from .._collate.stack import stack_objects
from .._storage.columns import columns_of
from .._storage.source import require_map_style

_is_sparse = any_of("scipy.sparse", "spmatrix", "sparray")

NOT_NODES.append(_is_sparse)  # though one form is a dict
copy_object.register(_is_sparse)(lambda value: value.copy())
refuse(
    _is_sparse, "is not read sample by sample; use Dataset.of_arrays", require_map_style
)


@columns_of.register(_is_sparse)
def _column(data: Foreign, copy: bool) -> Column:
    if data.ndim != 2:
        problem = f"a sparse array of shape {data.shape}"
        raise Refusal([(None, problem)], "reshape it to a row for each sample")
    return SparseColumn(data.tocsr())


@stored("sparse")
class SparseColumn(Column):
    """It is in CSR form, as its batches are."""

    def __init__(self, data: Foreign) -> None:
        self.data = data
        self.size = data.shape[0]
        self.row_bytes = 2 * data.data.nbytes // max(self.size, 1)
        self.layout = type(data).__name__, data.dtype, data.shape[1]
        self.gather_key = SparseColumn

    def batch(self, order: Order) -> Foreign:
        return self.data[as_indices(order)]

    def rows(self, order: Order) -> list[Foreign]:
        return list(self.batch(order))

    def excerpt(self, order: Order) -> Column:
        return SparseColumn(self.batch(order))


@stack_objects.register(_is_sparse)
def _stacked(first: Foreign, samples: Sequence[Foreign]) -> Foreign | list[Foreign]:
    """Rows as one matrix or array in CSR form. Other samples, a list."""
    if not all(map(_is_row, samples)):
        return list(samples)
    repair = "give every sparse row one kind, dtype and width"
    require_alike(samples, lambda row: f"sparse {row.dtype}{list(row.shape)}", repair)
    rows = [row.reshape(1, row.shape[-1]) for row in samples]
    return sys.modules["scipy.sparse"].vstack(rows, format="csr")


def _is_row(value: Foreign) -> bool:
    if sys.modules["scipy.sparse"].isspmatrix(value):  # whose rows keep two axes
        return bool(value.shape[0] == 1)
    return _is_sparse(type(value)) and value.ndim == 1


@take_rows.register(_is_sparse)
def _taken(field: Foreign, rows: Indices) -> Foreign:
    return field.tocsr()[rows]


@comparable.register(_is_sparse)
@plain_data.register(_is_sparse)
def _entries(value: Foreign) -> tuple[tuple[int, ...], tuple[Host, ...], Host]:
    """The shape, and the places and values that are not zero, however it is stored."""
    listed = value.tocoo(copy=True)
    listed.sum_duplicates()
    listed.eliminate_zeros()
    return listed.shape, listed.coords, listed.data
