"""`by_length`: batches of similar lengths, of one size or within a budget."""

from collections.abc import Iterable
from typing import SupportsIndex, TypeAlias

import attrs
import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from .._arrays.equality import ByValue
from .._base.arguments import natural
from .._base.display import brief
from .._base.indices import Floats, Indices, bounds_of, ranges_from
from .._base.stored import stored
from . import draws
from .cuts import Uneven
from .epoch import Epoch, Settings
from .per_sample import numbers, require_one_each

Ranks: TypeAlias = NDArray[np.integer]  # each length's place among the distinct ones


def by_length(
    lengths: Iterable[object], budget: SupportsIndex | None = None
) -> "ByLength | ByBudget":
    """Every sample once. Similar lengths share a batch, and batches come at random.

    With a `budget`, a batch has as many rows, up to `batch_size`, as keep rows times
    the longest within it. Without, the short batch is last, with random members, so
    `drop_last` favours no length.
    """
    values = numbers("lengths", lengths)
    distinct, ranks = np.unique(values, return_inverse=True)
    ranks = ranks.astype(np.min_scalar_type(len(distinct) - 1))  # sorted by radix
    if budget is None:
        return ByLength(ranks)
    budget = natural("budget", budget, 1)
    if distinct[-1] > budget:
        raise ValueError(
            f"sample {values.argmax()} has length {distinct[-1]:.15g}, over the budget "
            f"of {budget}; raise the budget, or cut or leave out the sample"
        )
    return ByBudget(ranks, distinct, budget)


@stored("by_length")
@attrs.frozen(eq=False)
class ByLength(ByValue):
    """The sampler that `by_length` makes with no budget."""

    ranks: Ranks = attrs.field(repr=brief)

    def __call__(self, loader: Settings, rng: Generator) -> Indices:
        require_one_each("lengths", self.ranks, loader.dataset)
        order = draws.permutation(rng, len(self.ranks))
        count = len(order) // loader.batch_size
        if count:
            full = order[: count * loader.batch_size]
            batches = full[self.ranks[full].argsort(kind="stable")].reshape(count, -1)
            full[:] = batches[draws.permutation(rng, count)].ravel()
        return order


@stored("by_budget")
@attrs.frozen(eq=False)
class ByBudget(ByValue):
    """The sampler that `by_length` makes with a budget."""

    ranks: Ranks = attrs.field(repr=brief)
    distinct: Floats = attrs.field(repr=False)
    budget: int

    def __call__(self, loader: Settings, rng: Generator) -> Epoch:
        require_one_each("lengths", self.ranks, loader.dataset)
        order = draws.permutation(rng, len(self.ranks))
        longest_first = order[self.ranks[order].argsort(kind="stable")][::-1]
        bounds = self._bounds(loader.batch_size)
        turns = draws.permutation(rng, len(bounds) - 1)
        sizes = np.diff(bounds)[turns]
        positions = ranges_from(bounds[turns], sizes)
        return Epoch(longest_first[positions], Uneven(bounds_of(sizes)))

    def _bounds(self, most_rows: int) -> Indices:
        """Longest first, each batch takes all the rows that its first sample allows."""
        ends = np.bincount(self.ranks)[::-1].cumsum().tolist()
        starts: list[int] = []
        start = 0
        for length, end in zip(self.distinct[::-1].tolist(), ends, strict=True):
            rows = most_rows
            if length:
                rows = min(rows, int(self.budget // length))
            batches = range(start, end, rows)
            starts.extend(batches)
            start += len(batches) * rows
        return np.array([*starts, len(self.ranks)])
