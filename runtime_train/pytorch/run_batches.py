"""How a `TorchLoader` makes the batches of its `Run`, and the steps that it shows."""

from typing import NamedTuple, SupportsIndex, TypeAlias

import attrs

from .._arrays.equality import equal
from .._arrays.trees import Tree
from .._base.display import name_samples
from .._base.indices import Order, as_ints
from .._collate.protocol import Gathering
from .._run.global_batch import GlobalBatch, Part
from .._run.plan import Stage
from .._run.run import Run
from .._run.step import UNBUILT, MicroStep, Step
from .._storage.samples import view_of
from .building import Builder
from .tensors import as_tensors, pinned


class Rows(NamedTuple):
    """A step's samples, spelled out so that a worker need draw no epoch."""

    number: int
    epoch: int
    start: int
    indices: Order
    part: Part

    @staticmethod
    def of(whole: GlobalBatch, part: Part) -> "Rows":
        return Rows(whole.number, whole.epoch, whole.start, whole.indices, part)


class Staged(NamedTuple):
    """A step of an epoch that is prepared in this process. It pickles as `Rows`."""

    stage: Stage
    step: int

    def rows(self) -> Rows:
        whole = self.stage.global_batch(self.step)
        return Rows.of(whole, whole.part())

    def __reduce__(self) -> tuple[object, ...]:
        return Rows, tuple(self.rows())


RunTask: TypeAlias = Staged | Rows


@attrs.frozen(eq=False)
class RunBlueprint:
    """A run's batches, with numeric arrays as tensors."""

    run: Run[Tree]
    dataset: object
    runs_user_code: bool = attrs.field(init=False)

    @runs_user_code.default
    def _runs_user_code(self) -> bool:
        run = self.run
        if run.transform is not None or run.batch_transform is not None:
            return True
        store = view_of(run.loader.dataset).store
        return store.runs_user_code or not isinstance(run.collate, Gathering)

    @property
    def version(self) -> object:
        return self.run.loader.seed, self.run.shard

    @property
    def parts(self) -> tuple[object, ...]:
        run = self.run
        return run.loader.dataset, run.collate, run.transform, run.batch_transform

    def seed(self, task: RunTask, /) -> int:
        recipe = self.run._plan.recipe
        if isinstance(task, Staged):
            return recipe.step_seed(task.stage.first_step + task.step)
        return recipe.step_seed(task.number, *task.part.micro)

    def build(self, task: RunTask, /) -> Tree:
        if isinstance(task, Staged):
            batch = task.stage.build(task.step)
        else:
            number, epoch, start, indices, part = task
            batch = self.run._plan.global_batch(number, epoch, start, indices).build(
                part
            )
        try:
            return as_tensors(batch)
        except TypeError as error:
            rows = task.rows() if isinstance(task, Staged) else task
            samples = name_samples(as_ints(rows.indices))
            error.add_note(f"while building step {rows.number}, of {samples}")
            raise

    @staticmethod
    def pin(batch: Tree, /) -> Tree:
        return pinned(batch)


class ServedStep(Step[Tree]):
    """A `Step` whose batch and micro-batches are built as the loader builds them."""

    __slots__ = ("_builder",)

    def __init__(self, task: Staged, builder: Builder[RunTask]) -> None:
        super().__init__(*task)
        self._builder = builder

    @property
    def batch(self) -> Tree:
        return _batch_of(self)

    def split(self, k: SupportsIndex) -> tuple[MicroStep[Tree], ...]:
        pieces = super().split(k)
        return tuple(_ServedMicroStep(*each._held(), self._builder) for each in pieces)

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Step):
            return NotImplemented
        same_facts = self._facts() == other._facts()
        return same_facts and equal(self.batch, as_tensors(other.batch))


class _ServedMicroStep(MicroStep[Tree]):
    __slots__ = ("_builder",)

    def __init__(
        self, whole: GlobalBatch, part: Part, builder: Builder[RunTask]
    ) -> None:
        super().__init__(whole, part)
        self._builder = builder

    @property
    def batch(self) -> Tree:
        return _batch_of(self)


def _batch_of(step: ServedStep | _ServedMicroStep) -> Tree:
    if step._batch is UNBUILT:
        step._batch = step._builder.build(Rows.of(*step._held()))
    return step._batch
