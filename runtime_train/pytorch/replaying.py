"""What the loaders share: passes over epochs, from a position that can be saved."""

import copy
import sys
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sized
from typing import Any, Generic, Protocol, Self, SupportsIndex

import attrs

from .._arrays.trees import Tree
from .._base.arguments import flag, natural
from .._checkpoint.sealed import Checkpoint
from .._order.seeds import derive_seed
from .._run.run import Run
from . import callers, group
from .building import Blueprint, Job, Task
from .position import Place, Position, Visit
from .workers import Server, WorkerOptions


def endless(run: Run[Tree]) -> Run[Tree]:
    """`run` for as many epochs as can be counted."""
    return attrs.evolve(run, epochs=sys.maxsize // run._phases.start_of(1))


def tell_epoch(dataset: object, epoch: int) -> None:
    """Call a dataset's `set_epoch`, as a loader that Accelerate prepared does."""
    if hasattr(dataset, "set_epoch"):
        dataset.set_epoch(epoch)


class Courier(Protocol):
    """A trainer's hand in one pass."""

    def deliver(self, job: Job[Any], batch: Tree) -> Tree:
        """The batch as the loop gets it."""

    def close(self) -> None:
        """The pass is over."""


class Replaying(ABC, Generic[Task]):
    """A loader whose every batch is fixed by its seed and its place."""

    _began_epoch = False  # whether the batches that `epochs` last gave were read
    _seed_is_lost = False  # whether a restart would draw another seed, and order

    def _set_up(self) -> None:
        self._position = Position()
        self._member = group.Member(self)
        self._resting: Server[Task] | None = None  # persistent workers between passes
        self._last: Job[Task] | None = None
        self._member.announce()

    def epochs(self, count: SupportsIndex) -> Iterator[tuple[int, "Pass[Task]"]]:
        """What is left of the first `count` epochs: each number with its batches.

        Meanwhile, any other pass gives a whole epoch and moves nothing.
        """
        return self._epochs(natural("count", count))

    def set_epoch(self, epoch: SupportsIndex) -> None:
        """Choose the next pass's epoch, unless a loaded state is waiting to be used."""
        self._prepare()
        self._position.choose(natural("epoch", epoch))

    def state_dict(self) -> Checkpoint:
        """A small dict of plain values that resumes after the batches handed out."""
        self._prepare()
        return self._state_at(self._position.saved)

    def load_state_dict(
        self, state_dict: Mapping[str, Any], *, same_data: bool = True
    ) -> None:
        """Go on from a state. Raises `ResultError` if it does not fit.

        `same_data=False` accepts other data of the same size.
        """
        self._prepare()
        place = self._restore(state_dict, flag("same_data", same_data))
        self._position.load(place)
        self._last = None

    def __iter__(self) -> "Pass[Task]":
        engine = callers.calling_object(
            "ignite", "_setup_dataloader_iter", "_from_iteration"
        )
        if engine is None:
            return Pass(self)
        from .ignite import pass_for

        return pass_for(engine, self)

    def __getstate__(self) -> dict[str, object]:
        self._prepare()
        position = copy.copy(self._position)
        own = {
            "_position": position,
            "_member": self._member.joined,
            "_resting": None,
            "_last": None,
        }
        return vars(self) | own

    def __setstate__(self, state: dict[str, object]) -> None:
        vars(self).update(state)
        self._member = group.Member(self, joined=bool(state["_member"]))

    def _epochs(self, count: int) -> Iterator[tuple[int, "Pass[Task]"]]:
        self._prepare()
        position = self._position
        start = position.settled
        position.holders += 1
        try:
            while start.epoch < count:
                before, last = position.following, self._last
                self._began_epoch = False
                yield start.epoch, Pass(self, start)
                read_aside = self._last is not last and self._last is not None
                if read_aside and not self._began_epoch:
                    raise RuntimeError(
                        "the loop over loader.epochs(n) read the loader but not its "
                        "batches, so every epoch would be the same; write "
                        "`for epoch, batches in loader.epochs(n): for batch in batches`"
                    )
                start = Place(start.epoch + 1)
                if position.is_loaded and position.following is not before:
                    start = position.following  # the loop has rolled back
        finally:
            position.holders -= 1

    def _prepare(self) -> None:
        """Catch up with the world outside, before the loader is used."""
        self._member.join()

    def _courier(self) -> Courier | None:
        return None

    @abstractmethod
    def __len__(self) -> int: ...

    @property
    @abstractmethod
    def last_step(self) -> Any:
        """What the batch last handed out was."""

    @property
    @abstractmethod
    def _seed(self) -> int: ...

    @abstractmethod
    def _reseed(self, seed: int) -> None:
        """Take this seed in place of one that was drawn. A given seed stays."""

    @abstractmethod
    def _terms(self) -> group.Terms | None:
        """What the ranks must agree on, if they share this loader."""

    @abstractmethod
    def _blueprint(self) -> Blueprint[Task]: ...

    @abstractmethod
    def _worker_options(self) -> WorkerOptions: ...

    @abstractmethod
    def _jobs(self, start: Place, aside: bool) -> Iterator[Job[Task]]:
        """The rest of an epoch. A pass `aside` must disturb no other."""

    @abstractmethod
    def _state_at(self, place: Place) -> Checkpoint: ...

    @abstractmethod
    def _restore(self, state: Mapping[str, Any], same_data: bool) -> Place:
        """Check a state, take its seed, and give its place."""


class Pass(Generic[Task]):
    """The batches of one epoch. Nothing is read or moved until the first is asked for.

    After a batch raises, it goes on with the next.
    """

    def __init__(self, loader: Replaying[Task], start: Place | None = None) -> None:
        self._loader = loader
        self._start = start
        self._server: Server[Task] | None = None
        self._courier: Courier | None = None
        self._begun = self._compared = self._looping = False
        self.visit: Visit = loader._position.visit()

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> Tree:
        if not self._begun:
            self._looping = callers.is_in_for_statement(sys._getframe(1))
            self._begin()
        if self._server is None:
            raise StopIteration
        loader = self._loader
        try:
            job, batch = self._server.serve()
        except StopIteration:
            loader._position.finish(self.visit)
            self._compare()
            self.close()
            raise
        except BaseException:
            loader._position.fail(self.visit)
            raise
        # Move first: a trainer saves during the step, and may never ask again.
        loader._position.hand_out(self.visit, job.reached)
        loader._last = job
        if not self._compared:
            self._compare()
        if self._courier is None:
            return batch
        return self._courier.deliver(job, batch)

    def __len__(self) -> int:
        """How many batches it has in all."""
        loader: Sized = self._loader
        if self._start is None:
            return len(loader)
        return max(len(loader) - self._start.step, 0)

    def close(self) -> None:
        """End the pass, and its workers unless they are persistent."""
        server, courier = self._server, self._courier
        self._server = self._courier = None
        self._begun = True
        # A `for` that breaks has used its one batch. A lone `next` was only a look.
        self.visit.given_up = not self._looping
        if courier is not None:
            courier.close()
        if server is not None and server.options.persistent_workers:
            self._loader._resting = server

    def __del__(self) -> None:
        self.close()

    def __reduce__(self) -> tuple[object, ...]:
        raise NotImplementedError(
            "a pass cannot be pickled; save the loader, or its state_dict()"
        )

    def _begin(self) -> None:
        loader, visit = self._loader, self.visit
        loader._prepare()
        position = loader._position
        if self._start is None:
            position.begin(visit)
        else:
            position.begin_at(visit, self._start)
            loader._began_epoch = True
        blueprint, options = loader._blueprint(), loader._worker_options()
        server, loader._resting = loader._resting, None
        if server is None or server.version != blueprint.version:
            server = Server(blueprint, options)
        jobs = loader._jobs(visit.start, position.is_aside(visit))
        seed = derive_seed("workers", loader._seed, visit.start.epoch, group.rank())
        server.start(jobs, seed)
        self._server, self._courier, self._begun = server, loader._courier(), True

    def _compare(self) -> None:
        if self.visit.counted and not self._compared:
            self._compared = True
            self._loader._member.compare_start(self.visit.start)
