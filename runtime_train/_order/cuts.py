"""Cuts: the positions in an epoch's order at which its batches begin and end."""

from collections.abc import Iterator
from itertools import count
from typing import NamedTuple, TypeAlias

import attrs
import numpy as np

from .._base.indices import Indices


def batch_count(size: int, batch_size: int, drop_last: bool) -> int:
    """How many batches `size` samples make; 0 for a batch size of 0."""
    if batch_size == 0:
        return 0
    full, rest = divmod(size, batch_size)
    return full + (rest > 0 and not drop_last)


class Even(NamedTuple):
    """The first `stop` positions, in batches of one size but for a short last one.

    >>> cuts = Even.of(5, 2, drop_last=False)
    >>> cuts.steps, cuts.cut(1), cuts.cut(2)
    (3, slice(2, 4, None), slice(4, 5, None))
    """

    stop: int
    batch_size: int
    steps: int

    @staticmethod
    def of(size: int, batch_size: int, drop_last: bool) -> "Even":
        """Lean's cuts of `size` samples."""
        steps = batch_count(size, batch_size, drop_last)
        return Even(min(size, steps * batch_size), batch_size, steps)

    @property
    def smallest(self) -> int:
        """The size of the smallest batch."""
        return self.stop - (self.steps - 1) * self.batch_size

    @property
    def largest(self) -> int:
        """The size of the largest batch."""
        return min(self.batch_size, self.stop)

    def cut(self, index: int) -> slice:
        """The positions of batch `index`."""
        stop, size, _ = self
        start = index * size
        if start + size < stop:
            return slice(start, start + size)
        return slice(start, stop)

    def each(self, indices: range) -> Iterator[slice]:
        """`cut` of each, with no call. The last batch's may reach past the order."""
        size = self.batch_size
        starts = range(indices.start * size, indices.stop * size, indices.step * size)
        return map(slice, starts, count(starts.start + size, starts.step))

    def larger_than(self, size: int) -> range:
        """Which batches have more than `size` samples."""
        if self.largest <= size:
            return range(0)
        return range(self.steps - (self.smallest <= size))


@attrs.frozen(eq=False)
class Uneven:
    """Batches of any sizes: batch `i` runs from `bounds[i]` to `bounds[i + 1]`."""

    bounds: Indices

    @property
    def steps(self) -> int:
        """How many batches there are."""
        return len(self.bounds) - 1

    @property
    def smallest(self) -> int:
        """The size of the smallest batch."""
        return int(np.diff(self.bounds).min())

    @property
    def largest(self) -> int:
        """The size of the largest batch."""
        return int(np.diff(self.bounds).max())

    def cut(self, index: int) -> slice:
        """The positions of batch `index`."""
        return slice(self.bounds.item(index), self.bounds.item(index + 1))

    def larger_than(self, size: int) -> Indices:
        """Which batches have more than `size` samples."""
        return np.flatnonzero(np.diff(self.bounds) > size)


Cuts: TypeAlias = Even | Uneven
