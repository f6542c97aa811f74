"""`Ragged`: a column of sequences of unequal length, in one array."""

import math
from functools import lru_cache

import numpy as np

from .._arrays.frameworks import NUMPY, WIDTHS_KEPT, Host, stretches_of
from .._arrays.trees import Tree
from .._base.indices import Indices, Order, as_indices, bounds_of, ranges_from
from .._base.stored import Reduced, reduced, stored
from .._collate.protocol import Column, Side, Widened

_WORTH_NARROWING = 2**16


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

    def row(self, index: int) -> Tree:
        start, length = self._starts.item(index), self._lengths.item(index)
        row = self._values[start : start + length * self._stride]
        row = row.reshape(length, *self._shape).astype(self._dtype)
        return row.tolist() if self._as_lists else row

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
    if values.dtype.kind not in "iu" or len(values) < _WORTH_NARROWING:
        return values
    if values.min() < 0:
        return values
    narrow = np.min_scalar_type(values.max())
    if narrow.itemsize >= values.itemsize:
        return values
    return values.astype(narrow)
