"""Cuts: the positions in an epoch's order at which its batches begin and end."""

from collections.abc import Iterator
from itertools import count
from typing import NamedTuple, TypeAlias

import attrs
import numpy as np

from .._base.indices import Indices, as_ints


def batch_count(size: int, batch_size: int, drop_last: bool) -> int:
    """How many batches `size` samples make; 0 for a batch size of 0."""
    if batch_size == 0:
        return 0
    full, rest = divmod(size, batch_size)
    return full + (rest > 0 and not drop_last)


class Even(NamedTuple):
    """The first `stop` positions, in batches of one size but for a short last one.

    >>> cuts = Even.of(5, 2, drop_last=False)
    >>> cuts.steps, cuts.between(range(1, 3))
    (3, [2, 4, 5])
    """

    stop: int
    batch_size: int
    steps: int

    @staticmethod
    def of(size: int, batch_size: int, drop_last: bool) -> "Even":
        """Lean's cuts of `size` samples."""
        steps = batch_count(size, batch_size, drop_last)
        return Even(min(size, steps * batch_size), batch_size, steps)

    def smallest(self, steps: int) -> int:
        """The size of the smallest of the first `steps` batches."""
        before_last = (min(steps, self.steps) - 1) * self.batch_size
        return min(self.batch_size, self.stop - before_last)

    @property
    def largest(self) -> int:
        """The size of the largest batch."""
        return min(self.batch_size, self.stop)

    def between(self, batches: range) -> list[int]:
        """Where each of these batches begins, and where the last one ends."""
        stop = min(batches.stop * self.batch_size, self.stop)
        return [*range(batches.start * self.batch_size, stop, self.batch_size), stop]

    def each(self, indices: range) -> Iterator[slice]:
        """The positions of each. The last batch's may reach past the order."""
        size = self.batch_size
        starts = range(indices.start * size, indices.stop * size, indices.step * size)
        return map(slice, starts, count(starts.start + size, starts.step))

    def larger_than(self, size: int) -> range:
        """Which batches have more than `size` samples."""
        if self.largest <= size:
            return range(0)
        return range(self.steps - (self.smallest(self.steps) <= size))


@attrs.frozen(eq=False)
class Uneven:
    """Batches of any sizes: batch `i` runs from `bounds[i]` to `bounds[i + 1]`."""

    bounds: Indices

    @property
    def steps(self) -> int:
        """How many batches there are."""
        return len(self.bounds) - 1

    def smallest(self, steps: int) -> int:
        """The size of the smallest of the first `steps` batches."""
        return int(np.diff(self.bounds[: steps + 1]).min())

    @property
    def largest(self) -> int:
        """The size of the largest batch."""
        return int(np.diff(self.bounds).max())

    def between(self, batches: range) -> list[int]:
        """Where each of these batches begins, and where the last one ends."""
        return as_ints(self.bounds[batches.start : batches.stop + 1])

    def larger_than(self, size: int) -> Indices:
        """Which batches have more than `size` samples."""
        return np.flatnonzero(np.diff(self.bounds) > size)


Cuts: TypeAlias = Even | Uneven
