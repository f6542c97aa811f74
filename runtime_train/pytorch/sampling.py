"""PyTorch's samplers, and index lists, as samplers of a `Run`."""

from collections.abc import Iterable, Iterator
from typing import Any, SupportsIndex, TypeAlias

import attrs
import numpy as np
from torch.utils import data

from .._base.indices import as_ints, own_indices
from .._order.samplers import in_order
from .._order.seeds import derive_rng, epoch_of
from .._run.epochs import Sampler
from .._seeding.global_generators import call_seeded
from .._seeding.held_generators import methods_of
from ..loader import DataLoader
from .sampler_copies import copied_sampler

AnySampler: TypeAlias = Sampler | Iterable[SupportsIndex]

_STATELESS = (
    data.SequentialSampler,
    data.RandomSampler,
    data.SubsetRandomSampler,
    data.WeightedRandomSampler,
)


def as_sampler(given: AnySampler | None) -> Sampler | None:
    """`given` as a function of the loader's seed and the epoch alone."""
    if given is None or (callable(given) and not isinstance(given, data.Sampler)):
        return given
    if isinstance(given, list | tuple | range | Iterator) or hasattr(given, "tolist"):
        return in_order(given)
    if not isinstance(given, Iterable) or isinstance(given, str | dict | set):
        raise TypeError(
            "sampler must be a function, a PyTorch Sampler or a list of indices, "
            f"not {type(given).__name__}"
        )
    if type(given) not in _STATELESS:
        _refuse_state(given)
    return _Replayed(given)


@attrs.frozen
class _Replayed:
    sampler: Iterable[SupportsIndex]

    def __call__(self, loader: DataLoader[Any], rng: np.random.Generator) -> list[int]:
        return _draw(self.sampler, rng, epoch_of(rng))[1]


def _draw(
    sampler: Iterable[SupportsIndex], rng: np.random.Generator, epoch: int
) -> tuple[Iterable[SupportsIndex], list[int]]:
    """A copy of the sampler after an epoch was drawn from it, and that epoch."""

    def renew(generator: object) -> object:
        kind = methods_of(generator)
        assert kind is not None
        return kind.like(generator, rng.bit_generator.random_raw() >> 32)

    def set_epoch(own: Any) -> None:
        if isinstance(own, data.DistributedSampler):
            raise TypeError(
                "a DistributedSampler would be sharded twice, as this loader shards "
                "every batch itself; drop it and shuffle, or use ReplayDataLoader"
            )
        if hasattr(own, "set_epoch"):
            own.set_epoch(epoch)

    def draw() -> tuple[Iterable[SupportsIndex], list[int]]:
        own = copied_sampler(sampler, renew, set_epoch)
        return own, as_ints(own_indices("the sampler's draw", list(own)))

    return call_seeded(rng.bit_generator.random_raw() >> 33, draw)


def _refuse_state(sampler: Iterable[SupportsIndex]) -> None:
    """Refuse a sampler whose fresh copies would not go on as it does.

    One that only shuffles its own indices again loses nothing by being copied.
    """
    used, first = _draw(sampler, derive_rng("trial"), 0)
    second = _draw(used, derive_rng("trial"), 0)[1]
    if second == first:
        return
    repeatable = _draw(sampler, derive_rng("trial"), 0)[1] == first
    other = _draw(sampler, derive_rng("another trial"), 1)[1]
    moves_on = sorted(other) == sorted(first) != sorted(second)
    if not repeatable or other == first or moves_on:
        raise TypeError(
            f"{type(sampler).__name__} keeps state from one epoch to the next, which a "
            "restart would lose; give it a set_epoch(epoch) method that sets that "
            "state, or use ReplayDataLoader"
        )
