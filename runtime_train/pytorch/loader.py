"""`TorchLoader`: a position in an endless `Run`, moved as trainers expect."""

import sys
from collections.abc import Callable, Iterable, Iterator, Mapping
from itertools import takewhile
from multiprocessing.context import BaseContext
from typing import Any, SupportsIndex

import attrs

from .._arrays.trees import Tree
from .._base.arguments import flag, natural
from .._checkpoint.sealed import Checkpoint
from .._collate.stack import stack
from .._order.shard import Idle, Shard
from .._run.pipeline import Transform
from .._run.run import Run
from .._run.step import Step
from ..loader import DataLoader
from ..result import Err
from . import callers, group
from .building import Builder, Job
from .position import Place
from .replaying import Courier, Pass, Replaying, endless
from .run_batches import RunBlueprint, RunTask, ServedStep, Staged
from .sampling import AnySampler, as_sampler
from .workers import WorkerOptions


class TorchLoader(Replaying[RunTask]):
    """Iterates one epoch of a `Run` at a time, with numeric arrays as tensors.

    With no `shard`, it shards by the data-parallel group.

    >>> from runtime_train import Dataset
    >>> loader = TorchLoader(DataLoader(Dataset.of_list(range(5)), 2, shuffle=True))
    >>> list(loader), loader.last_step.number
    ([tensor([0, 4]), tensor([2, 1]), tensor([3])], 2)
    """

    _seed_is_drawn = False
    _steps: int | None = None  # after which it gives no more batches

    def __init__(
        self,
        loader: DataLoader[Any],
        collate: Callable[[list[Any]], Tree] = stack,
        *,
        steps: SupportsIndex | None = None,
        sampler: AnySampler | None = None,
        transform: Transform[Tree, Tree] | None = None,
        batch_transform: Transform[Tree, Tree] | None = None,
        counts: Iterable[object] | None = None,
        shard: Shard | None = None,
        idle: Idle = "refuse",
        num_workers: SupportsIndex = 0,
        pin_memory: bool = False,
        persistent_workers: bool = False,
        timeout: float = 0,
        prefetch_factor: int | None = None,
        multiprocessing_context: BaseContext | str | None = None,
    ) -> None:
        self._options = WorkerOptions(
            num_workers=natural("num_workers", num_workers),
            pin_memory=flag("pin_memory", pin_memory),
            persistent_workers=flag("persistent_workers", persistent_workers),
            timeout=timeout,
            prefetch_factor=prefetch_factor,
            multiprocessing_context=multiprocessing_context,
        )
        run: Run[Tree] = Run(
            loader,
            collate,
            sampler=as_sampler(sampler),
            transform=transform,
            batch_transform=batch_transform,
            counts=counts,
            shard=shard,
            idle=idle,
        )
        self._given = endless(run)
        if steps is not None:
            self._steps = natural("steps", steps)
        self._builder: Builder[RunTask] | None = None
        self._ranks_run: tuple[Shard, Run[Tree]] | None = None
        self._set_up()

    @property
    def run(self) -> Run[Any]:
        """This rank's endless `Run`, to ask what a step holds."""
        self._prepare()
        return self._run

    def epochs(self, count: SupportsIndex) -> Iterator[tuple[int, Pass[RunTask]]]:
        """What is left of the first `count` epochs, and of `steps` if it was given."""
        count = natural("count", count)
        if self._steps is not None:
            count = min(count, -(-self._steps // self.run._phases.start_of(1)))
        return super().epochs(count)

    @property
    def last_step(self) -> Step[Any] | Any:
        """The `Step` last handed out, or `None`, for which a loop need not check."""
        if self._last is None:
            return None
        assert isinstance(self._last.task, Staged)
        if self._builder is None:
            self._builder = Builder(self._blueprint())
        return ServedStep(self._last.task.step, self._builder)

    @property
    def dataset(self) -> Any:
        """The loader's dataset."""
        return self._given.loader.dataset

    @property
    def batch_size(self) -> int:
        """The total across ranks."""
        return self._sized(self._given).loader.batch_size

    @property
    def num_workers(self) -> int:
        """How many workers this rank starts."""
        return self._worker_options().num_workers

    @property
    def pin_memory(self) -> bool:
        """Whether batches come in page-locked memory, where there is an accelerator."""
        return self._options.pin_memory

    @property
    def sampler(self) -> "_EpochSetter":
        """For trainers that call `loader.sampler.set_epoch`."""
        return _EpochSetter(self._position.suggest)

    @property
    def batch_sampler(self) -> None:
        """`None`. Trainers read it."""
        callers.refuse_rebuilding()

    def __len__(self) -> int:
        return self.run._taken(self.run._phases.epoch_steps(0))

    def __repr__(self) -> str:
        sizes = f"batch_size={self.batch_size}, num_workers={self.num_workers}"
        return f"TorchLoader({self._given.loader.dataset}, {sizes})"

    def __getstate__(self) -> dict[str, object]:
        return super().__getstate__() | {"_builder": None, "_ranks_run": None}

    @property
    def _shard(self) -> Shard:
        return self._given.shard or group.data_parallel()

    @property
    def _run(self) -> Run[Tree]:
        shard = self._shard
        if self._ranks_run is None or self._ranks_run[0] != shard:
            self._ranks_run = shard, self._sharded(shard)
            self._builder = None
        return self._ranks_run[1]

    def _sharded(self, shard: Shard) -> Run[Tree]:
        run = self._sized(self._given)
        if shard.world_size == 1:
            return run
        return attrs.evolve(run, shard=shard)

    def _sized(self, run: Run[Tree]) -> Run[Tree]:
        """`run` at the batch size that the ranks take."""
        return run

    @property
    def _seed(self) -> int:
        return self._given.loader.seed

    def _with_seed(self, seed: object) -> Run[Tree]:
        if not self._seed_is_drawn or seed == self._seed:
            return self._given
        return with_loader(self._given, seed=seed)

    def _reseed(self, seed: int) -> None:
        self._adopt(self._with_seed(seed))

    def _adopt(self, run: Run[Tree]) -> None:
        if run is not self._given:
            self._given, self._ranks_run = run, None

    @property
    def _order_varies(self) -> bool:
        return self._given.loader.shuffle or self._given.sampler is not None

    def _terms(self) -> group.Terms | None:
        if self._given.shard is not None:
            return None

        def difference(theirs: group.Facts) -> str | None:
            fit = self._given._checkpoints.steps_done(theirs, "ranks")
            if not isinstance(fit, Err):
                return None
            fault, _, _ = fit.message.partition("; ")
            return fault.replace("ranks: the checkpoint", "their state")

        return group.Terms(
            f"TorchLoader {self._given.loader.batch_size} {self._order_varies}",
            self._seed_is_drawn,
            self._order_varies,
            lambda: self._given._checkpoints.write(0),
            difference,
        )

    def _blueprint(self) -> RunBlueprint:
        return RunBlueprint(self._run, self.dataset)

    def _worker_options(self) -> WorkerOptions:
        return self._options

    def _jobs(self, start: Place, aside: bool) -> Iterator[Job[RunTask]]:
        jobs = _jobs(self._run, start)
        if self._steps is None:
            return jobs
        left = self._steps - start.epoch * self._run._phases.start_of(1)
        return takewhile(lambda job: job.task.step.index < left, jobs)

    def _courier(self) -> Courier | None:
        if "accelerate" not in sys.modules:
            return None
        from .accelerate import courier_for

        return courier_for(self)

    def _state_at(self, place: Place) -> Checkpoint:
        run = self._run
        done = place.epoch * run._phases.start_of(1) + place.step
        if self._steps is not None:  # its last pass ends before its epoch does
            done = min(done, self._steps)
        return run._checkpoints.write(done)

    def _restore(self, state: Mapping[str, Any], same_data: bool) -> Place:
        given = self._with_seed(_seed_in(state, self._seed))
        run = self._sized(given)
        done = run._checkpoints.steps_done(state, "load_state_dict", same_data).unwrap()
        self._adopt(given)
        epoch, step = divmod(done, run._phases.start_of(1))
        return Place(epoch, step)


def with_loader(run: Run[Tree], **changes: Any) -> Run[Tree]:
    """An endless run over a changed `DataLoader`."""
    loader = attrs.evolve(run.loader, **changes)
    return endless(attrs.evolve(run, loader=loader, epochs=1))


def _seed_in(state: Any, default: int) -> int:
    """A state's seed. If it has none that fits, the checks that follow will say so."""
    try:
        return natural("seed", state["seed"])
    except (KeyError, IndexError, TypeError, ValueError):
        return default


def _jobs(run: Run[Tree], start: Place) -> Iterator[Job[Any]]:
    epoch = start.epoch
    for step in run._steps(run._phases.epoch_steps(epoch)[start.step :]):
        reached = Place(epoch + 1) if step.ends_epoch else Place(epoch, step.index + 1)
        yield Job(Staged(step), reached)


@attrs.frozen
class _EpochSetter:
    _suggest: Callable[[int], None]

    def set_epoch(self, epoch: SupportsIndex) -> None:
        """Make this the next epoch to begin, unless it has been served."""
        self._suggest(natural("epoch", epoch))
