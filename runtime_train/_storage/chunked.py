"""`Chunked`: rows of one shape, in chunks that lie apart in one block of memory."""

import math
from collections.abc import Hashable, Iterable, Sequence
from typing import cast

import numpy as np

from .._arrays.frameworks import NUMPY
from .._arrays.numpy_arrays import Gather, Host, from_each_value, is_host_numbers
from .._base.indices import Indices, Order, as_indices, bounds_of
from .._base.stored import Reduced
from .._collate.protocol import Column
from .dense import Dense


class Chunked(Column):
    """Chunk `i` has `sizes[i]` rows, from `starts[i]` of the flat `values`."""

    batch_type = np.ndarray

    def __init__(
        self, values: Host, starts: Indices, sizes: Indices, shape: tuple[int, ...]
    ) -> None:
        bounds = bounds_of(sizes)
        self._stride = math.prod(shape)
        self._ends = bounds[1:]
        self._shifts = starts - bounds[:-1] * self._stride
        self._rows = from_each_value(values, shape)
        self.size = int(bounds[-1])
        self.row_bytes = self._stride * values.itemsize
        self.layout = Dense, NUMPY.label(values), shape

    def _chunks(self, indices: Indices) -> Indices:
        return self._ends.searchsorted(indices, "right")

    def _take(self, indices: Indices, chunks: Indices) -> Host:
        starts = self._shifts[chunks]
        starts += indices if self._stride == 1 else indices * self._stride
        rows: Host = self._rows[starts]
        return rows

    def _array(self, order: Order) -> Host:
        indices = as_indices(order)
        return self._take(indices, self._chunks(indices))

    def rows(self, order: Order) -> Iterable[Host]:
        return self._array(order)

    @property
    def gather_key(self) -> Hashable:
        return Chunked, self._ends.tobytes()

    def gatherer(self, columns: Sequence[Column], order: Order) -> Gather:
        takes = [column._take for column in cast("Sequence[Chunked]", columns)]

        def gather(cut: slice) -> list[Host]:
            indices = as_indices(order[cut])
            chunks = self._chunks(indices)
            return [take(indices, chunks) for take in takes]

        return gather

    def lengths(self, order: Order) -> Indices | None:
        if self._rows.ndim < 2 or not is_host_numbers(self._rows):
            return None
        return np.full(len(order), self._rows.shape[1], np.intp)

    def items(self, order: Order) -> Host:
        return self.excerpt(order).items(range(len(order)))

    def excerpt(self, order: Order) -> Dense:
        return Dense(self._array(order))

    def __reduce__(self) -> Reduced:
        return self.excerpt(range(self.size)).__reduce__()
