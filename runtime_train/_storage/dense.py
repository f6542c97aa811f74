"""Columns that are one array, with a row for each sample."""

from collections.abc import Hashable, Iterable, Sequence
from typing import cast

import numpy as np

from .._arrays.frameworks import NUMPY, framework_of, operations
from .._arrays.memmaps import Map, by_path, map_behind
from .._arrays.numpy_arrays import Array, Gather, Host, is_host_numbers
from .._arrays.trees import Tree, holds_containers, with_new_arrays
from .._base.indices import Indices, Order, as_ints
from .._base.stored import Reduced, reduced, stored
from .._collate.protocol import Column


def column_of(array: Array, file: Map | None = None) -> "Dense":
    """The column that keeps this array as it is. `file` is the map that it lies in."""
    if operations(array) is not NUMPY:
        return Dense(array, file)
    if holds_containers(array):
        return Containers(array, file)
    if array.ndim == 1 and array.dtype.kind == "T":
        return Text(array, file)
    if array.ndim == 1 and array.dtype.kind in "OUS":
        return Objects(array, file)
    return Dense(array, file)


def file_behind(value: object) -> Map | None:
    """The map that an array of any framework lies in, if there is one."""
    framework = framework_of(value)
    if framework is None:
        return None
    memory = framework.memory(value)
    if memory is None or not memory.ndim:
        return None
    return map_behind(memory)


@stored("array")
def lent_column(array: Array) -> "Dense":
    """`column_of` an array that may lie in a map."""
    return column_of(array, file_behind(array))


class Dense(Column):
    """An array of any framework. A batch of it is an array."""

    def __init__(self, array: Array, file: Map | None = None) -> None:
        self.array = array
        self.framework = operations(array)
        self._file = file
        self.size = len(array)
        self.row_bytes = array.nbytes // max(self.size, 1)
        if self.framework is NUMPY:
            self.batch_type = list if isinstance(self, Objects) else np.ndarray
        self.layout = type(self), self.framework.label(array), tuple(array.shape[1:])

    def rows(self, order: Order) -> Iterable[Tree]:
        return self.framework.rows(self.array, order)

    @property
    def gather_key(self) -> Hashable | None:
        return type(self), self.framework.gather_key(self.array)

    def gatherer(self, columns: Sequence[Column], order: Order) -> Gather:
        arrays = [column.array for column in cast("Sequence[Dense]", columns)]
        return self.framework.gatherer(arrays, order)

    def lengths(self, order: Order) -> Indices | None:
        if self.array.ndim < 2 or not is_host_numbers(self.array):
            return None
        return np.full(len(order), self.array.shape[1], np.intp)

    def items(self, order: Order) -> Host:
        rows: Host = self.framework.take(self.array, order)
        return rows.reshape(len(rows) * rows.shape[1], *rows.shape[2:])

    def excerpt(self, order: Order) -> "Dense | None":
        has_path = self._file is not None and self._file.path is not None
        if has_path or self._expands(len(order)):
            return None
        return column_of(self._taken(order))

    def _expands(self, count: int) -> bool:
        """Whether so many rows take more memory than all its overlapping ones do."""
        footprint = self.framework.footprint(self.array)
        return footprint < min(count, self.size) * self.row_bytes

    def _taken(self, order: Order) -> Array:
        if isinstance(order, range) and order == range(self.size):
            return self.array
        return self.framework.take(self.array, order)

    def merged(self, order: Order, other: Column, other_order: Order) -> Column | None:
        if not isinstance(other, Dense):
            return None
        if any(each._file or each._expands(each.size) for each in (self, other)):
            return None
        both = [self._taken(order), other._taken(other_order)]
        return column_of(self.framework.concatenate(both))

    def __reduce__(self) -> Reduced:
        host = None
        if self._file is not None and self._file.path is not None:
            host = by_path(cast(Host, self.framework.memory(self.array)), self._file)
        return reduced("array", array=self.framework.pickled(self.array, host))


class Objects(Dense):
    """Text, or other objects with nothing inside to copy. A batch of it is a list."""

    def gatherer(self, columns: Sequence[Column], order: Order) -> Gather:
        gather = super().gatherer(columns, order)
        return lambda cut: [list(rows) for rows in gather(cut)]


class Text(Objects):
    """Packed strings. Each is read alone, as a gather would first pack them anew."""

    def rows(self, order: Order) -> list[Tree]:
        return list(map(self.array.item, as_ints(order)))

    def gatherer(self, columns: Sequence[Column], order: Order) -> Gather:
        return lambda cut: [column.rows(order[cut]) for column in columns]


class Containers(Dense):
    """Objects that hold arrays or containers: each is copied and stacked by itself."""

    def rows(self, order: Order) -> Iterable[Tree]:
        return [with_new_arrays(row) for row in super().rows(order)]

    @property
    def gather_key(self) -> Hashable | None:
        return None
