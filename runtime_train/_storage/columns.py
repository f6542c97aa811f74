"""`Columns`: samples kept as columns, so that a batch is one gather for each field."""

from collections.abc import Iterable
from functools import cached_property

from .._arrays import libraries
from .._arrays.frameworks import derives
from .._arrays.intake import kept
from .._arrays.libraries.arrow import named_columns
from .._arrays.sequences import Sequences
from .._arrays.trees import Tree, assembler, children, flatten, is_node_type
from .._base.indices import Indices, Order
from .._base.refusal import Refusal, deeper, field_name
from .._base.stored import Reduced, reduced, stored
from .._collate.protocol import Column, Table
from .dense import column_of, file_behind
from .evidence import spread
from .indexed import Hdf5, Sparse, TensorDicts, Zarr
from .ragged import Ragged
from .selection import Selection
from .store import Store
from .tables import of_arrow, of_hugging_face

_READ_AHEAD_BYTES = 2**20  # a row that is kept pins no more than this
_PROBED_BYTES = 2**24


@stored("columns")
class Columns(Store[Tree]):
    """The rows of a structure of columns that have one size."""

    kind = "arrays"

    def __init__(self, tree: Tree) -> None:
        self.table = Table(tree)
        self._columns = list(self.table.columns.values())
        self.size = self.table.size
        row_bytes = sum(column.row_bytes for column in self._columns)
        self.read_ahead = min(_READ_AHEAD_BYTES // max(row_bytes, 1) + 2, 4096)

    @staticmethod
    def of(tree: Tree, copy: bool) -> "Columns":
        """Check, convert and copy a user's arrays. Raises `Refusal`."""
        try:
            columns = _columns_of(tree, copy)
        except Refusal as refusal:
            if type(tree) is list:
                refusal.add_note(
                    "a list holds rows; for several fields, pass (X, y), not [X, y]"
                )
            raise
        sizes: dict[int, str] = {}
        for path, column in flatten(columns)[0].items():
            fact = f"{column.size} rows in field {field_name(path)}"
            sizes.setdefault(column.size, fact)
        if len(sizes) != 1:
            problem = " but ".join(sizes.values()) or "no arrays"
            raise Refusal([(None, problem)], "give arrays with one row for each sample")
        return Columns(columns)

    @cached_property
    def in_memory(self) -> bool:  # type: ignore[override]
        """False if every column is lent from a file, which pickles as its path."""
        return any(column.excerpt(range(0)) for column in self._columns)

    def read(self, order: Order) -> list[Tree]:
        return self.table.rows(order)

    def columns(self, order: Order) -> tuple[Table, Order]:
        return self.table, order

    def evidence(self, order: Order, count: int) -> Iterable[Tree]:
        # Not by `row_bytes`, which is an average that an excerpt does not keep.
        leaves, _ = flatten(self.read(order[:1])[0] if len(order) else ())
        size = sum(getattr(leaf, "nbytes", 0) for leaf in leaves.values())
        return self.read(spread(order, min(count, 2 + _PROBED_BYTES // (size + 1))))

    def excerpt(self, indices: Indices) -> Store[Tree]:
        excerpts = [column.excerpt(indices) for column in self._columns]
        if not any(excerpts):
            return self
        pairs = zip(excerpts, self._columns, strict=True)
        columns = [excerpt or Selection(column, indices) for excerpt, column in pairs]
        return self.excerpted(Columns(self.table.assemble(columns)), indices)

    def merged(
        self, order: Order, other: Store[Tree], other_order: Order
    ) -> Store[Tree] | None:
        if not isinstance(other, Columns) or self.table.layout != other.table.layout:
            return None
        columns: list[Column] = []
        for path, column in self.table.columns.items():
            both = column.merged(order, other.table.columns[path], other_order)
            if both is None:
                return None
            columns.append(both)
        return Columns(self.table.assemble(columns))

    def __reduce__(self) -> Reduced:
        return reduced("columns", tree=self.table.tree)


def _columns_of(given: Tree, copy: bool, depth: int = 0) -> Tree:
    """The same structure with columns at its leaves. A table becomes a dict."""
    if derives(type(given), "datasets", "DatasetDict"):
        raise Refusal([(None, f"the splits {list(given)}")], "pick one split")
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
            fields[key] = _columns_of(child, copy, depth)
        except Refusal as refusal:
            raise refusal.inside(key) from None
    return assembler(given, tuple(fields))(list(fields.values()))


def _of_leaf(given: Tree, copy: bool) -> Tree:
    """The column that keeps it; a dict of them, for a dataset or for structs."""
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
