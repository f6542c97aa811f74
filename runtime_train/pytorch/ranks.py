"""The ranks that share a loader: their seed, and the check that they agree.

They meet in the process group's store. That takes no collective, so one rank can read
a loader alone. A store can outlive a restart, and ranks share no count of restarts, so
nothing here is misled by a key that an earlier attempt left.
"""

import json
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import suppress
from itertools import count
from typing import Any, Protocol
from weakref import WeakKeyDictionary

from torch import distributed

from .trainers.internals import collectives_so_far, default_store

_SAME_ORDER = (
    "Every rank must build the loaders that they share in the same order; "
    "give a loader that is one rank's alone shard=Shard(0, 1)"
)
_OTHER_LOADER = (
    f"give every rank the same seed and data, as each takes its own part. {_SAME_ORDER}"
)
_OTHER_START = (
    "load one state on every rank, and loop with loader.epochs(n), in which one "
    "rank's extra passes move nothing"
)


class Shareable(Protocol):
    """A loader that ranks may share."""

    backend: Any  # those of one `shared_kind` are paired in the order they were built

    def offer_seed(self) -> None:
        """Draw its seed, and publish it from rank 0."""


_unnamed: WeakKeyDictionary[Shareable, None] = WeakKeyDictionary()
_names: WeakKeyDictionary[Shareable, str] = WeakKeyDictionary()
_counts: Counter[str] = Counter()


def size() -> int:
    """How many ranks the process group has."""
    if distributed.is_available() and distributed.is_initialized():
        return distributed.get_world_size()
    return 1


def rank() -> int:
    """This process's rank in the process group."""
    return distributed.get_rank() if size() > 1 else 0


def enrol(loader: Shareable) -> None:
    """Name a new loader, as soon as there is a group that shares it."""
    _unnamed[loader] = None
    name_of(loader)


def name_of(loader: Shareable) -> str | None:
    """Its name on every rank, if it is shared. Each loader that waits is named."""
    if size() == 1:
        return None
    if loader not in _names:
        kinds = {each: each.backend.shared_kind() for each in list(_unnamed)}
        shared = {each: kind for each, kind in kinds.items() if kind is not None}
        for each, kind in shared.items():
            del _unnamed[each]
            _counts[kind] += 1
            _names[each] = f"{kind}/{_counts[kind]}"
        for each in shared:
            each.offer_seed()
    return _names.get(loader)


def publish(name: str, number: int) -> None:
    """Say a number. One that an earlier attempt left stays, so all read the same."""
    default_store().compare_set(f"runtime_train/{name}", "", str(number))


def published(name: str) -> int:
    """That number, once it has been said."""
    try:
        return int(default_store().get(f"runtime_train/{name}"))
    except RuntimeError as error:
        raise RuntimeError(
            f"rank {rank()} waited in vain for another rank's seed. {_SAME_ORDER}"
        ) from error


def compare_loaders(name: str, facts: Mapping[str, object]) -> Iterator[None]:
    """Raises `ValueError` if a peer's loader differs. Advance it once a batch."""
    return _compare(f"{name}/loader", facts, _OTHER_LOADER)


def compare_starts(name: str, facts: Mapping[str, object]) -> Iterator[None]:
    """The same for where a pass began, if a collective shows that all are in it."""
    before = collectives_so_far()
    while (now := collectives_so_far()) == before:
        yield
    yield from _compare(f"{name}/{now}", facts, _OTHER_START)


def _compare(key: str, ours: Mapping[str, object], repair: str) -> Iterator[None]:
    """Each rank overwrites one key, so whatever it finds there later is from a peer."""
    store, key = default_store(), f"runtime_train/{key}"
    with suppress(distributed.DistError):  # its host has finished, and so the job
        store.set(key, json.dumps(ours))
        for batches in count(1):
            yield
            if batches.bit_count() > 1:  # ever more seldom, as a peer may be slow
                continue
            for name, theirs in json.loads(store.get(key)).items():
                if theirs != ours[name]:
                    raise ValueError(
                        f"rank {rank()} has the {name} {ours[name]}, but another has "
                        f"{theirs}, so samples would be repeated and lost; {repair}"
                    )
