"""Samplers choose an epoch's indices in place of the shuffle.

The built-in ones are records, so that runs pickle and compare.
"""

from collections.abc import Iterable
from functools import partial
from typing import SupportsIndex

import attrs
import numpy as np
from numpy.random import Generator

from .._arrays.equality import ByValue
from .._base.arguments import flag, natural
from .._base.display import brief
from .._base.indices import Floats, Indices, own_indices
from .._base.stored import stored
from . import draws
from .epoch import Computed, Settings
from .per_sample import classes, numbers, require_one_each
from .permutations import permuted

_SORTED_UP_TO = 2**18  # up to here a whole order takes a few milliseconds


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
        return Computed(size, partial(permuted, key, np.array([size])))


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
