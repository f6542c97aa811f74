"""An epoch of a PyTorch sampler as jobs, from any place that can be proved."""

from collections import deque
from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

from ..result import ResultError
from .batch_keys import Draws, Keys, digest
from .building import Job
from .position import Place

_END = object()
_HALF = 26  # bits: two digests make one number that any store keeps
_LONGEST_TRIAL = 2**14  # batches

_GIVE_SET_EPOCH = (
    "a sampler that keeps state between epochs needs a set_epoch(epoch) method that "
    "sets it"
)


class KeyedTask(NamedTuple):
    """A batch's place, and the keys to read."""

    epoch: int
    step: int
    keys: Keys


class Drawn(NamedTuple):
    """An epoch's first batch and its latest, as evidence of its order."""

    first: Keys
    latest: Keys

    @property
    def digest(self) -> int:
        return _half(self.first) << _HALF | _half(self.latest)


def _half(keys: Keys) -> int:
    return digest(keys) % (1 << _HALF)


def jobs(draws: Draws, start: Place, look_ahead: bool) -> Iterator[Job[KeyedTask]]:
    """The batches from `start` to the end of its epoch.

    Near the end, or with `look_ahead`, keys are drawn a batch early to find the last.
    """
    epoch, step = start.epoch, 0
    batches = draws.epoch(epoch)
    first = keys = next(batches, _END)
    length = 0 if look_ahead else draws.length()
    while keys is not _END:
        task, drawn = KeyedTask(epoch, step, keys), Drawn(first, keys)
        step += 1
        early = length is not None and step >= length
        if early:
            keys = next(batches, _END)
        if step <= start.step:
            if step == start.step and start.witness:
                require_same_order(drawn.digest == start.witness.digest)
        elif keys is _END:
            yield Job(task, Place(epoch + 1, 0, drawn))
        else:
            yield Job(task, Place(epoch, step, drawn))
        if not early:
            keys = next(batches, _END)
    require_same_order(step >= start.step or not start.witness)


def seek(draws: Draws, place: Place) -> Place:
    """Bring the sampler to a saved place. Raises `ResultError` if it has other batches.

    A place after an epoch's last batch becomes the top of the next.
    """
    if draws.is_one_shot:  # it can be drawn from only once, so the pass will check it
        return place
    if place.epoch and keeps_state(draws):
        _catch_up(draws, place)
    if place.step and next(jobs(draws.copy(), place, False), None) is None:
        if keeps_state(draws):
            deque(draws.epoch(place.epoch), maxlen=0)
        return Place(place.epoch + 1, 0, place.witness)
    return place


def keeps_state(draws: Draws) -> bool:
    """Whether drawing an epoch changes what the sampler gives for it."""
    if draws.is_pytorchs:
        return False
    trial = draws.copy()
    once, twice = (
        list(map(digest, islice(trial.epoch(0), _LONGEST_TRIAL))) for _ in range(2)
    )
    return once != twice


def _catch_up(draws: Draws, place: Place) -> None:
    """Draw the earlier epochs, for the state that they leave."""
    for epoch in range(place.epoch):
        batches = draws.epoch(epoch)
        first = next(batches, None)
        if draws.length() is None:
            deque(islice(batches, _LONGEST_TRIAL), maxlen=0)
            require_same_order(next(batches, _END) is _END)
        deque(batches, maxlen=0)
    if place.witness and not place.step:
        require_same_order(_half(first) == place.witness.digest >> _HALF)


def require_same_order(same_order: bool) -> None:
    """Raise `ResultError` unless a state was saved on this loader's batches."""
    if not same_order:
        raise ResultError(
            "load_state_dict: the checkpoint has another 'order' than this loader "
            "gives that epoch; resume with the sampler, batch size and number of ranks "
            f"that it was saved with, and note that {_GIVE_SET_EPOCH}"
        )
