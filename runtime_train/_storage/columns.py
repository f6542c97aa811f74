"""Samples kept as columns, so that a batch is one gather for each field.

First come the kinds of column, then the store of them, then how arrays are taken in.
"""

import math
from collections.abc import Hashable, Iterable, Mapping, Sequence
from functools import lru_cache
from typing import Self, cast

import numpy as np

from .._arrays.conversion import Sequences, kept
from .._arrays.frameworks import (
    JAX,
    NUMPY,
    WIDTHS_KEPT,
    Array,
    Gather,
    Host,
    framework_of,
    in_native_order,
    is_host_numbers,
    operations,
    stretches_of,
)
from .._arrays.memory import Map, by_path, map_behind
from .._arrays.trees import (
    Tree,
    flatten,
    holds_containers,
    is_node_type,
    with_new_arrays,
)
from .._base.display import brief
from .._base.indices import (
    Indices,
    Order,
    as_indices,
    as_ints,
    as_slice,
    bounds_of,
    evenly_spaced,
    ranges_from,
    spread,
)
from .._base.libraries import Extensible, Foreign, any_of, refuse
from .._base.refusal import Path, Refusal, field_name, located
from .._base.stored import Reduced, reduced, stored
from .._checkpoint.fingerprint import Fingerprint, fingerprint
from .._collate.protocol import Column, Side, Table, Widened
from .store import Excerpt, Origins, Selection, Store

_NARROWED = 2**16  # so many tokens are worth keeping in fewer bytes
_READ_AHEAD_BYTES = 2**20  # a row that is kept pins no more than this
_PROBED_BYTES = 2**24
_CHECKED_ROWS = 16


class Uniform(Column):
    """Each row has this `shape`, and the framework, dtype and device of `like`."""

    array: Array = None  # all of its rows, if one thing can be indexed for them

    def __init__(self, size: int, shape: Sequence[int], like: Array) -> None:
        self.framework = operations(like)
        self.size = size
        self.shape = tuple(shape)
        self.row_bytes = math.prod(shape) * like.dtype.itemsize
        self.has_lengths = bool(shape) and is_host_numbers(like)
        kind = like.dtype.kind if self.framework is NUMPY else ""
        self.has_objects = kind in ("O", "V") and like.dtype.hasobject
        if kind in ("O", "U", "S", "T") and not shape:
            self.batch_type = list
        elif self.framework is not JAX:  # which would compile for each size of piece
            self.batch_type = type(like)
        self.layout = self.batch_type, self.framework.label(like), self.shape

    def rows(self, order: Order) -> list[Tree]:
        return list(self.batch(order))

    def lengths(self, order: Order) -> Indices:
        return np.full(len(order), self.shape[0], np.intp)

    def items(self, order: Order, starts: Indices | None, lengths: Indices) -> Host:
        if starts is None or not len(order):
            rows: Host = self.batch(order)
            return rows.reshape(len(rows) * self.shape[0], *self.shape[1:])
        cuts = map(slice, starts.tolist(), (starts + lengths).tolist())
        pieces = [
            self.row(at)[cut] if self.array is None else self.array[at, cut]
            for at, cut in zip(as_ints(order), cuts, strict=True)
        ]
        return in_native_order(np.concatenate(pieces))


def column_of(array: Array, file: Map | None = None) -> "Dense":
    """The column that keeps this array as it is. `file` is the map that it lies in."""
    if operations(array) is not NUMPY:
        return Dense(array, file)
    if holds_containers(array):
        return Containers(array, file)
    if array.ndim == 1 and array.dtype.kind in "OUST":
        return Objects(array, file)
    return Dense(array, file)


def file_behind(value: object) -> Map | None:
    """The map that an array of any framework lies in, if there is one."""
    memory = operations(value).memory(value) if framework_of(value) else None
    return map_behind(memory) if memory is not None and memory.ndim else None


@stored("array")
def lent_column(array: Array) -> "Dense":
    """`column_of` an array that may lie in a map."""
    return column_of(array, file_behind(array))


class Dense(Uniform):
    """An array of any framework. A batch of it is an array."""

    def __init__(self, array: Array, file: Map | None = None) -> None:
        super().__init__(len(array), array.shape[1:], array)
        self.array = array
        self._file = file
        self.in_memory = file is None or file.path is None
        self.row = self.framework.row_reader(array)  # type: ignore[assignment]
        self.gather_key = self.batch_type is list, self.framework.gather_key(array)

    def rows(self, order: Order) -> list[Tree]:
        return self.framework.rows(self.array, order)

    def gatherer(self, columns: Sequence[Self], order: Order) -> Gather:
        return self.framework.gatherer([column.array for column in columns], order)

    def excerpt(self, order: Order) -> "Dense | None":
        if not self.in_memory or self._expands(len(order)):
            return None
        return column_of(self.taken(order))

    def _expands(self, count: int) -> bool:
        """Whether so many rows take more memory than all its overlapping ones do."""
        footprint = self.framework.footprint(self.array)
        return footprint < min(count, self.size) * self.row_bytes

    def taken(self, order: Order) -> Array:
        """These rows, which need not be a copy."""
        if isinstance(order, range) and order == range(self.size):
            return self.array
        return self.framework.take(self.array, order)

    @property
    def is_lent(self) -> bool:
        """Whether a copy of its rows would take memory that they do not take now."""
        return self._file is not None or self._expands(self.size)

    def __reduce__(self) -> Reduced:
        host = None
        if self._file and not self.in_memory:
            host = by_path(cast(Host, self.framework.memory(self.array)), self._file)
        return reduced("array", array=self.framework.pickled(self.array, host))


class Objects(Dense):
    """Text, or other objects with nothing inside to copy. A batch of it is a list."""

    def rows(self, order: Order) -> list[Tree]:
        if self.array.dtype.kind == "T":  # packed, and a gather would pack them anew
            return list(map(self.array.item, as_ints(order)))
        return super().rows(order)

    def gatherer(self, columns: Sequence[Self], order: Order) -> Gather:
        return lambda cut: [column.rows(order[cut]) for column in columns]


class Containers(Dense):
    """Objects that hold arrays or containers: each is copied and stacked by itself."""

    def __init__(self, array: Array, file: Map | None = None) -> None:
        super().__init__(array, file)
        self.layout = Containers, self.layout
        self.gather_key = None
        del self.row  # which would not copy what is inside

    def rows(self, order: Order) -> list[Tree]:
        return list(map(with_new_arrays, super().rows(order)))


class OnDisk(Uniform):
    """An array in a file, which is sliced or asked for increasing rows as NumPy is."""

    in_memory = False

    def __init__(self, data: Foreign) -> None:
        self.array = data
        self.size = row_count(data)
        super().__init__(self.size, data.shape[1:], self.read(range(0)))
        self.gather_key = OnDisk

    def read(self, order: Order) -> Host:
        """An array of these rows, by one call."""
        size = self.array.shape[0]
        if size != self.size:
            raise ValueError(
                f"the array had {self.size} rows, but now it has {size}; "
                "call Dataset.of_arrays again whenever it is resized"
            )
        if not len(order) or (isinstance(order, range) and order.step == 1):
            span = as_slice(order) if isinstance(order, range) else slice(0)
            return in_native_order(self.array[span])
        indices = as_indices(order)
        increasing = np.unique(indices)
        rows = in_native_order(self.array[increasing])
        return rows.take(increasing.searchsorted(indices), 0)

    def batch(self, order: Order) -> Tree:
        rows = self.read(order)
        return list(rows) if self.batch_type is list else rows


def row_count(data: Foreign) -> int:
    """The extent of the first axis, which it must have."""
    if not data.shape:
        problem = f"{brief(data)}, which has no axis of rows"
        raise Refusal([(None, problem)], "give it a first axis, or a batch_size")
    return int(data.shape[0])


class Ragged(Column):
    """Row `i` is `lengths[i]` items of a `shape`, from `starts[i]` of flat `values`."""

    has_lengths = True

    def __init__(
        self,
        values: Host,
        starts: Indices,
        lengths: Indices,
        shape: tuple[int, ...],
        narrows: bool = False,
        as_lists: bool = False,
    ) -> None:
        self._dtype = values.dtype
        self.layout = Ragged, as_lists, NUMPY.label(values), shape
        if narrows:
            values = _narrowed(values)
        self._as_lists = as_lists  # whether a row is read as a list
        self._values = values
        self._starts = starts
        self._lengths = lengths
        self._shape = shape
        self._stride = math.prod(shape)
        self._items = stretches_of(values, shape)
        self._windows = lru_cache(WIDTHS_KEPT)(
            lambda width: stretches_of(values, (width, *shape))
        )
        count = int(lengths.sum()) * self._stride
        self.size = len(lengths)
        self.row_bytes = count * self._dtype.itemsize // max(self.size, 1)

    @staticmethod
    @stored("ragged")
    def of(values: Host, lengths: Indices, as_lists: bool = False) -> "Ragged":
        """The rows whose items lie end to end along the first axis of `values`."""
        shape = values.shape[1:]
        starts = bounds_of(lengths * math.prod(shape))[:-1]
        return Ragged(values.ravel(), starts, lengths, shape, True, as_lists)

    def rows(self, order: Order) -> list[Tree]:
        if self._as_lists:
            return [row.tolist() for row in self._lent(order)]
        return [row.astype(self._dtype) for row in self._lent(order)]

    def _lent(self, order: Order) -> list[Host]:
        """These rows as views of the values."""
        values, indices = self._values, as_indices(order)
        starts, lengths = self._starts[indices], self._lengths[indices]
        stops = starts + lengths * self._stride
        rows = list(
            map(values.__getitem__, map(slice, starts.tolist(), stops.tolist()))
        )
        if not self._shape:
            return rows
        pairs = zip(rows, lengths.tolist(), strict=True)
        return [row.reshape(length, *self._shape) for row, length in pairs]

    def lengths(self, order: Order) -> Indices:
        return self._lengths[as_indices(order)]

    def items(self, order: Order, starts: Indices | None, lengths: Indices) -> Host:
        firsts = self._starts[as_indices(order)]
        if starts is not None:
            firsts += starts * self._stride
        items = self._items(ranges_from(firsts, lengths, self._stride))
        return items.astype(self._dtype, copy=False)

    def widened(self, order: Order, side: Side) -> Widened:
        edges = self._starts[as_indices(order)]
        if side == "left":
            edges += self.lengths(order) * self._stride

        def read(cut: slice, width: int) -> Host | None:
            starts = edges[cut]
            if side == "left":
                starts = starts - width * self._stride
                if starts[starts.argmin()] < 0:  # which would count from the end
                    return None
            try:
                return self._windows(width)(starts)
            except IndexError:  # a window reaches past the last value
                return None

        return read

    def excerpt(self, order: Order) -> "Ragged":
        return Ragged.of(self._end_to_end(order), self.lengths(order), self._as_lists)

    def _end_to_end(self, order: Order) -> Host:
        """`items` of whole rows, with no index made for each item."""
        return np.concatenate([self.no_items(), *self._lent(order)], dtype=self._dtype)

    def __reduce__(self) -> Reduced:
        lengths = self._lengths
        bounds = bounds_of(lengths) * self._stride
        if np.array_equal(self._starts, bounds[:-1]):
            values = self._values[: bounds[-1]].reshape(lengths.sum(), *self._shape)
            values = values.astype(self._dtype, copy=False)
        else:
            values = self._end_to_end(range(self.size))
        return reduced(
            "ragged", values=values, lengths=lengths, as_lists=self._as_lists
        )


def _narrowed(values: Host) -> Host:
    """Tokens in as few bytes as hold them, as a gather mostly waits for memory."""
    if values.dtype.kind not in "iu" or len(values) < _NARROWED or values.min() < 0:
        return values
    narrow = np.min_scalar_type(values.max())
    return values.astype(narrow) if narrow.itemsize < values.itemsize else values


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
        self._row_of_each = [column.row for column in self._columns]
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
        return self._table.assemble([row(index) for row in self._row_of_each])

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
    evidence = column.size, *column.rows(evenly_spaced(column.size, _CHECKED_ROWS))
    return tuple(fingerprint(range(len(evidence)), evidence))


def unchanged(column: Column, pickled: tuple[int, ...], name: str) -> Column:
    """The column, if its `file_check` is the one that was pickled."""
    if Fingerprint(*pickled).difference(Fingerprint(*file_check(column))):
        raise ValueError(
            f"{name} has changed since the dataset was pickled; "
            "restore it, or build the dataset again"
        )
    return column
