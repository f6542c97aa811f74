"""Drawing an epoch from a PyTorch loader's sampler, so that it can be drawn again.

Its keys are whatever the dataset takes, and an epoch may have any length, or no end.
"""

import copy
import json
import zlib
from collections.abc import Iterable, Iterator
from typing import Any, TypeAlias, cast

import attrs
import numpy as np
import torch
from torch.utils import data

from .._order.seeds import derive_seed
from .._seeding.global_generators import Stream
from .._seeding.held_generators import HeldGenerators
from .sampler_copies import copied_sampler, layers, set_epoch_unheard

Keys: TypeAlias = Any  # what a batch sampler yields, or a sampler with no batching

_END = object()
_PYTORCHS = (
    data.SequentialSampler,
    data.RandomSampler,
    data.SubsetRandomSampler,
    data.WeightedRandomSampler,
    data.DistributedSampler,
    list,
    tuple,
    range,
)


class IndexArray(np.ndarray[Any, np.dtype[np.int64]]):
    """A batch of indices, none negative, that a dataset is to get as a list."""


def as_given(keys: Keys) -> Keys:
    """The keys as PyTorch's loader would pass them on."""
    return keys.tolist() if type(keys) is IndexArray else keys


def length_of(value: Any) -> int | None:
    """Its length, unless it has none, which some say by raising."""
    try:
        return len(value)
    except (TypeError, NotImplementedError):
        return None


def digest(keys: Keys) -> int:
    """32 bits that are the same for the same keys in any process."""
    if type(keys) is IndexArray:
        return zlib.crc32(keys.tobytes())
    return zlib.crc32(json.dumps(keys, default=_plain, skipkeys=True).encode())


def _plain(key: Any) -> object:
    if hasattr(key, "tolist"):
        return key.tolist()
    if isinstance(key, range | slice | bytes):
        return repr(key)
    return type(key).__name__


@attrs.frozen(eq=False)
class Draws:
    """A sampler or a batch sampler, with the seed that fixes its epochs."""

    sampler: Iterable[Keys]
    seed: int

    @property
    def innermost(self) -> object:
        """The sampler under PyTorch's own batching."""
        if type(self.sampler) is data.BatchSampler:
            return self.sampler.sampler
        return self.sampler

    @property
    def is_pytorchs(self) -> bool:
        """Whether the sampler is known to keep no state and to run no user code."""
        return type(self.innermost) in _PYTORCHS

    def copy(self) -> "Draws":
        """Draws that leave this sampler as it is, unless it is an iterator."""
        if self.is_pytorchs or self.is_one_shot:
            return self
        return Draws(copied_sampler(self.sampler), self.seed)

    @property
    def is_one_shot(self) -> bool:
        """Whether the keys come from an iterator that cannot begin again."""
        return isinstance(self.innermost, Iterator) and not layers(self.innermost)[1:]

    def length(self) -> int | None:
        """How many batches the sampler says that an epoch has."""
        return length_of(self.sampler)

    def epoch(self, epoch: int) -> Iterator[Keys]:
        """Each batch's keys, drawn when they are asked for."""
        seed = derive_seed("keys", self.seed, epoch)
        if not self.is_pytorchs:
            return _replayed(self.sampler, seed, epoch)
        inner: Any = copy.copy(self.innermost)
        if hasattr(inner, "generator"):
            inner.generator = torch.Generator(_device(inner)).manual_seed(seed)
        if hasattr(inner, "epoch"):
            inner.epoch = epoch
        if type(self.sampler) is not data.BatchSampler:
            return iter(cast(Iterable[Keys], inner))
        size, drop_last = self.sampler.batch_size, self.sampler.drop_last
        order = _as_array(inner)
        if order is None:
            return iter(data.BatchSampler(inner, size, drop_last))
        stop = len(order) - len(order) % size if drop_last else len(order)
        return (order[start : start + size] for start in range(0, stop, size))


def _device(sampler: object) -> torch.device:
    if type(sampler) is data.WeightedRandomSampler:
        return sampler.weights.device
    return torch.get_default_device()


def _as_array(sampler: Any) -> IndexArray | None:
    """The commonest epochs, made with no Python int for each sample."""
    if type(sampler) is data.SequentialSampler:
        return np.arange(len(sampler), dtype=np.int64).view(IndexArray)
    if type(sampler) is not data.RandomSampler or sampler.replacement:
        return None
    if len(sampler) != len(sampler.data_source):
        return None
    order = torch.randperm(len(sampler), generator=sampler.generator)
    indices: IndexArray = order.cpu().numpy().view(IndexArray)
    return indices


def _replayed(sampler: Iterable[Keys], seed: int, epoch: int) -> Iterator[Keys]:
    """A user's sampler, with generators that nothing else draws from meanwhile."""
    stream, held = Stream(seed), HeldGenerators(sampler)

    def drawn() -> Iterator[Keys]:
        held.seed(seed)
        set_epoch_unheard(sampler, epoch)
        for keys in sampler:
            # A sampler may fill one list again and again.
            yield list(keys) if type(keys) is list else keys

    batches, ours = drawn(), held.states()
    while True:
        theirs = held.states()
        held.restore(ours)
        try:
            keys = stream.call(next, batches, _END)
        finally:
            ours = held.states()
            held.restore(theirs)
        if keys is _END:
            return
        yield keys
