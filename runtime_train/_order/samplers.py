"""Samplers choose an epoch's indices in place of the shuffle.

The built-in ones are records, so that runs pickle and compare.
"""

from collections.abc import Iterable
from functools import partial
from typing import SupportsIndex, TypeAlias

import attrs
import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from .._arrays.equality import ByValue
from .._base.arguments import flag, natural
from .._base.display import brief
from .._base.indices import Floats, Indices, bounds_of, own_indices, ranges_from
from .._base.stored import stored
from . import draws
from .epoch import Computed, Epoch, Settings, Uneven
from .per_sample import classes, numbers, require_one_each

_SORTED_UP_TO = 2**18  # up to here a whole order takes a few milliseconds
Ranks: TypeAlias = NDArray[np.integer]  # each length's place among the distinct ones


def reshuffled() -> "Reshuffled":
    """Every sample once, in an order that is independent for each seed and epoch.

    Time and memory to reach a step depend on neither the epoch nor the dataset's size.
    """
    return Reshuffled()


def in_order(indices: Iterable[SupportsIndex]) -> "InOrder":
    """These indices, in this order, every epoch."""
    return InOrder(own_indices("indices", indices))


def weighted(
    weights: Iterable[object], count: int | None = None, replacement: bool = True
) -> "Weighted":
    """`count` draws an epoch in proportion to `weights`; by default, one a sample."""
    values = numbers("weights", weights)
    if not values.any():
        raise ValueError(
            "weights are all zero; give at least one sample a positive weight"
        )
    count = draw_count(count, len(values))
    replacement = flag("replacement", replacement)
    scaled = values / values.max()  # so that their sum cannot overflow
    positive = np.count_nonzero(scaled)
    if not replacement and count > positive:
        raise ValueError(
            f"cannot draw {count} samples without replacement from {positive} "
            f"positive weights; set count to {positive} or less"
        )
    return Weighted("weights", scaled, count, replacement)


def balanced(labels: Iterable[object], count: int | None = None) -> "Weighted":
    """`count` draws an epoch, with replacement, each label as likely as the next."""
    numbered = classes("labels", labels)
    weights = 1 / np.bincount(numbered)[numbered]
    return Weighted("labels", weights, draw_count(count, len(weights)), True)


def draw_count(count: int | None, default: int) -> int:
    """A sampler's `count` argument, checked."""
    if count is None:
        return default
    return natural("count", count, 1)


@stored("reshuffled")
@attrs.frozen
class Reshuffled:
    """The sampler that `reshuffled` makes."""

    def __call__(self, loader: Settings, rng: Generator) -> Indices | Computed:
        size = len(loader.dataset)
        if size <= _SORTED_UP_TO:
            return draws.permutation(rng, size)
        key = rng.bit_generator.random_raw(1)
        return Computed(size, partial(draws.permuted, key, np.array([size])))


@stored("in_order")
@attrs.frozen(eq=False)
class InOrder(ByValue):
    """The sampler that `in_order` makes."""

    indices: Indices = attrs.field(repr=brief)

    def __call__(self, loader: Settings, rng: Generator) -> Indices:
        return self.indices.copy()


@stored("weighted")
@attrs.frozen(eq=False)
class Weighted(ByValue):
    """The sampler that `weighted` and `balanced` make."""

    given: str = attrs.field(repr=False)  # the argument's name, for errors
    weights: Floats = attrs.field(repr=brief)
    count: int
    replacement: bool

    def __call__(self, loader: Settings, rng: Generator) -> Indices:
        require_one_each(self.given, self.weights, loader.dataset)
        if self.replacement:
            return draws.with_replacement(rng, self.weights, self.count)
        return draws.without_replacement(rng, self.weights, self.count)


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
