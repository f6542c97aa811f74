"""`windows`: the stretches of a long array, such as a corpus or a time series."""

from collections.abc import Sequence
from typing import Any, Self, SupportsIndex, overload

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from .._arrays.frameworks import NUMPY, TORCH, Array, Gather, framework_of
from .._base.arguments import natural
from .._base.indices import Order, as_indices
from .._base.refusal import Refusal
from .._base.stored import stored
from .._collate.protocol import Column
from .._collate.stack import Arrays
from .._storage.columns import Columns, Dense, Uniform, column_of
from .._storage.view import View
from ..dataset import Dataset


@overload
def windows(
    array: Arrays, length: SupportsIndex, stride: SupportsIndex | None = None
) -> Dataset[Arrays]: ...
@overload
def windows(
    array: object, length: SupportsIndex, stride: SupportsIndex | None = None
) -> Dataset[Any]: ...
def windows(
    array: object, length: SupportsIndex, stride: SupportsIndex | None = None
) -> Dataset[Any]:
    """Each full window along the first axis. By default they do not overlap.

    `array` is lent, and may be a tuple or a dict of arrays, as for `of_arrays`.

    >>> [window.tolist() for window in windows(np.arange(6), 3, stride=2)]
    [[0, 1, 2], [2, 3, 4]]
    """
    width = natural("length", length, 1)
    step = width if stride is None else natural("stride", stride, 1)
    table = Columns.of(array, copy=False).table
    for path, column in table.columns.items():
        if column.gather_key is None or not framework_of(column.batch(range(0))):
            problem = "rows that do not make one dense array"
            repair = "give one long array, such as np.concatenate(documents)"
            raise Refusal([(None, problem)], repair).inside(*path)
    windowed = table.with_columns(lambda _, column: _Windows(column, width, step))
    return Dataset(View.of(Columns(windowed.tree)))


@stored("windows")
class _Windows(Uniform):
    """Row `i` is `length` rows of another column, from `i * stride`."""

    def __init__(self, column: Column, length: int, stride: int) -> None:
        like = column.batch(range(0))
        size = len(range(0, column.size - length + 1, stride))
        super().__init__(size, (length, *like.shape[1:]), like)
        self.column = column
        self.length = length
        self.stride = stride
        self.in_memory = column.in_memory
        self.names = column.names
        self.gather_key = id(self)
        self._strided = self._as_strided() if self.size else None

    def _as_strided(self) -> Dense | None:
        """The windows as one array over the same memory, if its framework has that."""
        column = self.column
        if isinstance(column, Dense) and column.framework is NUMPY:
            every = sliding_window_view(column.array, self.length, axis=0)
            return Dense(np.moveaxis(every[:: self.stride], -1, 1))
        if isinstance(column, Dense) and column.framework is TORCH:
            every = column.array.unfold(0, self.length, self.stride)
            return Dense(every.movedim(-1, 1))
        return None

    def gatherer(self, columns: Sequence[Self], order: Order) -> Gather:
        if self._strided is not None:
            return self._strided.gatherer([self._strided], order)

        def gather(cut: slice) -> list[Array]:
            starts = as_indices(order[cut]) * self.stride
            rows = self.column.batch((starts[:, None] + np.arange(self.length)).ravel())
            return [rows.reshape(len(starts), self.length, *rows.shape[1:])]

        return gather

    def excerpt(self, order: Order) -> Column | None:
        larger = len(order) * self.length > self.column.size
        if larger or not self.in_memory:
            return None
        return column_of(self.batch(order))
