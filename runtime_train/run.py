"""`Run`: a whole training run as an immutable sequence of steps."""

import copy
import sys
from bisect import bisect_left
from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import repeat
from typing import Any, Protocol, SupportsIndex, TypeVar, overload

import attrs
import numpy as np
from toolz import concat

from .arguments import natural, position
from .checkpoint import steps_done
from .loader import DataLoader
from .plan import Epoch, Plan
from .result import Err, Ok, Result, tag_error
from .samplers import Sampler
from .schedule import Schedule
from .shard import Idle, Shard
from .stacked import stack_steps
from .step import Step

T = TypeVar("T")
U = TypeVar("U")
B = TypeVar("B")
B_co = TypeVar("B_co", covariant=True)
T_contra = TypeVar("T_contra", contravariant=True)


class Transform(Protocol[T_contra, B_co]):
    """A per-sample transform, given a generator of its own."""

    def __call__(self, sample: T_contra, /, *, rng: np.random.Generator) -> B_co: ...


@attrs.frozen(init=False, repr=False, unsafe_hash=False)
class Run(Sequence[Step[B_co]]):
    """`epochs` epochs of a loader. With no sampler, the batches of threading `loader.epoch`.

    >>> from runtime_train import Dataset
    >>> run = Run(DataLoader(Dataset.of_list("abcde"), 2, shuffle=True), "".join, epochs=2)
    >>> [step.batch for step in run]
    ['ae', 'cb', 'd', 'db', 'ea', 'c']
    >>> [step.batch for step in run.resume(run[3].checkpoint()).unwrap()]
    ['ea', 'c']
    """

    loader: DataLoader[Any]
    collate: Callable[..., Any]
    epochs: int
    sampler: Sampler | None
    transform: Transform[Any, Any] | None
    shard: Shard | None
    idle: Idle
    _window: range = attrs.field(init=False)  # which of this rank's steps the slice holds
    _plan: Plan = attrs.field(init=False, eq=False)

    # fmt: off
    @overload
    def __init__(
        self: "Run[B]", loader: DataLoader[T], collate: Callable[[list[T]], Ok[B] | Err], *,
        epochs: SupportsIndex = ..., sampler: Sampler | None = ..., transform: None = ...,
        shard: Shard | None = ..., idle: Idle = ...,
    ) -> None: ...
    @overload
    def __init__(
        self: "Run[B]", loader: DataLoader[T], collate: Callable[[list[T]], B], *,
        epochs: SupportsIndex = ..., sampler: Sampler | None = ..., transform: None = ...,
        shard: Shard | None = ..., idle: Idle = ...,
    ) -> None: ...
    @overload
    def __init__(
        self: "Run[B]", loader: DataLoader[T], collate: Callable[[list[U]], Ok[B] | Err], *,
        epochs: SupportsIndex = ..., sampler: Sampler | None = ...,
        transform: Transform[T, U] | None, shard: Shard | None = ..., idle: Idle = ...,
    ) -> None: ...
    @overload
    def __init__(
        self: "Run[B]", loader: DataLoader[T], collate: Callable[[list[U]], B], *,
        epochs: SupportsIndex = ..., sampler: Sampler | None = ...,
        transform: Transform[T, U] | None, shard: Shard | None = ..., idle: Idle = ...,
    ) -> None: ...
    # fmt: on
    def __init__(
        self,
        loader: DataLoader[Any],
        collate: Callable[..., Any],
        *,
        epochs: SupportsIndex = 1,
        sampler: Sampler | None = None,
        transform: Transform[Any, Any] | None = None,
        shard: Shard | None = None,
        idle: Idle = "refuse",
    ) -> None:
        epochs = natural("epochs", epochs)
        plan = Plan(
            Schedule(loader, sampler), collate, transform, Shard(0, 1) if shard is None else shard, idle
        )
        if epochs * plan.schedule.steps > sys.maxsize:
            raise ValueError(f"a run can have at most {sys.maxsize} steps; lower epochs")
        self.__attrs_init__(loader, collate, epochs, sampler, transform, shard, idle)
        object.__setattr__(self, "_window", range(epochs * plan.steps))
        object.__setattr__(self, "_plan", plan)

    def __len__(self) -> int:
        return len(self._window)

    @overload
    def __getitem__(self, key: SupportsIndex) -> Step[B_co]: ...
    @overload
    def __getitem__(self, key: slice) -> "Run[B_co]": ...
    def __getitem__(self, key: SupportsIndex | slice) -> "Step[B_co] | Run[B_co]":
        if isinstance(key, slice):
            part = copy.copy(self)
            object.__setattr__(part, "_window", self._window[key])
            return part
        epoch, index = divmod(self._window[position(key, len(self), "steps")], self._plan.steps)
        return Step(self._plan.epoch(epoch), index)

    def __iter__(self) -> Iterator[Step[B_co]]:
        return concat(map(Step, repeat(epoch.streamed()), indices) for epoch, indices in self._by_epoch())

    def __reversed__(self) -> Iterator[Step[B_co]]:
        return iter(self[::-1])

    def resume(self, checkpoint: Mapping[str, Any] | None) -> "Result[Run[B_co]]":
        """The steps after the saved one, or all of them for `None`.

        An `Err` names the field of a checkpoint that is damaged, newer or from other settings.
        """
        if checkpoint is None:
            return Ok(self)
        return steps_done(self._plan.schedule, checkpoint, "resume").map(self._after)

    def stacked(self) -> Result[tuple[B_co, Any]]:
        """The batches along a new first axis, for `jax.lax.scan`, and a mask of their real rows.

        Short batches are padded as by `pad_rows`. A filler step's mask is all false.
        """
        if not self:
            return Err(tag_error("stacked", "the run has no steps; check len(run) first"))
        return stack_steps(self._plan, self._by_epoch())

    def _by_epoch(self) -> Iterator[tuple[Epoch, range]]:
        """Each epoch that the window meets, with the places in it."""
        rest, steps = self._window, self._plan.steps
        while rest:
            epoch, index = divmod(rest.start, steps)
            indices = range(index, steps if rest.step > 0 else -1, rest.step)[: len(rest)]
            yield self._plan.epoch(epoch), indices
            rest = rest[len(indices) :]

    def _after(self, done: int) -> "Run[B_co]":
        epoch, index = divmod(done, self._plan.schedule.steps)
        first = epoch * self._plan.steps + min(index, self._plan.steps)
        if self._window.step > 0:
            return self[bisect_left(self._window, first) :]
        return self[: len(self) - bisect_left(self._window[::-1], first)]

    def __repr__(self) -> str:
        shard = f", {self.shard}" if self.shard else ""
        return f"Run({len(self)} steps of {self.loader.dataset}, epochs={self.epochs}{shard})"
