"""PyTorch's samplers, and index lists, as samplers of ours."""

import copy
import random
from collections.abc import Iterable, Iterator
from typing import Any, SupportsIndex, TypeAlias

import attrs
import numpy as np
import torch
from torch.utils import data

from .._arrays.trees import copy_leaf, map_leaves
from .._order.samplers import in_order
from .._order.seeds import Key
from .._run.global_generators import call_seeded
from .._run.schedule import Sampler
from ..loader import DataLoader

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
            own = _own_copy(sampler, rng, epoch, {})
            before = dict(getattr(own, "__dict__", {}))
            indices = list(own)
            for name, count in before.items():
                if (
                    type(count) is int
                    and vars(own).get(name) == count + 1
                    and not hasattr(own, "set_epoch")
                ):
                    raise TypeError(
                        f"{type(own).__name__} counts its epochs in {name!r}, which a restart would lose; "
                        "give it a set_epoch(epoch) method that sets the count"
                    )
            return indices

        return call_seeded(rng.bit_generator.random_raw() >> 33, draw, self.sampler)


def _own_copy(
    sampler: Any, rng: np.random.Generator, epoch: int, seen: dict[int, Any]
) -> Any:
    """A copy at `epoch`, with new generators and its own indices to shuffle, but the same dataset."""
    if isinstance(sampler, data.DistributedSampler):
        raise TypeError(
            "a DistributedSampler would be sharded twice, as TorchLoader shards every batch itself; "
            "drop it, and use shuffle=True"
        )

    def renew(value: Any) -> Any:
        if id(value) in seen:
            return seen[id(value)]
        if isinstance(value, data.Sampler):
            return _own_copy(value, rng, epoch, seen)
        for kind, make in _GENERATORS.items():
            if isinstance(value, kind):
                return seen.setdefault(
                    id(value), make(rng.bit_generator.random_raw() >> 32)
                )
        return copy_leaf(value)

    own = seen[id(sampler)] = copy.copy(sampler)
    for name, value in list(getattr(own, "__dict__", {}).items()):
        if name not in ("data_source", "dataset"):
            vars(own)[name] = map_leaves(renew, value, copy=True)
    if hasattr(own, "set_epoch"):
        own.set_epoch(epoch)
    return own


_GENERATORS: dict[type, Any] = {
    torch.Generator: lambda seed: torch.Generator().manual_seed(seed),
    np.random.Generator: np.random.default_rng,
    np.random.RandomState: np.random.RandomState,
    random.Random: random.Random,
}
