"""What the three loaders share: a seed, a position, and the passes that move it."""

import copy
import weakref
from collections.abc import Callable, Iterator, Mapping
from typing import Any, Generic, Protocol, Self, TypeVar

import torch

from .._arrays.trees import Tree
from .._checkpoint.sealed import Checkpoint
from .._order.seeds import derive_seed
from .._seeding.held_generators import HeldGenerators, Twins
from . import ranks
from .building import BatchMaker, Job
from .loops import Loop, is_in_body, loops_asking
from .position import Place, Position, Start
from .seeding import draw_seed
from .trainers.callers import refuse_old_lightning
from .workers import BatchQueue, WorkerOptions, own_generator

ENGINE = "_runtime_train_engine"  # the one attribute of a loader that holds its state
_INNER = -1  # the turn of a pass that never moves the position
_engines: "weakref.WeakSet[Engine[Any]]" = weakref.WeakSet()


class PassHook(Protocol):
    """What a trainer does during one pass."""

    def deliver(self, job: Job, batch: Tree) -> Tree:
        """The batch as the loop gets it."""

    def close(self) -> None:
        """The pass is over."""


class Backend(Protocol):
    """What differs between the loaders. A seed of `None` means not to replay."""

    @property
    def order_varies(self) -> bool: ...

    @property
    def generator(self) -> Any:
        """What a seed is drawn from, or `None` for PyTorch's global generator."""

    @property
    def options(self) -> WorkerOptions: ...

    @property
    def users_code(self) -> tuple[object, ...]:
        """The data and the functions that a batch is made from."""

    def epochs_in_all(self, seed: int | None) -> int: ...

    def shared_kind(self) -> str | None:
        """What pairs it with its peers, if ranks share it."""

    def facts(self) -> dict[str, object]:
        """What its peers must have too."""

    def length(self, seed: int | None, start: Place) -> int:
        """How many jobs there are from `start`."""

    def epoch(
        self, seed: int | None, start: Place, inner_seed: int | None, twins: Twins
    ) -> tuple[BatchMaker, Iterator[Job]]:
        """The rest of an epoch. An inner pass must disturb no other."""

    def hook(self, is_inner: bool) -> PassHook | None: ...

    def write(self, seed: int | None, place: Place) -> Checkpoint: ...

    def read(
        self, state: Mapping[str, Any], seed: int | None, same_data: bool
    ) -> tuple[int, Place]:
        """A state's seed and place, or a `ResultError`. `seed` is the loader's own."""


B = TypeVar("B", bound=Backend)


class Engine(Generic[B]):
    """A loader's only mutable state. Trainers move it through these methods."""

    def __init__(
        self,
        loader: Any,
        backend: B,
        seed: int | None = None,
        *,
        seed_is_given: bool = False,
        replays: bool = False,
        has_drawn: bool = False,
        position: Position = Position(),  # noqa: B008 (it is immutable)
        twins: Twins | None = None,
        is_copy: bool = False,
    ) -> None:
        vars(loader)[ENGINE] = self
        self.loader, self.backend = weakref.ref(loader), backend
        self.seed_is_given = seed_is_given
        self.replays = replays or seed is not None or backend.order_varies
        self.has_drawn = has_drawn  # whether its code has, while it did not replay
        self.position = position
        # Taken now, as other code may draw from one of a pair in only one of two jobs.
        self.twins = (
            HeldGenerators(backend.users_code).twins if twins is None else twins
        )
        self.driver: Callable[[Pass], Place | None] | None = None
        self.passes: weakref.WeakSet[Pass] = weakref.WeakSet()
        self.last: tuple[Job, Start] | None = None
        self.last_outer: tuple[Job, Start] | None = None
        self.resting: BatchQueue | None = None  # persistent workers
        self.seed_so_far, self._seed_is_final = seed, seed_is_given
        self._epoch_loops = 0
        self._is_compared = False
        _engines.add(self)
        if not is_copy and backend.order_varies:
            ranks.enrol(self)

    def copied(self) -> dict[str, Any]:
        """The arguments that make a copy's engine. They are a stored format."""
        return {
            "seed": self.seed_so_far if ranks.name_of(self) is None else self.seed,
            "seed_is_given": self.seed_is_given,
            "replays": self.replays,
            "has_drawn": self.has_drawn,
            "position": copy.copy(self.position),
            "twins": self.twins,
            "is_copy": ranks.size() > 1,  # which one rank may make alone
        }

    # The seed

    @property
    def seed(self) -> int | None:
        """Drawn when it is first needed. Ranks that share the loader take rank 0's."""
        if not self.replays:
            return None
        if not self._seed_is_final and ranks.size() > 1:
            if name := ranks.name_of(self):
                self.take_seed(ranks.published(name))
            elif not self.backend.order_varies and self.backend.shared_kind():
                self.take_seed(0)  # on which ranks agree with nothing asked
        return self._drawn()

    def replay(self, generator: torch.Generator | None = None) -> None:
        """Replay from now on. `generator` stands in for the global one."""
        if generator is not None:
            self._drawn(generator)
        self.replays = True

    def take_seed(self, seed: int) -> None:
        """Replay from this seed, unless the loader was given one."""
        if not self.seed_is_given:
            self.seed_so_far, self._seed_is_final = seed, True
        self.replay()

    def offer_seed(self) -> None:
        if not self.seed_is_given and (name := ranks.name_of(self)):
            seed = self._drawn()  # on every rank, so that their generators stay alike
            if ranks.rank() == 0:
                ranks.publish(name, seed)

    def _drawn(self, default: torch.Generator | None = None) -> int:
        if self.seed_so_far is None:
            self.seed_so_far = draw_seed(self.backend.generator or default)
        return self.seed_so_far

    def comparisons(self, start: Start) -> list[Iterator[None]]:
        """What to check against the other ranks during a pass that begins so."""
        name = ranks.name_of(self)
        if name is None:
            return []
        checks = []
        if not self._is_compared:
            self._is_compared = True
            given = {"given seed": self.seed_so_far if self.seed_is_given else None}
            checks.append(ranks.compare_loaders(name, given | self.backend.facts()))
        epoch, step, _ = start.place
        if epoch not in (start.suggested, self.position.last_number):
            facts = {"epoch": epoch, "first batch": step, "seed": self.seed_so_far}
            checks.append(ranks.compare_starts(name, facts))
        return checks

    # The position

    @property
    def is_driven(self) -> bool:
        """Whether `epochs` or a trainer says where passes begin."""
        return self.driver is not None or self._epoch_loops > 0

    @property
    def owners(self) -> list[object]:
        """The trainers that hold a pass."""
        return [each.owner for each in self.passes if each.owner is not None]

    @property
    def reached(self) -> Place:
        """The first batch that the pass under way has not handed out."""
        return self.position.reached

    @property
    def following(self) -> Place:
        """Where the next pass begins, unless an epoch is suggested."""
        return self.position.following

    @property
    def upcoming(self) -> Place:
        """Where the next pass begins."""
        return self.position.upcoming

    @property
    def is_waiting(self) -> bool:
        """Whether a state was loaded that no pass has used yet."""
        return self.position.is_loaded

    @property
    def is_spent(self) -> bool:
        """Whether it has an end, and has handed out its last batch."""
        return bool(self.reached.epoch >= self.backend.epochs_in_all(self.seed_so_far))

    def jump(self, place: Place) -> None:
        """Go to `place` now."""
        self.position = self.position.jump(place)

    def wait_at(self, place: Place, numbered_epochs: int = 0) -> None:
        """Begin the next pass at `place`, whatever epoch is chosen meanwhile."""
        self.position = self.position.load(place, numbered_epochs)
        self.last = self.last_outer = None

    def drive(self, driver: "Callable[[Pass], Place | None] | None") -> None:
        """Replay, and ask `driver` where each pass begins: `None` for an inner one."""
        self.replay()
        self.driver = driver

    def choose(self, epoch: int) -> None:
        """The loader's `set_epoch`."""
        if not self.is_driven:
            self.position = self.position.choose(epoch)

    def suggest(self, epoch: int) -> None:
        """Its sampler's `set_epoch`."""
        if not self.is_driven and not self.owners:
            self.position = self.position.suggest(epoch)

    def epochs(self, count: int, loader: object) -> Iterator[tuple[int, "Pass"]]:
        """What is left of the first `count` epochs. It keeps `loader` alive."""
        self.replay()
        count = min(count, self.backend.epochs_in_all(self.seed_so_far))
        start = self.position.settled
        self._epoch_loops += 1
        try:
            while start.epoch < count:
                self.jump(start)
                turn = self.position.turn
                yield start.epoch, Pass(self, start)
                position, following = self.position, self.position.following
                if position.turn == turn and position.inner_passes:
                    raise RuntimeError(
                        "the loop over loader.epochs(n) read the loader but not its "
                        "batches, so no state would resume it; write "
                        "`for epoch, batches in loader.epochs(n): for batch in batches`"
                    )
                goes_on = position.is_loaded or following.epoch == start.epoch + 1
                start = following if goes_on else Place(start.epoch + 1)
        finally:
            self._epoch_loops -= 1

    # States

    def state(self, by_trainer: bool) -> Checkpoint:
        """The state now. A trainer may save an evaluation loader beside another."""
        is_beside = by_trainer and any(each.replays for each in _engines)
        if is_beside and not self.replays and not self.is_in_loop():
            return self.state_at(self.position.saved)
        if self.has_drawn and not self.replays:
            raise RuntimeError(
                "this loader's order is fixed, so it leaves random numbers to PyTorch, "
                "and its code has drawn some that no state could give again; to make "
                "it replay, pass seed= or loop with loader.epochs(n)"
            )
        if any(each.would_be_lost for each in self.passes):
            raise RuntimeError(
                "two passes over this loader are under way, and a state resumes only "
                "one; delete the iterator that is not needed, or read it from a second "
                "loader, and train with loader.epochs(n)"
            )
        return self.state_at(self.position.saved)

    def state_at(self, place: Place) -> Checkpoint:
        """The state that resumes at `place`."""
        state = self.backend.write(self.seed, place)
        numbered = self.position.numbered_epochs
        if not place.step and 0 < numbered < place.epoch:  # the others were extra
            state["numbered_epochs"] = numbered
        return state if self.replays else state | {"replays": False}

    def load(self, state: Mapping[str, Any], same_data: bool = True) -> None:
        """Go on from a state. Raises `ResultError` if it does not fit."""
        seed, place = self.backend.read(state, self.seed_so_far, same_data)
        if state.get("replays", True):
            self.take_seed(seed)
        self.has_drawn = False
        self.wait_at(place, int(state.get("numbered_epochs", 0)))

    def is_in_loop(self) -> bool:
        """Whether the caller is in the body of a `for` that moves the position."""
        return any(each.is_outer and is_in_body(each.loops) for each in self.passes)


def is_ours(loader: object) -> bool:
    """Whether this is one of the three loaders."""
    return ENGINE in getattr(loader, "__dict__", ())


def engine_of(loader: object) -> Engine[Any]:
    """The engine of one of them."""
    engine: Engine[Any] = vars(loader)[ENGINE]
    return engine


class Pass:
    """The batches of one epoch. After a batch raises, it goes on with the next.

    It has no `close`, which a `yield from` would call when its generator ends.
    """

    def __init__(
        self,
        engine: Engine[Any],
        place: Place | None = None,
        owner: object = None,
        is_inner: bool = False,
    ) -> None:
        self.engine, self.owner = engine, owner
        self.loader = engine.loader()
        self.loops: list[Loop] = []
        self.reached = self.before = Place(0)  # `before` is one batch earlier
        self._place, self._must_be_inner = place, is_inner
        self._start: Start | None = None
        self._made_after = engine.last_outer
        self._queue: BatchQueue | None = None
        self._hook: PassHook | None = None
        self._comparisons: list[Iterator[None]] = []
        self._has_new_caller = True
        self._may_be_peek = self._is_under_way = False
        engine.passes.add(self)

    def __iter__(self) -> Self:
        self._has_new_caller = True
        return self

    def __next__(self) -> Tree:
        if self._has_new_caller:
            self.loops = loops_asking()
            if self._start is None:
                self._begin()
            self._has_new_caller = False
        queue, start, engine = self._queue, self._start, self.engine
        if queue is None or start is None:
            raise StopIteration
        try:
            job, batch = queue.get()
        except StopIteration:
            self._finish(start)
            raise
        except BaseException:
            if self.is_outer and not self._may_be_peek:  # it wanted a second batch
                engine.position = engine.position.count_peek()
            raise
        # Move first: a trainer saves during the step, and may never ask again.
        _, step, is_last, order = job
        epoch, position = start.place.epoch, engine.position
        reached = (
            Place(epoch + 1, 0, order) if is_last else Place(epoch, step + 1, order)
        )
        self.before, self.reached = self.reached, reached
        engine.last = job, start
        engine.has_drawn |= queue.maker.seeder.has_drawn
        if start.turn != position.turn:
            self._is_under_way = self._is_beside_another
        elif self._may_be_peek:
            self._may_be_peek = False
            engine.position = position.first_batch(start, reached)
            engine.last_outer = engine.last
        else:
            self._is_under_way = True
            engine.position = position.later_batch(start, reached)
            engine.last_outer = engine.last
        for comparison in self._comparisons:
            next(comparison, None)
        return batch if self._hook is None else self._hook.deliver(job, batch)

    def __len__(self) -> int:
        """How many batches it has in all."""
        place = self._place or Place(self.engine.upcoming.epoch)
        return int(self.engine.backend.length(self.engine.seed_so_far, place))

    def __del__(self) -> None:
        self._end()

    def __reduce__(self) -> tuple[object, ...]:
        raise NotImplementedError(
            "a pass cannot be pickled; save the loader, or its state_dict()"
        )

    @property
    def is_outer(self) -> bool:
        """Whether it has begun, and moves the position."""
        return self._start is not None and self._start.turn == self.engine.position.turn

    @property
    def would_be_lost(self) -> bool:
        """Whether it is being read beside the pass that a state saved now resumes."""
        if self._start is not None and self._start.turn == _INNER:
            is_going_on = self._is_under_way or is_in_body(self.loops)
        else:
            is_bare = self.is_outer and self._is_under_way and self._place is None
            is_going_on = is_bare and self.reached is not self.engine.position.saved
        return is_going_on and self.reached.step > 0

    def start_early(self) -> None:
        """Do what PyTorch's loader does as soon as `iter` is called."""
        engine = self.engine
        if not engine.replays:
            self._open(engine.upcoming, None)
        elif engine.backend.options.num_workers:
            _ = engine.seed

    def _begin(self) -> None:
        refuse_old_lightning()
        engine, inner_seed = self.engine, None
        seed = engine.seed
        self._place = self._place or (engine.driver(self) if engine.driver else None)
        if self._place is not None or self.owner is not None:
            place = self._place = self._place or engine.upcoming
            engine.jump(place)
            start = Start(place, engine.position.turn, is_numbered=True)
            engine.position = engine.position.use_epoch(start, place)
        elif self._is_inner():
            position = engine.position
            start = Start(Place(position.epoch), _INNER)
            where = *position.saved[:2], position.epoch, position.inner_passes
            inner_seed = None if seed is None else derive_seed("inner", seed, *where)
            engine.position = position.begin_inner()
        else:
            if self._is_beside_another:  # as in zip(loader, loader)
                engine.position = engine.position.count_peek()
                for each in engine.passes:
                    each._is_under_way |= each.reached is engine.reached
            start, self._may_be_peek = engine.position.start, True
        is_open = self._queue is not None and self.reached.step == start.place.step
        if engine.replays or not is_open:
            self._open(start.place, inner_seed)
        if start.turn != _INNER:
            self._comparisons = engine.comparisons(start)
        self._hook = engine.backend.hook(is_inner=start.turn == _INNER)
        self._start, self.reached = start, start.place

    @property
    def _is_beside_another(self) -> bool:
        """Whether another pass has moved the position since this one was made."""
        return self.engine.last_outer is not self._made_after

    def _is_inner(self) -> bool:
        engine = self.engine
        is_driven = self._must_be_inner or engine.is_driven or engine.owners
        if is_driven or engine.is_in_loop():
            return True
        others = (each for each in engine.passes if each.is_outer and each.loops)
        shares_a_loop = any(each.loops[-1] in self.loops for each in others)
        return shares_a_loop and self._is_beside_another

    def _open(self, place: Place, inner_seed: int | None) -> None:
        engine = self.engine
        backend, seed = engine.backend, engine.seed
        maker, jobs = backend.epoch(seed, place, inner_seed, engine.twins)
        queue = engine.resting
        if queue is not None and queue.serves(maker, backend.options):
            engine.resting = None
        else:
            queue = BatchQueue(maker, backend.options)
        generator = getattr(self.loader, "generator", None)
        if seed is not None:
            numbers = seed, place.epoch, ranks.rank()
            generator = own_generator(derive_seed("workers", *numbers))
        queue.start(jobs, generator)
        self._queue, self.reached = queue, place

    def _finish(self, start: Start) -> None:
        engine, reached = self.engine, self.reached
        end = Place(start.place.epoch + 1, 0, reached.order)
        if self.is_outer:
            if self._may_be_peek:  # it had no batch
                engine.position = engine.position.use_epoch(start, end)
            elif reached.epoch < end.epoch or not self._is_under_way:
                engine.position = engine.position.later_batch(start, end)
        self.reached = end
        self._end()
        for comparison in self._comparisons:
            next(comparison, None)

    def _end(self) -> None:
        engine, start, queue, hook = self.engine, self._start, self._queue, self._hook
        self._queue = self._hook = self.owner = None
        if start is not None and not self.loops:  # a `for` that breaks used its batch
            engine.position = engine.position.drop_peek(start)
        if engine.last and engine.last[1] is start and start.turn == _INNER:
            engine.last = engine.last_outer or engine.last
        self.loops = []
        if hook is not None:
            hook.close()
        if queue is not None and queue.options.persistent_workers:
            engine.resting = queue
