"""The backend of a `TorchLoader`: the steps of a `Run`, with arrays as tensors."""

import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple

import attrs

from .._arrays.trees import Tree
from .._base.arguments import natural
from .._base.display import name_samples
from .._base.indices import as_ints
from .._checkpoint.sealed import Checkpoint
from .._order.shard import Shard
from .._run.pipeline import BatchRows, Builder
from .._run.run import Run, Window
from .._run.step import Step, rows_of
from .._seeding.held_generators import Twins
from ..result import ResultError
from .building import BatchMaker, Job
from .engine import PassHook
from .position import Place
from .tensors import CollateTensors, as_tensors
from .trainers import hooks
from .trainers.parallel import data_parallel
from .workers import WorkerOptions


def endless(run: Run[Tree]) -> Run[Tree]:
    """`run` for as many steps as can be counted."""
    return attrs.evolve(run, epochs=None, steps=sys.maxsize)


def with_loader(run: Run[Tree], **changes: Any) -> Run[Tree]:
    """The run over a changed `DataLoader`."""
    loader = attrs.evolve(run.loader, **changes)
    return endless(attrs.evolve(run, loader=loader, epochs=1, steps=None))


class StepTask(NamedTuple):
    """A step of this process's run. It pickles as its rows."""

    step: Step[Tree]
    build: Callable[[BatchRows], Tree]  # as the loader builds, for `last_step`

    def __reduce__(self) -> tuple[object, ...]:
        return BatchRows, tuple(rows_of(self.step))


class RunBackend:
    """The shard and a drawn seed are known only at use, so the run is made then."""

    generator = None

    def __init__(
        self,
        run: Run[Tree],
        stop: int | None,
        options: WorkerOptions,
        dataset: object,
        seed_is_drawn: bool = False,
    ) -> None:
        shown = run._shown_numbers
        self.given = attrs.evolve(run, _window=Window())
        self.numbers = range(shown.start, shown.stop if stop is None else stop)
        self._options, self._dataset = options, dataset
        self._seed_is_drawn = seed_is_drawn
        self._latest: dict[tuple[int | None, Shard], Run[Tree]] = {}

    @property
    def options(self) -> WorkerOptions:
        return self._options

    @property
    def order_varies(self) -> bool:
        phases = self.given._phases.all
        return any(each.loader.shuffle or each.sampler is not None for each in phases)

    @property
    def users_code(self) -> tuple[object, ...]:
        """Stored noise depends on this order."""
        run = self.given
        first, *later = (each.loader.dataset for each in run._phases.all)
        return first, run.collate, run.transform, run.batch_transform, *later

    @property
    def shard(self) -> Shard:
        """This rank's."""
        return self.given.shard or data_parallel()

    def run(self, seed: int | None) -> Run[Tree]:
        """This rank's run."""
        key = seed, self.shard
        if key not in self._latest:
            self._latest = {key: self._made(*key)}
        return self._latest[key]

    def _made(self, seed: int | None, shard: Shard) -> Run[Tree]:
        run = self.sized()
        if seed not in (None, run.loader.seed):
            run = with_loader(run, seed=seed)
        return run if shard.world_size == 1 else attrs.evolve(run, shard=shard)

    def sized(self) -> Run[Tree]:
        """The given run, at the batch size that the ranks take."""
        return self.given

    def place_of(self, number: int, run: Run[Tree] | None = None) -> Place:
        """Where a step is."""
        phases = (self.given if run is None else run)._phases
        epoch = phases.epoch_of(number)
        return Place(epoch, number - phases.start_of(epoch))

    def epochs_in_all(self, seed: int | None) -> int:
        """How many epochs have begun by the last step."""
        stop = self.numbers.stop
        return stop and self.run(seed)._phases.epoch_of(stop - 1) + 1

    def epoch_lengths(self, seed: int | None) -> set[int]:
        """How many batches its epochs have, if it is not cut short at its end."""
        run, first = self.run(seed), self.numbers.start
        changed = [run._phases.epoch_of(n) for n in (first, *run._phases.firsts[1:])]
        near = {epoch + offset for epoch in changed for offset in (-1, 0, 1)}
        served = range(changed[0], max(self.epochs_in_all(seed), changed[0] + 1))
        epochs = (run._phases.epoch_steps(epoch) for epoch in near if epoch in served)
        return {run._taken(range(max(each.start, first), each.stop)) for each in epochs}

    def shared_kind(self) -> str | None:
        if self.given.shard is not None:
            return None
        return f"TorchLoader {self.given.loader.batch_size}"

    def facts(self) -> dict[str, object]:
        state = self.given._checkpoints.write(0)
        data = state["data_view"], state["data_values"]
        return {"size": state["size"], "data": str(data), "order": state["order"]}

    def length(self, seed: int | None, start: Place) -> int:
        run = self.run(seed)
        whole = run._phases.epoch_steps(start.epoch)
        return run._taken(_overlap(whole[start.step :], self.numbers))

    def epoch(
        self, seed: int | None, start: Place, inner_seed: int | None, twins: Twins
    ) -> tuple[BatchMaker, Iterator[Job]]:
        run, epoch, shown = self.run(seed), start.epoch, self.numbers
        if inner_seed is not None:
            shown = range(sys.maxsize)
            if self.shard.world_size == 1:
                run = with_loader(run, seed=inner_seed)
                if run.sampler is None and not run._changes:
                    epoch = 0  # as Lean's shuffle takes longer with each
        builder = run._builder
        users_code = self.users_code if builder.runs_user_code else ()
        seed_of = None if seed is None else partial(_seed, builder)
        version = run.loader.seed, run.shard
        make = partial(_build, builder)
        maker = BatchMaker(make, seed_of, users_code, twins, self._dataset, version)
        whole = run._phases.epoch_steps(epoch)
        numbers = _overlap(whole[start.step :], shown)
        return maker, _jobs(run._steps(numbers), whole.start, numbers.stop - 1, maker)

    def hook(self, is_inner: bool) -> PassHook | None:
        return hooks.hook_for_a_run(self.given.idle in ("pad", "fill"))

    def write(self, seed: int | None, place: Place) -> Checkpoint:
        run = self.run(seed)
        done = run._phases.start_of(place.epoch) + place.step
        return run._checkpoints.write(min(done, self.numbers.stop))

    def read(
        self, state: Mapping[str, Any], seed: int | None, same_data: bool
    ) -> tuple[int, Place]:
        if isinstance(state, Mapping) and "batches_done" in state:
            raise ResultError(
                "load_state_dict: the checkpoint is a ReplayDataLoader's; load it into "
                "one, and give this loader that one's run[steps_done - 1].checkpoint()"
            )
        if self._seed_is_drawn:  # if it has none that fits, the check will say so
            with suppress(LookupError, TypeError, ValueError):
                seed = natural("seed", state["seed"])
        run = self.run(seed)
        done = run._checkpoints.steps_done(state, "load_state_dict", same_data).unwrap()
        return run.loader.seed, self.place_of(max(done, self.numbers.start), run)


def _overlap(one: range, other: range) -> range:
    return range(max(one.start, other.start), min(one.stop, other.stop))


def _jobs(
    steps: Iterator[Step[Tree]], first: int, last: int, maker: BatchMaker
) -> Iterator[Job]:
    build = maker.build
    for step in steps:
        number = step.number
        yield Job(StepTask(step, build), number - first, number == last)


def _seed(builder: Builder, task: StepTask | BatchRows) -> int:
    return task.step.seed if isinstance(task, StepTask) else builder.seed(task)


def _build(builder: Builder, task: StepTask | BatchRows) -> Tree:
    if isinstance(task, StepTask):
        batch = task.step._block.build(task.step._at)
    else:
        batch = builder.build(task)
    if isinstance(builder.pipeline.collate, CollateTensors):  # no need to walk it
        return batch
    try:
        return as_tensors(batch)
    except TypeError as error:
        rows = rows_of(task.step) if isinstance(task, StepTask) else task
        samples = name_samples(as_ints(rows.indices))
        error.add_note(f"while building step {rows.number}, of {samples}")
        raise
