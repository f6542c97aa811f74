"""`Run`: a whole training run as an immutable sequence of steps."""

import sys
from bisect import bisect_left
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from itertools import repeat
from typing import (
    TYPE_CHECKING,
    Any,
    SupportsIndex,
    TypedDict,
    TypeVar,
    Unpack,
    overload,
)

import attrs
import numpy as np
from toolz import concat

from .._arrays.frameworks import Array
from .._arrays.trees import Tree
from .._base.arguments import flag, natural, position
from .._base.display import brief
from .._base.indices import Floats, Indices, as_indices, own_indices
from .._base.stored import Reduced, reduced, stored
from .._collate.protocol import Collate
from .._order.per_sample import numbers
from .._order.shard import Idle, Shard
from .._storage.view import view_of
from ..dataset import Dataset, require_dataset
from ..loader import DataLoader
from ..result import Err, Ok, Result, tag_error
from .checkpoints import Checkpoints
from .epochs import Sampler
from .phases import Change, Phase, Phases, changed, first_phase
from .pipeline import Builder, Pipeline, Transform
from .prefetch import in_processes, on_threads, prefetched
from .stacked import stack_steps
from .step import Block, Step

T = TypeVar("T")
U = TypeVar("U")
B = TypeVar("B")
B_co = TypeVar("B_co", covariant=True)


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


@attrs.frozen(init=False, repr=False, eq=False)
class Run(RunArguments, Sequence[Step[B_co]]):
    """Epochs of a loader. With no sampler, the batches of threading `loader.epoch`.

    >>> from runtime_train import Dataset
    >>> loader = DataLoader(Dataset.of_list("abcde"), 2, shuffle=True)
    >>> run = Run(loader, "".join, epochs=2)
    >>> [step.batch for step in run]
    ['ae', 'cb', 'd', 'db', 'ea', 'c']
    >>> [step.batch for step in run.resume(run[3].checkpoint()).unwrap()]
    ['ea', 'c']
    """

    if TYPE_CHECKING:  # how the arguments decide the type of the batches

        @overload
        def __new__(
            cls,
            loader: DataLoader[T],
            collate: Callable[[list[T]], Ok[B] | Err],
            *,
            transform: None = ...,
            batch_transform: None = ...,
            **options: Unpack[Options],
        ) -> "Run[B]": ...
        @overload
        def __new__(
            cls,
            loader: DataLoader[T],
            collate: Collate[T, B],
            *,
            transform: None = ...,
            batch_transform: None = ...,
            **options: Unpack[Options],
        ) -> "Run[B]": ...
        @overload
        def __new__(
            cls,
            loader: DataLoader[T],
            collate: Callable[[list[U]], Ok[B] | Err],
            *,
            transform: Transform[T, U] | None,
            batch_transform: None = ...,
            **options: Unpack[Options],
        ) -> "Run[B]": ...
        @overload
        def __new__(
            cls,
            loader: DataLoader[T],
            collate: Collate[U, B],
            *,
            transform: Transform[T, U] | None,
            batch_transform: None = ...,
            **options: Unpack[Options],
        ) -> "Run[B]": ...
        @overload
        def __new__(
            cls,
            loader: DataLoader[T],
            collate: Collate[Tree, Tree],
            *,
            transform: Transform[T, Tree] | None = ...,
            batch_transform: Transform[Tree, B] | None,
            **options: Unpack[Options],
        ) -> "Run[B]": ...
        def __new__(cls, *arguments: object, **options: object) -> "Run[Tree]": ...

    def __len__(self) -> int:
        return len(self._shown)

    @overload
    def __getitem__(self, key: SupportsIndex) -> Step[B_co]: ...
    @overload
    def __getitem__(self, key: slice) -> "Run[B_co]": ...
    def __getitem__(self, key: SupportsIndex | slice) -> "Step[B_co] | Run[B_co]":
        shown = self._shown
        if not isinstance(key, slice):
            number = self._number_at(shown[position(key, len(shown), "steps")])
            block = self._block(self._phases.at(number), range(number, number + 1))
            return Step(block, 0, block.build)
        part, window = shown[key], Window(stop=0)
        if part:
            first, last = sorted(map(self._number_at, (part[0], part[-1])))
            keeps_the_end = key.stop is None and min(shown.step, part.step) > 0
            stop = self._window.stop if keeps_the_end else last + 1
            window = Window(first, stop, part.step, self._window.done)
        return attrs.evolve(self, _window=window)

    def __iter__(self) -> Iterator[Step[B_co]]:
        if self._window.stride == 1:
            return self._steps(self._shown_numbers)
        if self.idle != "skip":
            return self._steps(self._shown)
        numbers = map(self._number_at, self._shown)
        return concat(self._steps(range(n, n + 1)) for n in numbers)

    def __reversed__(self) -> Iterator[Step[B_co]]:
        return iter(self[::-1])

    def then(
        self,
        at: SupportsIndex,
        *,
        batch_size: SupportsIndex | None = None,
        sampler: Sampler | None = None,
        dataset: Dataset[Any] | None = None,
        counts: Iterable[object] | None = None,
        skip: SupportsIndex = 0,
        without: Iterable[SupportsIndex] | None = None,
    ) -> "Run[B_co]":
        """The run with a change from step number `at` on. Earlier steps are untouched.

        `batch_size` cuts the same stream at a new size. A `mixture` after a mixture
        goes on with each part where it was; any other `sampler` or `dataset` begins a
        new epoch. `skip` leaves out what that many steps would have held, and the
        indices in `without` are never read again.

        >>> from runtime_train import Dataset
        >>> run = Run(DataLoader(Dataset("abcdefghij"), 2), "".join)
        >>> [step.batch for step in run.then(1, batch_size=4, without=[3])]
        ['ab', 'cef', 'ghij']
        """
        change = Change(
            natural("at", at),
            None if batch_size is None else natural("batch_size", batch_size, 1),
            sampler,
            None if dataset is None else require_dataset("dataset", dataset),
            own_counts(counts),
            natural("skip", skip),
            None if without is None else _distinct(without),
        ).less_what_holds(self._phases.all[-1])
        self._require_ahead(change.at)
        if all(value is None for value in change[1:]):
            return self
        phases = changed(self._phases, change)
        epoch = phases.epoch_of(change.at)
        if change.draws_anew and self.epochs is not None and epoch >= self.epochs:
            raise ValueError(
                f"this change begins a new epoch at step {change.at}, after the last "
                f"of the run's {self.epochs}; raise epochs, or give its length in steps"
            )
        changes = *self._changes, change
        return attrs.evolve(self, _changes=changes, _checkpoints=Checkpoints(phases))

    def dataset_at(self, number: SupportsIndex) -> Dataset[Any]:
        """The dataset that the `indices` of step `number` point into."""
        return self._phases.at(natural("number", number)).loader.dataset

    def _require_ahead(self, at: int) -> None:
        latest, done = self._phases.firsts[-1], self._window.done
        if at >= self._shown_numbers.stop:
            raise ValueError(
                f"a change at step {at} is at or past the run's end, which is step "
                f"{self._shown_numbers.stop}; raise epochs or steps first"
            )
        if at < latest:
            raise ValueError(
                f"a change at step {at} is out of order, as the run has one at step "
                f"{latest} already; call then in the order of the steps"
            )
        if at < done:
            raise ValueError(
                f"a change at step {at} is in the past, as the run was resumed with "
                f"{done} steps done; call then before resume, or change a later step"
            )

    def resume(
        self, checkpoint: Mapping[str, object] | None, *, same_data: bool = True
    ) -> "Result[Run[B_co]]":
        """The steps after the saved one, or all of them for `None`.

        An `Err` says why a checkpoint does not fit: it is damaged, newer, or from other
        settings, changes or data. `same_data=False` accepts samples mended in place.
        """
        same_data = flag("same_data", same_data)
        if checkpoint is None:
            return Ok(self)
        done = self._checkpoints.steps_done(checkpoint, "resume", same_data)
        if isinstance(done, Err):
            return done
        window = attrs.evolve(self._window, done=max(done.value, self._window.done))
        return Ok(attrs.evolve(self, _window=window))

    def prefetch(
        self,
        workers: SupportsIndex,
        *,
        ahead: SupportsIndex | None = None,
        processes: bool = False,
        split: SupportsIndex = 1,
    ) -> Generator[Step[B_co], None, None]:
        """The same steps in order, with up to `ahead` batches built ahead by workers.

        An error is raised in place of its own step. Closing it ends the workers. In
        processes the global generators are seeded from `step.seed`; on threads, code
        that draws from them is refused. With `split=k`, the workers build the batches
        of `step.split(k)` in place of the step's own.
        """
        workers = natural("workers", workers, 1)
        ahead = natural("ahead", 2 * workers if ahead is None else ahead, 1)
        k = natural("split", split, 1)
        if flag("processes", processes):
            pool = in_processes(workers, k, self._builder)
        else:
            pool = on_threads(workers, k)
        return prefetched(iter(self), pool, ahead)

    def stacked(self) -> Result[tuple[B_co, Array]]:
        """The batches along a new first axis, for `jax.lax.scan`, and a mask.

        Short batches are padded as by `pad_rows`. The mask is true on the real rows.
        """
        if not self:
            problem = "the run has no steps; check len(run) first"
            return Err(tag_error("stacked", problem))
        phases = [phase for phase, _ in self._phases.split(self._shown_numbers)]
        return stack_steps(self._pipeline, phases, self)

    # A step has a number in the run, and a place among those that this rank takes.
    # They differ only under idle="skip".

    def _taken(self, numbers: range) -> int:
        """How many of these consecutive steps this rank takes."""
        if self.idle != "skip":
            return len(numbers)
        rank, stretches = self._pipeline.shard.rank, self._phases.split(numbers)
        return sum(phase.count_larger(own, rank) for phase, own in stretches)

    def _number_at(self, place: int) -> int:
        number, taken = place, self._taken(range(place + 1))
        while taken <= place:  # it is at least as far on as steps are missing
            more = range(number + 1, number + place + 2 - taken)
            number, taken = more[-1], taken + self._taken(more)
        return number

    @property
    def _shown_numbers(self) -> range:
        """The steps between the window's ends, whatever its stride."""
        window = self._window
        stop = self._total if window.stop is None else min(window.stop, self._total)
        return range(max(window.start, window.done), stop)

    @cached_property
    def _shown(self) -> range:
        """The places that the window shows."""
        window = self._window
        numbers = window.start, self._shown_numbers.stop, window.done
        start, stop, first = (self._taken(range(number)) for number in numbers)
        shown = range(start, stop)[:: window.stride]
        if window.stride > 0:
            return shown[bisect_left(shown, first) :]
        return shown[: len(shown) - bisect_left(shown[::-1], first)]

    def _steps(self, numbers: range) -> Iterator[Step[B_co]]:
        """Those of these steps that this rank takes, whatever the window shows."""
        for phase, own in self._phases.split(numbers):
            for near in phase.blocks(own):
                first, last = sorted((near[0], near[-1]))
                block = self._block(phase, range(first, last + 1))
                places: Sequence[int] = range(last + 1 - first)[:: near.step]
                if self.idle == "skip":
                    rank = self._pipeline.shard.rank
                    places = [at for at in places if block.size(at) > rank]
                yield from map(Step, repeat(block), places, repeat(block.build))

    def _block(self, phase: Phase, numbers: range) -> Block:
        epoch, bounds, indices, positions = phase.look_up(numbers)
        return Block(
            self._pipeline,
            numbers.start,
            epoch,
            bounds,
            indices,
            positions,
            view_of(phase.loader.dataset).pick(indices),
            None if phase.counts is None else phase.counts[as_indices(indices)],
            range(self._phases.start_of(epoch), phase.start_of(epoch + 1)),
            -(-phase.largest // self._pipeline.shard.world_size),
            self._checkpoints.write,
        )

    @property
    def _builder(self) -> Builder:
        datasets = [view_of(phase.loader.dataset) for phase in self._phases.all]
        return Builder(self._pipeline, self._phases.firsts, datasets)

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Run):
            return NotImplemented
        return self._shown == other._shown and self._value() == other._value()

    def _value(self) -> list[object]:
        values = *self._arguments().values(), *concat(self._changes)
        return [x.tobytes() if isinstance(x, np.ndarray) else x for x in values]

    def __reduce__(self) -> Reduced:
        changes = [change._asdict() for change in self._changes]
        return reduced(
            "run", **self._arguments(), _window=self._window, changes=changes
        )

    def __repr__(self) -> str:
        facts = [f"{len(self)} steps of {self.loader.dataset}"]
        if self.epochs is not None:
            facts.append(f"epochs={self.epochs}")
        if self._changes:
            facts.append(f"changed at {brief(self._phases.firsts[1:])}")
        if self.shard is not None:
            facts.append(repr(self.shard))
        return f"Run({', '.join(facts)})"


@stored("run")
def _restored(changes: Iterable[dict[str, Any]] = (), **arguments: Any) -> Run[Tree]:
    arguments["_changes"] = tuple(Change(**change) for change in changes)
    run: Run[Tree] = Run(**arguments)
    return run


def _distinct(indices: Iterable[SupportsIndex]) -> Indices:
    ascending = np.sort(own_indices("without", indices))
    return np.delete(ascending, np.flatnonzero(ascending[1:] == ascending[:-1]))
