"""The arguments of a `Run`, their checks, and the window that slicing leaves."""

import sys
from collections.abc import Iterable
from typing import Any, SupportsIndex, TypedDict

import attrs

from .._base.arguments import natural
from .._base.indices import Floats
from .._base.stored import stored
from .._collate.protocol import Collate
from .._order.per_sample import numbers
from .._order.shard import Idle, Shard
from ..loader import DataLoader
from .changes import Change, changed, first_phase
from .checkpoints import Checkpoints
from .epochs import Sampler
from .phases import Phases
from .pipeline import Pipeline, Transform


@stored("window")
@attrs.frozen
class Window:
    """The steps that slicing and resuming leave, by number, so for any rank."""

    start: int = 0
    stop: int | None = None
    stride: int = 1  # among the steps that a rank takes, from the end if negative
    done: int = 0  # the steps below this are left out, after the stride has its turn


_WHOLE = Window()
_ALONE = Shard(0, 1)


class Options(TypedDict, total=False):
    """The arguments of `Run` that have no say in the type of its batches."""

    epochs: SupportsIndex | None
    steps: SupportsIndex | None
    sampler: Sampler | None
    counts: Iterable[object] | None
    shard: Shard | None
    idle: Idle


@attrs.frozen(init=False, repr=False, eq=False)
class RunArguments:
    """A base of its own, as mypy checks `attrs.evolve` only against a plain init."""

    loader: DataLoader[Any]
    collate: Collate[Any, Any]
    epochs: int | None
    steps: int | None
    sampler: Sampler | None
    transform: Transform[Any, Any] | None
    batch_transform: Transform[Any, Any] | None
    counts: Floats | None
    shard: Shard | None
    idle: Idle
    # `attrs.evolve` hands these on. The last holds the work that is done already.
    _window: Window = attrs.field(alias="_window")
    _changes: tuple[Change, ...] = attrs.field(alias="_changes")
    _checkpoints: Checkpoints = attrs.field(alias="_checkpoints")
    _pipeline: Pipeline = attrs.field(init=False)

    def __init__(
        self,
        loader: DataLoader[Any],
        collate: Collate[Any, Any],
        *,
        epochs: SupportsIndex | None = None,
        steps: SupportsIndex | None = None,
        sampler: Sampler | None = None,
        transform: Transform[Any, Any] | None = None,
        batch_transform: Transform[Any, Any] | None = None,
        counts: Iterable[object] | None = None,
        shard: Shard | None = None,
        idle: Idle = "refuse",
        _window: Window = _WHOLE,
        _changes: tuple[Change, ...] = (),
        _checkpoints: Checkpoints | None = None,
    ) -> None:
        if epochs is not None and steps is not None:
            raise ValueError(
                "a run's length is in epochs or in steps, not both; "
                "set the other to None"
            )
        steps = None if steps is None else natural("steps", steps)
        epochs = natural("epochs", 1 if epochs is None else epochs)
        old = _checkpoints.phases.all[0] if _checkpoints else None
        if not (
            old
            and old.loader is loader
            and old.sampler is sampler
            and old.counts is counts
        ):
            phases = Phases(first_phase(loader, sampler, own_counts(counts)))
            if old and _window != _WHOLE:
                _require_same_steps((old.loader, old.sampler), (loader, sampler))
            for change in _changes:
                phases = changed(phases, change)
            _checkpoints = Checkpoints(phases)
        assert _checkpoints is not None
        self.__attrs_init__(
            loader,
            collate,
            epochs if steps is None else None,
            steps,
            sampler,
            transform,
            batch_transform,
            _checkpoints.phases.all[0].counts,
            shard,
            idle,
            _window,
            _changes,
            _checkpoints,
        )
        rank = _ALONE if shard is None else shard
        pipeline = Pipeline(
            loader.seed, collate, transform, batch_transform, rank, idle
        )
        object.__setattr__(self, "_pipeline", pipeline)
        if self._total > sys.maxsize:
            raise ValueError(
                f"a run can have at most {sys.maxsize} steps; lower epochs or steps"
            )
        if rank.world_size > 1 and idle == "refuse":
            for phase, own in self._phases.split(range(self._total)):
                pipeline.require_work_for_all(phase.smallest(own.stop))

    @property
    def _phases(self) -> Phases:
        return self._checkpoints.phases

    @property
    def _total(self) -> int:
        """How many steps the whole run has."""
        if self.epochs is None:
            return self.steps or 0
        return self._phases.start_of(self.epochs)

    def _arguments(self) -> dict[str, object]:
        names = (field.name for field in attrs.fields(RunArguments))
        return {name: getattr(self, name) for name in names if name[0] != "_"}


def own_counts(counts: Iterable[object] | None) -> Floats | None:
    """A private copy that cannot be edited."""
    if counts is None:
        return None
    own = numbers("counts", counts)
    own.flags.writeable = False
    return own


def _require_same_steps(*both: tuple[DataLoader[object], Sampler | None]) -> None:
    """A place in one order means nothing in another. The data may change, as mended."""
    earlier, now = (
        (loader.dataset.size, attrs.astuple(loader, recurse=False)[1:], sampler)
        for loader, sampler in both
    )
    if earlier != now:
        raise ValueError(
            "a sliced or resumed run keeps its place, which other settings of the "
            "loader or another sampler would move; change those on the whole run, "
            "or from a step on with then"
        )
