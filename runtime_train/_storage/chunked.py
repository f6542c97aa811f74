"""`Chunked`: rows of one shape, in chunks that lie apart in one block of memory."""

import math
from collections.abc import Hashable, Sequence
from typing import cast

import numpy as np

from .._arrays.numpy_arrays import Gather, Host
from .._arrays.runs import runs_of
from .._arrays.trees import Tree
from .._base.indices import Indices, Order, as_indices, bounds_of, compose
from .._base.stored import Reduced
from .._collate.protocol import Column
from .._order.epoch import Computed
from .dense import Dense

_STARTS_AT_ONCE = 2**16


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
        is_even = sizes.max() == sizes[0] and (sizes[:-1] == sizes[0]).all()
        self._even_size = sizes.item(0) if is_even else 0
        self._runs = runs_of(values, shape)
        self._empty = Dense(np.empty((0, *shape), values.dtype))
        self.size = int(bounds[-1])
        self.row_bytes = self._stride * values.itemsize
        self.layout = self._empty.layout

    def _starts(self, order: Order) -> Indices:
        indices = as_indices(order)
        if self._even_size:  # a division is ten times as fast as a search
            chunks = indices // self._even_size
        else:
            chunks = self._ends.searchsorted(indices, "right")
        starts: Indices = self._shifts.take(chunks)
        starts += indices * self._stride
        return starts

    def rows(self, order: Order) -> Host:
        return self._runs(self._starts(order))

    @property
    def gather_key(self) -> Hashable:
        return Chunked

    def gatherer(self, columns: Sequence[Column], order: Order) -> Gather:
        chunked = cast("Sequence[Chunked]", columns)
        reads = [(each._runs, each._every_start(order)) for each in chunked]
        return lambda cut: [runs(starts[cut]) for runs, starts in reads]

    def _every_start(self, order: Order) -> Tree:
        """A block at a time if they are many, as an epoch's may outweigh the column."""
        if len(order) <= _STARTS_AT_ONCE:
            return self._starts(order)
        return Computed(len(order), lambda at: self._starts(compose(order, at)))

    def lengths(self, order: Order) -> Indices | None:
        return self._empty.lengths(order)

    def items(self, order: Order) -> Host:
        return self.excerpt(order).items(range(len(order)))

    def excerpt(self, order: Order) -> Dense:
        return Dense(self.rows(order))

    def __reduce__(self) -> Reduced:
        return self.excerpt(range(self.size)).__reduce__()
