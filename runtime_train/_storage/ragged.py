"""`Ragged`: a column of sequences of unequal length, in one array."""

import math
from functools import lru_cache, partial

import numpy as np

from .._arrays.frameworks import NUMPY
from .._arrays.numpy_arrays import Host
from .._arrays.runs import WIDTHS_KEPT, Runs, runs_of
from .._arrays.sequences import Sequences
from .._arrays.trees import Tree
from .._base.indices import Indices, Order, as_indices, bounds_of
from .._base.stored import Reduced, reduced, stored
from .._collate.protocol import Column, Side, Widened

_WORTH_NARROWING = 2**16


class Ragged(Column):
    """Row `i` is `lengths[i]` items of a `shape`, from `starts[i]` of flat `values`."""

    as_lists = False

    def __init__(
        self,
        values: Host,
        starts: Indices,
        lengths: Indices,
        shape: tuple[int, ...],
        narrows: bool = False,
    ) -> None:
        self._dtype = values.dtype
        self.layout = type(self), NUMPY.label(values), shape
        if narrows:
            values = _narrowed(values)
        self._values = values
        self._starts = starts
        self._lengths = lengths
        self._shape = shape
        self._stride = math.prod(shape)
        self._items = runs_of(values, shape)
        self._windows = lru_cache(WIDTHS_KEPT)(partial(_windows_of, values, shape))
        count = int(lengths.sum()) * self._stride
        self.size = len(lengths)
        self.row_bytes = count * self._dtype.itemsize // max(self.size, 1)

    @staticmethod
    @stored("ragged")
    def of(values: Host, lengths: Indices, as_lists: bool = False) -> "Ragged":
        """The rows whose items lie end to end along the first axis of `values`."""
        shape = values.shape[1:]
        starts = bounds_of(lengths * math.prod(shape))[:-1]
        cls = RaggedLists if as_lists else Ragged
        return cls(values.ravel(), starts, lengths, shape, narrows=True)

    def rows(self, order: Order) -> list[Tree]:
        starts = self._starts[as_indices(order)].tolist()
        return [
            self._run(start, length).astype(self._dtype)
            for start, length in zip(starts, self.lengths(order).tolist(), strict=True)
        ]

    def _run(self, start: int, length: int) -> Host:
        values = self._values[start : start + length * self._stride]
        return values.reshape(length, *self._shape) if self._shape else values

    def lengths(self, order: Order) -> Indices:
        return self._lengths[as_indices(order)]

    def items(self, order: Order) -> Host:
        lengths = self.lengths(order)
        bounds = bounds_of(lengths)
        shifts = self._starts[as_indices(order)] - bounds[:-1] * self._stride
        starts = shifts.repeat(lengths)
        if self._stride:
            starts += np.arange(0, len(starts) * self._stride, self._stride)
        return self._items(starts).astype(self._dtype, copy=False)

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
        empty = self._run(0, 0)
        starts = self._starts[as_indices(order)].tolist()
        lengths = self.lengths(order)
        runs = map(self._run, starts, lengths.tolist())  # `items` needs an index each
        return Ragged.of(
            np.concatenate([empty, *runs], dtype=self._dtype), lengths, self.as_lists
        )

    def __reduce__(self) -> Reduced:
        if np.array_equal(self._starts, bounds_of(self._lengths)[:-1] * self._stride):
            values = self._run(0, int(self._lengths.sum()))
            values = values.astype(self._dtype, copy=False)
            held = Sequences(values, self._lengths, self.as_lists)
            return reduced("ragged", **held._asdict())
        return self.excerpt(range(self.size)).__reduce__()


class RaggedLists(Ragged):
    """The same, whose rows are read as lists."""

    as_lists = True

    def rows(self, order: Order) -> list[Tree]:
        return [row.tolist() for row in super().rows(order)]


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


def _windows_of(values: Host, shape: tuple[int, ...], width: int) -> Runs:
    return runs_of(values, (width, *shape))
