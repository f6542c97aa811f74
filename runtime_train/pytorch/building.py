"""Building a batch so that the code which makes it draws the same numbers again."""

from typing import Generic, NamedTuple, Protocol, TypeVar

from .._arrays.trees import Tree
from .._seeding.held_generators import Seeder
from .position import Place

Task = TypeVar("Task")
Task_contra = TypeVar("Task_contra", contravariant=True)


class Job(NamedTuple, Generic[Task]):
    """One batch to be served."""

    task: Task  # all that a worker is told
    reached: Place  # where the loader is once it is handed out


class Blueprint(Protocol[Task_contra]):
    """How a loader's batches are made. It goes to each worker once."""

    @property
    def dataset(self) -> object:
        """What `get_worker_info().dataset` is."""

    @property
    def version(self) -> object:
        """Changes when workers that hold an earlier blueprint would go wrong."""

    @property
    def parts(self) -> tuple[object, ...]:
        """The data and the functions that a batch is made from."""

    @property
    def runs_user_code(self) -> bool:
        """Whether making a batch could draw random numbers."""

    def seed(self, task: Task_contra, /) -> int:
        """A seed below 2**31 for the code that makes this batch."""

    def build(self, task: Task_contra, /) -> Tree:
        """The batch."""

    @staticmethod
    def pin(batch: Tree, /) -> Tree:
        """The batch in page-locked memory."""


class Builder(Generic[Task]):
    """Follows a blueprint in one process, seeding every generator for each batch."""

    def __init__(self, blueprint: Blueprint[Task]) -> None:
        self.blueprint = blueprint
        self._seeder = Seeder(blueprint.parts)

    def build(self, task: Task) -> Tree:
        """The batch, from code that may use the global generators."""
        if not self.blueprint.runs_user_code:
            return self.blueprint.build(task)
        seed = self.blueprint.seed(task)
        return self._seeder.call(seed, self._follow, task)

    def build_unseeded(self, task: Task) -> Tree:
        """The batch, or `GeneratorsNeededError` if the global generators were used."""
        if not self.blueprint.runs_user_code:
            return self.blueprint.build(task)
        seed = self.blueprint.seed(task)
        return self._seeder.call_on_thread(seed, self._follow, task)

    def _follow(self, task: Task) -> Tree:
        try:
            return self.blueprint.build(task)
        except StopIteration as error:  # a loop would take it for the epoch's end
            raise RuntimeError(
                "a dataset, transform or collate raised StopIteration"
            ) from error
