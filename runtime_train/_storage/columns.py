"""`Columns`: samples kept as columns, so that a batch is one gather for each field."""

from collections.abc import Hashable, Iterable, Mapping
from typing import Self

from .._arrays.conversion import Sequences, kept
from .._arrays.trees import Tree, flatten, is_node_type
from .._base.indices import Indices, Order, evenly_spaced, spread
from .._base.libraries import Extensible, any_of, refuse
from .._base.refusal import Path, Refusal, field_name, located
from .._base.stored import stored
from .._checkpoint.fingerprint import Fingerprint, fingerprint
from .._collate.protocol import Column, Table
from .array_columns import Dense, Ragged, column_of, file_behind
from .store import Excerpt, Items, Origins, Selection, Store
from .view import View

_READ_AHEAD_BYTES = 2**20  # a row that is kept pins no more than this
_PROBED_BYTES = 2**24
_CHECKED_ROWS = 16


@stored("columns")
class Columns(Store[Tree]):
    """The rows of a structure of columns that have one size."""

    kind = "arrays"

    def __init__(
        self,
        tree: Tree,
        origins: Origins | None = None,
        names: Mapping[Path, tuple[Hashable, ...]] | None = None,
    ) -> None:
        self.tree = tree
        self._table = table = Table(tree)
        self._columns = list(table.columns.values())
        self.size = table.size
        self.origins = Origins.of(self.size, origins)
        self.names = names or {p: c.names for p, c in table.columns.items() if c.names}
        self.has_objects = any(column.has_objects for column in self._columns)
        self.in_memory = any(column.in_memory for column in self._columns)
        row_bytes = sum(column.row_bytes for column in self._columns)
        self.read_ahead = min(_READ_AHEAD_BYTES // max(row_bytes, 1) + 2, 4096)

    @staticmethod
    def of(tree: Tree, copy: bool) -> "Columns":
        """Check, convert and copy a user's arrays. Raises `Refusal`."""
        try:
            columns = columns_in(tree, copy)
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

    @property
    def table(self) -> Table:
        return self._table

    def rows(self, order: Order) -> list[Tree]:
        return self._table.rows(order)

    def row(self, index: int) -> Tree:
        return self._table.assemble([column.row(index) for column in self._columns])

    def evidence(self, order: Order, count: int) -> Iterable[Tree]:
        # Not by `row_bytes`, which is an average that an excerpt does not keep.
        leaves, _ = flatten(self.row(order[0]) if len(order) else ())
        size = sum(getattr(leaf, "nbytes", 0) for leaf in leaves.values())
        return self.rows(spread(order, min(count, 2 + _PROBED_BYTES // (size + 1))))

    def excerpt(self, indices: Indices) -> Store[Tree]:
        excerpts = [column.excerpt(indices) for column in self._columns]
        if not any(excerpts):
            return self
        pairs = zip(excerpts, self._columns, strict=True)
        columns = [excerpt or Selection(column, indices) for excerpt, column in pairs]
        tree, origins = self._table.assemble(columns), self.origins_of(indices)
        return Excerpt(Columns(tree, origins, self.names), indices, self.size)

    def merged(self, ours: Order, other: Self, theirs: Order) -> Store[Tree] | None:
        if self.table.layout != other.table.layout:
            return None
        columns = []
        for path, column in self.table.columns.items():
            second = other.table.columns[path]
            if not (isinstance(column, Dense) and isinstance(second, Dense)):
                return None
            if column.is_lent or second.is_lent:
                return None
            both = [column.taken(ours), second.taken(theirs)]
            columns.append(column_of(column.framework.concatenate(both)))
        origins = Origins.joined([self.origins_of(ours), other.origins_of(theirs)])
        names = {**self.names, **other.names}
        return Columns(self.table.assemble(columns), origins, names)


def columns_in(tree: Tree, copy: bool) -> Tree:
    """The same structure, with `columns_of` each thing in it."""
    leaves, assemble = flatten(tree, _is_structure)
    columns = []
    for path, given in leaves.items():
        with located(path):
            columns.append(columns_of(given, copy))
    return assemble(columns)


def _is_structure(cls: type) -> bool:
    return is_node_type(cls) and not columns_of.covers(cls)


@Extensible
def columns_of(given: Tree, copy: bool) -> Tree:
    """The column that keeps an array or a list; a dict of columns, for a table."""
    file = file_behind(given)  # which may be larger than memory
    held = kept(given, copy and file is None)
    if isinstance(held, Sequences):
        return Ragged.of(*held)
    return column_of(held, file)


@columns_of.register(any_of("numpy.lib.npyio", "NpzFile"))
def columns_by_name(archive: Tree, copy: bool) -> Tree:
    """A dict of columns, for whatever maps names to arrays."""
    return columns_in(dict(archive), copy)


refuse(
    any_of("runtime_train.dataset", "Dataset"),
    "is not an array; pass the arrays that it was made of, "
    "or stack(dataset.to_list()).unwrap()",
    columns_of,
)


def file_check(column: Column) -> tuple[int, ...]:
    """For a column that pickles as a file's name: that of its size and a few rows."""
    rows = column.rows(evenly_spaced(column.size, _CHECKED_ROWS))
    return tuple(fingerprint(View.of(Items((column.size, *rows)))))


def unchanged(column: Column, pickled: tuple[int, ...], name: str) -> Column:
    """The column, if its `file_check` is the one that was pickled."""
    if Fingerprint(*pickled).difference(Fingerprint(*file_check(column))):
        raise ValueError(
            f"{name} has changed since the dataset was pickled; "
            "restore it, or build the dataset again"
        )
    return column
