"""The epochs of a PyTorch sampler, drawn so that they can be drawn again.

Its keys are whatever the dataset takes, and an epoch may have any length, or no end.
"""

import copy
import json
import zlib
from collections import deque
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Any, NamedTuple, TypeAlias, cast

import attrs
import numpy as np
import torch
from torch.utils import data

from .._base.indices import Indices
from .._order.seeds import derive_seed
from .._seeding.global_generators import Stream
from .._seeding.held_generators import HeldGenerators
from ..result import ResultError
from .building import Job
from .position import Place
from .sampler_copies import copied_sampler, layers, set_epoch_unheard
from .trainers.internals import only_passes_on

Keys: TypeAlias = Any  # what a batch sampler yields, or a sampler with no batching

_END = object()
_HALF = 26  # bits: two digests make one number that any store keeps
_LONGEST_TRIAL = 2**14  # batches
_FIXED = data.SequentialSampler, list, tuple, range, np.ndarray, torch.Tensor
_LISTING = data.WeightedRandomSampler, data.DistributedSampler
_PYTORCHS = *_FIXED, *_LISTING, data.RandomSampler, data.SubsetRandomSampler


class Cut(NamedTuple):
    """A batch's keys as a part of an array. It pickles without the rest."""

    order: Indices
    part: slice
    was_listed: bool  # by the sampler, and is hashed so

    def __reduce__(self) -> tuple[object, ...]:
        return Cut, (self.order[self.part], slice(None), self.was_listed)


def as_given(keys: Keys) -> Keys:
    """The keys as PyTorch's loader would pass them on."""
    return keys.order[keys.part].tolist() if type(keys) is Cut else keys


def length_of(value: Any) -> int | None:
    """Its length, unless it has none, which each library says by another error."""
    try:
        return len(value)
    except Exception:
        return None


def digest(keys: Keys) -> int:
    """32 bits that are the same for the same keys in any process."""
    if type(keys) is Cut and not keys.was_listed:
        return zlib.crc32(keys.order[keys.part].data)
    text = json.dumps(as_given(keys), default=_plain, skipkeys=True)
    return zlib.crc32(text.encode())


def _plain(key: Any) -> object:
    if hasattr(key, "tolist"):
        return key.tolist()
    if isinstance(key, range | slice | bytes):
        return repr(key)
    return type(key).__name__


class KeyedTask(NamedTuple):
    """The keys to read, with all else that seeds their batch."""

    loader_seed: int
    epoch: int
    step: int
    keys: Keys
    first_keys: Keys  # of the epoch

    def seed(self) -> int:
        """The keys count, so ranks draw alike exactly if they hold the same samples."""
        return derive_seed("batch", *self[:3], digest(self.keys))

    @property
    def digest(self) -> int:
        """Of the epoch's first batch and this one, as evidence of its order."""
        return _half(self.first_keys) << _HALF | _half(self.keys)


def _half(keys: Keys) -> int:
    return digest(keys) % (1 << _HALF)


def order_varies(sampler: object) -> bool:
    """Whether epochs may differ. Only running a user's sampler could rule that out."""
    for layer in layers(sampler):
        if isinstance(layer, data.DistributedSampler):
            if getattr(layer, "shuffle", True):
                return True
        elif type(layer) not in _FIXED and not only_passes_on(layer):
            return True
    return False


@attrs.frozen(eq=False)
class SamplerEpochs:
    """A sampler or a batch sampler, with the seed that fixes its epochs, if any."""

    sampler: Iterable[Keys]
    seed: int | None

    @property
    def innermost(self) -> Any:
        """The sampler under PyTorch's own batching."""
        if type(self.sampler) is data.BatchSampler:
            return self.sampler.sampler
        return self.sampler

    @property
    def is_pytorchs(self) -> bool:
        """Whether the sampler is known to keep no state and to run no user code."""
        return type(self.innermost) in _PYTORCHS

    @property
    def is_one_shot(self) -> bool:
        """Whether the keys come from an iterator that cannot begin again."""
        source = layers(self.sampler)[-1]
        parts = source, *getattr(source, "__dict__", {}).values()
        return any(isinstance(part, Iterator) for part in parts)

    def copy(self) -> "SamplerEpochs":
        """Epochs that leave this sampler as it is, unless it reads an iterator."""
        if self.is_pytorchs or self.is_one_shot:
            return self
        return SamplerEpochs(copied_sampler(self.sampler), self.seed)

    def keys(self, epoch: int) -> Iterator[Keys]:
        """Each batch's keys, drawn when they are asked for."""
        inner = self.innermost
        if self.seed is not None:
            seed = derive_seed("keys", self.seed, epoch)
            if not self.is_pytorchs:
                return _replayed(self.sampler, seed, epoch)
            set_epoch_unheard(inner, epoch)
            inner = _with_own_generator(inner, seed)
        if type(self.sampler) is not data.BatchSampler:
            return iter(cast(Iterable[Keys], inner))
        size, drop_last = self.sampler.batch_size, self.sampler.drop_last
        order = _as_array(inner)
        if order is None:
            return iter(data.BatchSampler(inner, size, drop_last))
        stop = len(order) - len(order) % size if drop_last else len(order)
        listed = type(inner) in _LISTING
        return (Cut(order, slice(at, at + size), listed) for at in range(0, stop, size))

    def jobs(
        self, start: Place, noise_seed: int = 0, look_ahead: bool = False
    ) -> Iterator[Job]:
        """The batches from `start` to the end of its epoch.

        Near the end, or with `look_ahead`, keys are drawn early to find the last.
        """
        batches, done = self.keys(start.epoch), 0
        first = keys = next(batches, _END)
        length = 0 if look_ahead else length_of(self.sampler)
        while keys is not _END:
            task = KeyedTask(noise_seed, start.epoch, done, keys, first)
            done += 1
            early = length is not None and done >= length
            if early:
                keys = next(batches, _END)
            if done > start.step:
                yield Job(task, done - 1, keys is _END, task)
            elif done == start.step and start.order:
                require_same_order(task.digest == start.order.digest)
            if not early:
                keys = next(batches, _END)
        require_same_order(done >= start.step or not start.order)

    def seek(self, place: Place) -> Place:
        """Bring the sampler to a saved place, or raise if it has other batches.

        A place after an epoch's last batch becomes the top of the next.
        """
        if self.is_one_shot:  # it can be drawn from only once, so the pass checks it
            return place
        if place.epoch and self.keeps_state():
            self._catch_up(place)
        if place.step and next(self.copy().jobs(place), None) is None:
            if self.keeps_state():
                deque(self.keys(place.epoch), maxlen=0)
            return Place(place.epoch + 1, 0, place.order)
        return place

    def twice(self, epoch: int) -> tuple[list[Keys], list[Keys]]:
        """The start of an epoch, as a copy of the sampler gives it and then again."""
        trial = self.copy()
        once = list(islice(trial.keys(epoch), _LONGEST_TRIAL))
        return once, list(islice(trial.keys(epoch), _LONGEST_TRIAL))

    def keeps_state(self) -> bool:
        """Whether drawing an epoch changes what the sampler gives for it."""
        if self.is_pytorchs:
            return False
        once, again = self.twice(0)
        return list(map(digest, once)) != list(map(digest, again))

    def _catch_up(self, place: Place) -> None:
        """Draw the earlier epochs, for the state that they leave."""
        for epoch in range(place.epoch):
            batches = self.keys(epoch)
            first = next(batches, None)
            if length_of(self.sampler) is None:
                deque(islice(batches, _LONGEST_TRIAL), maxlen=0)
                require_same_order(next(batches, _END) is _END)
            deque(batches, maxlen=0)
        if place.order and not place.step:
            require_same_order(_half(first) == place.order.digest >> _HALF)


def require_same_order(same_order: bool) -> None:
    """Raise `ResultError` unless a state was saved on this loader's batches."""
    if not same_order:
        raise ResultError(
            "load_state_dict: the checkpoint has another 'order' than this loader "
            "gives that epoch; resume with the sampler, batch size and number of ranks "
            "that it was saved with, and note that a sampler that keeps state between "
            "epochs needs a set_epoch(epoch) method that sets it"
        )


def _with_own_generator(sampler: Any, seed: int) -> Any:
    if type(sampler) in _FIXED:
        return sampler
    own = copy.copy(sampler)
    if hasattr(own, "generator"):
        placed = own.generator or getattr(own, "weights", None)
        device = torch.get_default_device() if placed is None else placed.device
        own.generator = torch.Generator(device).manual_seed(seed)
    return own


def _as_array(sampler: Any) -> Indices | None:
    """The commonest epochs, made with no Python int for each sample."""
    if type(sampler) is data.SequentialSampler:
        return np.arange(len(sampler), dtype=np.int64)
    if type(sampler) in _LISTING:
        return np.fromiter(sampler, np.int64)
    if type(sampler) is not data.RandomSampler or sampler.replacement:
        return None
    if len(sampler) != len(sampler.data_source):
        return None
    return torch.randperm(len(sampler), generator=sampler.generator).cpu().numpy()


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
