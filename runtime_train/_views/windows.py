"""`windows`: the stretches of a long array, such as a corpus or a time series."""

from collections.abc import Hashable, Iterable, Sequence
from typing import Any, SupportsIndex, overload

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from .._arrays.frameworks import NUMPY, TORCH, framework_of
from .._arrays.numpy_arrays import Array, Gather
from .._arrays.trees import Tree
from .._base.arguments import natural
from .._base.indices import Order, as_indices
from .._base.refusal import Refusal
from .._base.stored import Reduced, reduced, stored
from .._collate.protocol import Column
from .._collate.stack import Arrays
from .._storage.columns import Columns
from .._storage.dense import Dense, column_of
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
        if column.gather_key is None or not framework_of(_take(column, range(0))):
            problem = "rows that do not make one dense array"
            repair = "give one long array, such as np.concatenate(documents)"
            raise Refusal([(None, problem)], repair).inside(*path)
    columns = [_Windows(column, width, step) for column in table.columns.values()]
    return Dataset(View.of(Columns(table.assemble(columns))))


def _take(column: Column, order: Order) -> Array:
    return column.gatherer([column], order)(slice(None))[0]


@stored("windows")
class _Windows(Column):
    """Row `i` is `length` rows of another column, from `i * stride`."""

    def __init__(self, column: Column, length: int, stride: int) -> None:
        self._column = column
        self._length = length
        self._stride = stride
        self.size = len(range(0, column.size - length + 1, stride))
        self.row_bytes = column.row_bytes * length
        self.batch_type = column.batch_type
        self.layout = _Windows, column.layout, length
        self._strided = self._as_strided() if self.size else None

    def _as_strided(self) -> Dense | None:
        """The windows as one array over the same memory, if its framework has that."""
        column = self._column
        if isinstance(column, Dense) and column.framework is NUMPY:
            every = sliding_window_view(column.array, self._length, axis=0)
            return Dense(np.moveaxis(every[:: self._stride], -1, 1))
        if isinstance(column, Dense) and column.framework is TORCH:
            every = column.array.unfold(0, self._length, self._stride)
            return Dense(every.movedim(-1, 1))
        return None

    def rows(self, order: Order) -> Iterable[Tree]:
        rows: Iterable[Tree] = _take(self, order)
        return rows

    @property
    def gather_key(self) -> Hashable:
        return id(self)

    def gatherer(self, columns: Sequence[Column], order: Order) -> Gather:
        if self._strided is not None:
            return self._strided.gatherer([self._strided], order)

        def gather(cut: slice) -> list[Array]:
            starts = as_indices(order[cut]) * self._stride
            rows = _take(
                self._column, (starts[:, None] + np.arange(self._length)).ravel()
            )
            return [rows.reshape(len(starts), self._length, *rows.shape[1:])]

        return gather

    def excerpt(self, order: Order) -> Column | None:
        larger = len(order) * self._length > self._column.size
        if larger or self._column.excerpt(range(0)) is None:
            return None
        return column_of(_take(self, order))

    def __reduce__(self) -> Reduced:
        return reduced(
            "windows", column=self._column, length=self._length, stride=self._stride
        )
