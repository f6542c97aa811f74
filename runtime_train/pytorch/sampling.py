"""PyTorch's samplers, and index lists, as samplers of ours."""

import copy
import random
from collections.abc import Iterable, Iterator
from typing import Any, SupportsIndex, TypeAlias

import attrs
import numpy as np
import torch
from torch.utils import data

from ..loader import DataLoader
from ..samplers import Sampler, in_order
from ..seeds import Key
from .seeding import call_seeded

AnySampler: TypeAlias = Sampler | Iterable[SupportsIndex]


def as_sampler(given: AnySampler | None) -> Sampler | None:
    """`given` as a function of the loader's seed and the epoch alone."""
    if given is None or (callable(given) and not isinstance(given, data.Sampler)):
        return given
    if isinstance(given, list | tuple | range | Iterator) or hasattr(given, "tolist"):
        return in_order(given)
    if not isinstance(given, Iterable) or isinstance(given, str | dict | set):
        raise TypeError(
            f"sampler must be a function, a PyTorch Sampler or a list of indices, not {type(given).__name__}"
        )
    return _Replayed(given)


@attrs.frozen
class _Replayed:
    sampler: Any

    def __call__(self, loader: DataLoader[Any], rng: np.random.Generator) -> list[Any]:
        key: Key = rng.bit_generator.seed_seq  # type: ignore[assignment]
        _, epoch = key.numbers

        def draw(sampler: Any) -> list[Any]:
            return list(_reseeded(sampler, rng, epoch))

        return call_seeded(rng.bit_generator.random_raw() >> 33, draw, self.sampler)


def _reseeded(sampler: Any, rng: np.random.Generator, epoch: int) -> Any:
    """A copy at `epoch` with new generators, since the user's may differ by rank or have moved on."""
    if isinstance(sampler, data.DistributedSampler):
        raise TypeError(
            "a DistributedSampler would be sharded twice, as TorchLoader shards every batch itself; "
            "drop it, and use shuffle=True"
        )
    sampler = copy.copy(sampler)
    for name, value in list(getattr(sampler, "__dict__", {}).items()):
        if isinstance(value, data.Sampler):
            vars(sampler)[name] = _reseeded(value, rng, epoch)
        for kind, make in _GENERATORS.items():
            if isinstance(value, kind):
                vars(sampler)[name] = make(rng.bit_generator.random_raw() >> 32)
    if hasattr(sampler, "set_epoch"):
        sampler.set_epoch(epoch)
    return sampler


_GENERATORS: dict[type, Any] = {
    torch.Generator: lambda seed: torch.Generator().manual_seed(seed),
    np.random.Generator: np.random.default_rng,
    np.random.RandomState: np.random.RandomState,
    random.Random: random.Random,
}
