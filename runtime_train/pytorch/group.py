"""The ranks that share a loader: which part is this one's, and do they agree?

They meet in the process group's store. That takes no collective, so one rank can
read a loader alone.
"""

import json
import os
import sys
from collections import Counter
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple, Protocol, TypeAlias
from weakref import WeakValueDictionary, proxy

from torch import distributed

from .._order.shard import Shard
from .position import Place

Facts: TypeAlias = dict[str, Any]

_SAME_ORDER = (
    "Every rank must build the loaders that they share in the same order; "
    "give a loader that is one rank's alone shard=Shard(0, 1)"
)

# The trainers that are running, each with a way to ask for this rank's part.
trainers: dict[str, Callable[[], Shard | None]] = {}

_unnamed: "WeakValueDictionary[Member, Shared]" = WeakValueDictionary()
_named: Counter[str] = Counter()


class Terms(NamedTuple):
    """What the ranks of one loader must agree on."""

    kind: str  # the loaders of one kind are paired in the order that they were built
    seed_is_drawn: bool
    order_varies: bool  # from one epoch to the next
    facts: Callable[[], Facts]  # with the "seed" among them
    difference: Callable[[Facts], str | None]


class Shared(Protocol):
    """A loader that ranks may share."""

    @property
    def _seed(self) -> int: ...

    def _reseed(self, seed: int) -> None: ...

    def _terms(self) -> Terms | None: ...


def size() -> int:
    """How many ranks the process group has."""
    if distributed.is_available() and distributed.is_initialized():
        return distributed.get_world_size()
    return 1


def rank() -> int:
    """This process's rank in the process group."""
    return distributed.get_rank() if size() > 1 else 0


def data_parallel() -> Shard:
    """This rank's part of a batch. Ranks that hold one model between them share it."""
    for name in ("lightning", "fabric"):
        shard = name in trainers and trainers[name]()
        if shard:
            return shard
    if size() > 1 and "accelerate" in sys.modules:
        from .accelerate import mesh_shard

        return mesh_shard() or Shard(rank(), size())
    return Shard(rank(), size())


def shard_of(sampler_arguments: Mapping[str, int] | None) -> Shard | None:
    """The part that a `DistributedSampler` with these arguments would take."""
    if sampler_arguments is None:
        return None
    return Shard(sampler_arguments["rank"], sampler_arguments["num_replicas"])


class Member:
    """One rank's side of a shared loader."""

    def __init__(self, loader: Shared, joined: bool = False) -> None:
        self.joined = joined  # a copy of one that has joined needs no name
        self._loader = proxy(loader)
        self._name: str | None = None
        self._starts: Counter[int] = Counter()
        if not joined:
            _unnamed[self] = loader

    def announce(self) -> None:
        """Name every loader that waits, and publish the seeds that rank 0 drew."""
        if size() == 1:
            return
        for member, loader in list(_unnamed.items()):
            terms = loader._terms()
            if terms is None:
                continue
            del _unnamed[member]
            _named[terms.kind] += 1
            attempt = os.environ.get("TORCHELASTIC_RESTART_COUNT")
            member._name = f"runtime_train/{attempt}/{terms.kind}/{_named[terms.kind]}"
            if terms.seed_is_drawn and rank() == 0:
                _first_to_say(member._name, terms.facts())

    def join(self) -> None:
        """Take rank 0's drawn seed. Raises `ValueError` if the ranks differ."""
        if self.joined or size() == 1:
            return
        terms = self._loader._terms()
        if terms is None:
            return
        self.announce()
        assert self._name is not None
        if terms.seed_is_drawn:
            theirs = _wait_for(self._name)
            self._loader._reseed(theirs["seed"])
        else:
            theirs = _first_to_say(self._name, terms.facts())
        difference = terms.difference(theirs)
        if difference is not None:
            raise ValueError(
                f"rank {rank()} has another loader than its peers ({difference}), so "
                "samples would be repeated and lost; give every rank the same seed "
                f"and data, as each takes its own part. {_SAME_ORDER}"
            )
        self.joined = True

    def compare_start(self, start: Place) -> None:
        """Raise `ValueError` if another rank began this pass somewhere else."""
        if self._name is None or size() == 1 or not self._loader._terms().order_varies:
            return
        moment = _collectives_so_far()
        self._starts = Counter({moment: self._starts[moment] + 1})
        ours = {"epoch": start.epoch, "batch": start.step, "seed": self._loader._seed}
        theirs = _first_to_say(f"{self._name}/{moment}/{self._starts[moment]}", ours)
        if theirs != ours:
            raise ValueError(
                f"rank {rank()} begins a pass at {ours}, but another rank at {theirs}; "
                "load one state on every rank, and loop with loader.epochs(n), in "
                "which one rank's extra passes move nothing"
            )


def _store() -> Any:
    return distributed.distributed_c10d._get_default_store()


def _first_to_say(key: str, facts: Facts) -> Facts:
    said: Facts = json.loads(_store().compare_set(key, "", json.dumps(facts)))
    return said


def _wait_for(key: str) -> Facts:
    try:
        said: Facts = json.loads(_store().get(key))
    except RuntimeError as error:
        raise RuntimeError(
            f"rank {rank()} waited in vain for the seed that rank 0 drew. {_SAME_ORDER}"
        ) from error
    return said


def _collectives_so_far() -> int:
    """A clock that ranks in step share, whatever each has read alone."""
    try:
        return int(distributed.group.WORLD._get_sequence_number_for_group())  # type: ignore[union-attr]
    except RuntimeError:  # this backend keeps no count
        return 0
