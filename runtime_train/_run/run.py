"""`Run`: a whole training run as an immutable sequence of steps."""

from collections.abc import Callable, Generator, Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from itertools import repeat
from typing import TYPE_CHECKING, SupportsIndex, TypeVar, Unpack, overload

import attrs
from toolz import concat

from .._arrays.equality import equal
from .._arrays.numpy_arrays import Array
from .._arrays.trees import Tree
from .._base.arguments import flag, natural, position
from .._base.indices import Order, as_ints, compose
from .._base.stored import Reduced, reduced, stored
from .._collate.protocol import Collate
from .._collate.stack import Arrays, Stack
from ..loader import DataLoader
from ..result import Err, Ok, Result, tag_error
from .fields import Options, RunFields
from .prefetch import on_threads, prefetched
from .processes import in_processes
from .recipe import Transform
from .stacked import stack_steps
from .step import Step

T = TypeVar("T")
U = TypeVar("U")
B = TypeVar("B")
B_co = TypeVar("B_co", covariant=True)


@stored("run")
@attrs.frozen(init=False, repr=False, eq=False)
class Run(RunFields, Sequence[Step[B_co]]):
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
            loader: DataLoader[Arrays],
            collate: Stack,
            *,
            transform: None = ...,
            batch_transform: Transform[Arrays, Arrays] | None = ...,
            **options: Unpack[Options],
        ) -> "Run[Arrays]": ...
        @overload
        def __new__(
            cls,
            loader: DataLoader[T],
            collate: Stack,
            *,
            transform: Transform[T, Arrays],
            batch_transform: Transform[Arrays, Arrays] | None = ...,
            **options: Unpack[Options],
        ) -> "Run[Arrays]": ...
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
        if isinstance(key, slice):
            return attrs.evolve(
                self, _window=self._window.sliced(self._plan, shown, key)
            )
        plan = self._plan
        epoch, at = divmod(shown[position(key, len(shown), "steps")], plan.steps)
        return Step(plan.stage(epoch), int(plan.taken(epoch)[at]))

    def __iter__(self) -> Iterator[Step[B_co]]:
        return concat(
            map(Step, repeat(self._plan.streamed_stage(epoch)), _each(places))
            for epoch, places in self._by_epoch()
        )

    def __reversed__(self) -> Iterator[Step[B_co]]:
        return iter(self[::-1])

    def resume(
        self, checkpoint: Mapping[str, object] | None, *, same_data: bool = True
    ) -> "Result[Run[B_co]]":
        """The steps after the saved one, or all of them for `None`.

        An `Err` says why a checkpoint does not fit: it is damaged, newer, or from
        other settings or data. `same_data=False` accepts other data of the same size.
        """
        same_data = flag("same_data", same_data)
        if checkpoint is None:
            return Ok(self)
        done = self._plan.checkpoints.steps_done(checkpoint, "resume", same_data)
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
            pool = in_processes(workers, k, self._plan.global_batch)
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
        return stack_steps(self._plan, self._by_epoch())

    @cached_property
    def _shown(self) -> range:
        """Which of the steps that this rank takes are in the window."""
        return self._window.of(self._plan, self._total)

    def _by_epoch(self) -> Iterator[tuple[int, Order]]:
        """Each epoch that the window meets, with the places in it."""
        rest = self._shown
        steps = self._plan.steps
        while rest:
            epoch, at = divmod(rest.start, steps)
            end = steps if rest.step > 0 else -1
            picks = range(at, end, rest.step)[: len(rest)]
            yield epoch, compose(self._plan.taken(epoch), picks)
            rest = rest[len(picks) :]

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Run):
            return NotImplemented
        ours, theirs = self._arguments(), other._arguments()
        same_counts = equal(ours.pop("counts"), theirs.pop("counts"))
        return self._shown == other._shown and same_counts and ours == theirs

    def __reduce__(self) -> Reduced:
        return reduced("run", **self._arguments(), _window=self._window)

    def __repr__(self) -> str:
        facts = [f"{len(self)} steps of {self.loader.dataset}"]
        if self.epochs is not None:
            facts.append(f"epochs={self.epochs}")
        if self.shard is not None:
            facts.append(repr(self.shard))
        return f"Run({', '.join(facts)})"


def _each(places: Order) -> Iterable[int]:
    """`places` as Python ints, with no list made of a range that may be vast."""
    return places if isinstance(places, range) else as_ints(places)
