"""Columns that are one array, with a row for each sample."""

from collections.abc import Hashable, Iterable, Sequence
from typing import cast

import numpy as np

from .._arrays.frameworks import NUMPY, operations
from .._arrays.memmaps import by_path, map_behind
from .._arrays.nodes import Tree
from .._arrays.numpy_arrays import Array, Gather, Host, is_host_numbers
from .._arrays.trees import copied, holds_containers
from .._base.indices import Indices, Order
from .._base.stored import Reduced, reduced, stored
from .._collate.protocol import Column


@stored("array")
def column_of(array: Array) -> "Dense":
    """The column that keeps this array as it is."""
    if operations(array) is not NUMPY:
        return Dense(array)
    if holds_containers(array):
        return Containers(array)
    if array.ndim == 1 and array.dtype.kind in "OUST":
        return Objects(array)
    return Dense(array)


class Dense(Column):
    """An array of any framework. A batch of it is an array."""

    def __init__(self, array: Array) -> None:
        self.array = array
        self.framework = operations(array)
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

    def excerpt(self, order: Order) -> Column | None:
        if map_behind(self.array) is not None:  # it may be larger than memory
            return None
        if isinstance(order, range) and order == range(self.size):
            return self
        return column_of(self.framework.take(self.array, order))

    def merged(self, order: Order, other: Column, other_order: Order) -> Column | None:
        if not isinstance(other, Dense):
            return None
        ours = self.excerpt(order)
        theirs = ours and other.excerpt(other_order)
        if not (isinstance(ours, Dense) and isinstance(theirs, Dense)):
            return None
        return column_of(self.framework.concatenate([ours.array, theirs.array]))

    def __reduce__(self) -> Reduced:
        return reduced("array", array=by_path(self.array))


class Objects(Dense):
    """Text, or other objects with nothing inside to copy. A batch of it is a list."""

    def gatherer(self, columns: Sequence[Column], order: Order) -> Gather:
        gather = super().gatherer(columns, order)
        return lambda cut: [list(rows) for rows in gather(cut)]


class Containers(Dense):
    """Objects that hold arrays or containers: each is copied and stacked by itself."""

    def rows(self, order: Order) -> Iterable[Tree]:
        return [copied(row) for row in super().rows(order)]

    @property
    def gather_key(self) -> Hashable | None:
        return None
