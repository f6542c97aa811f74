"""PyTorch's samplers, and index lists, as samplers of a `Run`."""

import sys
from collections.abc import Iterable, Iterator
from itertools import chain
from typing import Any, SupportsIndex, TypeAlias

import attrs
import numpy as np
from torch.utils import data

from .._base.indices import as_ints, own_indices
from .._order.samplers import in_order
from .._order.seeds import epoch_of
from .._run.epochs import Sampler
from .._seeding.global_generators import call_seeded
from .._seeding.held_generators import methods_of
from ..loader import DataLoader
from .sampler_copies import copied_sampler
from .sampler_epochs import SamplerEpochs

AnySampler: TypeAlias = Sampler | Iterable[SupportsIndex]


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
    _refuse_state(given)
    return _Replayed(given)


@attrs.frozen
class _Replayed:
    sampler: Iterable[SupportsIndex]

    def __call__(self, loader: DataLoader[Any], rng: np.random.Generator) -> list[int]:
        def renew(generator: object) -> object:
            methods = methods_of(generator)
            assert methods is not None
            return methods.like(generator, rng.bit_generator.random_raw() >> 32)

        def set_epoch(own: Any) -> None:
            if isinstance(own, data.DistributedSampler):
                raise TypeError(
                    "a DistributedSampler would be sharded twice, as this loader "
                    "shards every batch itself; drop it and shuffle, or use "
                    "ReplayDataLoader"
                )
            if hasattr(own, "set_epoch"):
                own.set_epoch(epoch_of(rng))

        def draw() -> list[int]:
            own = copied_sampler(self.sampler, renew, set_epoch)
            return as_ints(own_indices("the sampler's draw", list(own)))

        return call_seeded(rng.bit_generator.random_raw() >> 33, draw)


def _refuse_state(sampler: Iterable[SupportsIndex]) -> None:
    """Refuse a sampler whose fresh copies would not go on as it does.

    One that only shuffles its own indices again loses nothing by being copied.
    """
    epochs = SamplerEpochs(data.BatchSampler(sampler, sys.maxsize, False), 0)  # type: ignore[arg-type]
    if not epochs.keeps_state():
        return

    def twice(epoch: int) -> list[list[int]]:
        draws = (list(chain(*draw)) for draw in epochs.twice(epoch))
        return [as_ints(own_indices("the sampler's draw", draw)) for draw in draws]

    (first, second), (again, _), (other, _) = twice(0), twice(0), twice(1)
    moves_on = sorted(other) == sorted(first) != sorted(second)
    if again != first or other == first or moves_on:
        raise TypeError(
            f"{type(sampler).__name__} keeps state from one epoch to the next, which a "
            "restart would lose; give it a set_epoch(epoch) method that sets that "
            "state, or use ReplayDataLoader"
        )
