"""`Ragged`: a column of sequences of unequal length, in one array."""

import math
from collections.abc import Iterable

import numpy as np

from .._arrays.frameworks import NUMPY
from .._arrays.numpy_arrays import Host
from .._base.indices import Indices, Order, as_indices, bounds_of
from .._base.stored import Reduced, reduced, stored
from .._collate.protocol import Column


class Ragged(Column):
    """Row `i` is `values[starts[i]:][: lengths[i]]`. `values` is C-contiguous."""

    def __init__(self, values: Host, starts: Indices, lengths: Indices) -> None:
        self._values = values
        self._starts = starts
        self._lengths = lengths
        self.size = len(lengths)
        item_bytes = values.itemsize * math.prod(values.shape[1:])
        self.row_bytes = item_bytes * int(lengths.sum()) // max(self.size, 1)
        self.layout = Ragged, NUMPY.label(values), values.shape[1:]

    @staticmethod
    @stored("ragged")
    def of(values: Host, lengths: Indices) -> "Ragged":
        """The rows that lie end to end in `values`."""
        return Ragged(np.ascontiguousarray(values), bounds_of(lengths)[:-1], lengths)

    def rows(self, order: Order) -> Iterable[Host]:
        indices = as_indices(order)
        starts = self._starts[indices]
        stops = starts + self._lengths[indices]
        spans = map(slice, starts.tolist(), stops.tolist())
        return [self._values[span].copy() for span in spans]

    def lengths(self, order: Order) -> Indices:
        return self._lengths[as_indices(order)]

    def items(self, order: Order) -> Host:
        lengths = self.lengths(order)
        bounds = bounds_of(lengths)
        shifts = self._starts[as_indices(order)] - bounds[:-1]
        places = shifts.repeat(lengths)
        places += np.arange(len(places))
        items: Host = NUMPY.take(self._values, places)
        return items

    def windows(self, order: Order, width: int, before: Indices | None) -> Host | None:
        values = self._values
        count = len(values) - width + 1
        starts = self._starts[as_indices(order)]
        if before is not None:
            starts -= before
        if starts[starts.argmin()] < 0 or starts[starts.argmax()] >= count:
            return None  # a window would reach past an end of the values
        shape = count, width, *values.shape[1:]
        strides = values.strides[0], *values.strides
        every: Host = np.ndarray(shape, values.dtype, values, 0, strides)
        return every[starts]

    def excerpt(self, order: Order) -> "Ragged":
        return Ragged.of(self.items(order), self.lengths(order))

    def __reduce__(self) -> Reduced:
        values = self._values
        if len(values) != self._lengths.sum():  # it has more than these rows
            values = self.items(range(self.size))
        return reduced("ragged", values=values, lengths=self._lengths)
