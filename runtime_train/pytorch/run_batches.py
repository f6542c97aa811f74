"""How a `TorchLoader` makes the batches of its `Run`, and the steps that it shows."""

from typing import NamedTuple, TypeAlias

import attrs

from .._arrays.equality import equal
from .._arrays.trees import Tree
from .._base.display import name_samples
from .._base.indices import as_ints
from .._run.pipeline import BatchRows
from .._run.run import Run
from .._run.step import Step, rows_of, with_builder
from .building import Builder
from .tensors import as_tensors, pinned


class Staged(NamedTuple):
    """A step of an epoch that is prepared in this process. It pickles as its rows."""

    step: Step[Tree]

    def __reduce__(self) -> tuple[object, ...]:
        return BatchRows, tuple(rows_of(self.step))


RunTask: TypeAlias = Staged | BatchRows


@attrs.frozen(eq=False)
class RunBlueprint:
    """A run's batches, with numeric arrays as tensors."""

    run: Run[Tree]
    dataset: object
    runs_user_code: bool = attrs.field(init=False)

    @runs_user_code.default
    def _runs_user_code(self) -> bool:
        return self.run._builder.runs_user_code

    @property
    def version(self) -> object:
        return self.run.loader.seed, self.run.shard

    @property
    def parts(self) -> tuple[object, ...]:
        run = self.run
        return run.loader.dataset, run.collate, run.transform, run.batch_transform

    def seed(self, task: RunTask, /) -> int:
        if isinstance(task, Staged):
            return task.step.seed
        return self.run._builder.seed(task)

    def build(self, task: RunTask, /) -> Tree:
        if isinstance(task, Staged):
            batch = task.step._block.build(task.step._at)
        else:
            batch = self.run._builder.build(task)
        try:
            return as_tensors(batch)
        except TypeError as error:
            rows = rows_of(task.step) if isinstance(task, Staged) else task
            samples = name_samples(as_ints(rows.indices))
            error.add_note(f"while building step {rows.number}, of {samples}")
            raise

    @staticmethod
    def pin(batch: Tree, /) -> Tree:
        return pinned(batch)


class ServedStep(Step[Tree]):
    """A `Step` whose batch and micro-batches are built as the loader builds them."""

    __slots__ = ()

    def __init__(self, step: Step[Tree], builder: Builder[RunTask]) -> None:
        super().__init__(
            step._block, step._at, with_builder(step, builder.build)._build
        )

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Step):
            return NotImplemented
        same_facts = self._facts() == other._facts()
        return same_facts and equal(self.batch, as_tensors(other.batch))
