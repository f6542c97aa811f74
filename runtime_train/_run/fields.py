"""The fields of a `Run`, and their checks."""

import sys
from collections.abc import Iterable
from typing import Any, SupportsIndex, TypedDict

import attrs

from .._base.arguments import natural
from .._base.indices import Floats
from .._collate.protocol import Collate
from .._order.per_sample import numbers, require_one_each
from .._order.shard import Idle, Shard
from ..loader import DataLoader
from .checkpoint import Checkpoints
from .plan import Plan
from .recipe import Recipe, Transform
from .schedule import Sampler, Schedule
from .window import Window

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
class RunFields:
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
    # `attrs.evolve` hands these on: the steps that are left, and work done already.
    _window: Window = attrs.field(alias="_window")
    _plan: Plan = attrs.field(alias="_plan")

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
        _plan: Plan | None = None,
    ) -> None:
        epochs, steps = _length(epochs, steps)
        checkpoints = _checkpoints(loader, sampler, _plan)
        if _plan is not None and _window != _WHOLE:
            _require_same_steps(_plan.schedule, checkpoints.schedule)
        own_counts = _counts(counts, loader, _plan)
        rank = _ALONE if shard is None else shard
        recipe = Recipe(loader.seed, collate, transform, batch_transform, rank, idle)
        self.__attrs_init__(
            loader,
            collate,
            epochs,
            steps,
            sampler,
            transform,
            batch_transform,
            own_counts,
            shard,
            idle,
            _window,
            Plan(checkpoints, recipe, own_counts),
        )
        if self._total > sys.maxsize:
            raise ValueError(
                f"a run can have at most {sys.maxsize} steps; lower epochs or steps"
            )

    @property
    def _total(self) -> int:
        """How many steps the whole run has."""
        if self.epochs is None:
            return self.steps or 0
        return self.epochs * self._plan.schedule.steps

    def _arguments(self) -> dict[str, object]:
        return attrs.asdict(
            self, recurse=False, filter=lambda field, _: field.name[0] != "_"
        )


def _length(
    epochs: SupportsIndex | None, steps: SupportsIndex | None
) -> tuple[int, None] | tuple[None, int]:
    if steps is None:
        return natural("epochs", 1 if epochs is None else epochs), None
    if epochs is not None:
        raise ValueError(
            "a run's length is in epochs or in steps, not both; set the other to None"
        )
    return None, natural("steps", steps)


def _checkpoints(
    loader: DataLoader[object], sampler: Sampler | None, earlier: Plan | None
) -> Checkpoints:
    """Those of an earlier plan if they still hold, with all that they have cached."""
    if earlier is not None:
        schedule = earlier.schedule
        if schedule.loader is loader and schedule.sampler is sampler:
            return earlier.checkpoints
    return Checkpoints(Schedule(loader, sampler))


def _require_same_steps(earlier: Schedule, now: Schedule) -> None:
    """A place in one order means nothing in another. The data may change, as mended."""

    def settings(schedule: Schedule) -> tuple[object, ...]:
        dataset, *others = attrs.astuple(schedule.loader, recurse=False)
        return len(dataset), others, schedule.sampler

    if earlier is not now and settings(earlier) != settings(now):
        raise ValueError(
            "a sliced or resumed run keeps its place, which other settings of the "
            "loader or another sampler would move; change those on the whole run"
        )


def _counts(
    counts: Iterable[object] | None, loader: DataLoader[object], earlier: Plan | None
) -> Floats | None:
    if counts is None:
        return None
    own = earlier.counts if earlier else None
    if own is None or own is not counts:
        own = numbers("counts", counts)
        own.flags.writeable = False
    require_one_each("counts", own, loader.dataset)
    return own
