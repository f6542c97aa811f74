"""Building one batch, in the training process or in a worker."""

from typing import Generic, NamedTuple, Protocol, TypeVar

from .._arrays.trees import Tree
from .._base.refusal import explain
from .._seeding.held_generators import Seeder
from .position import HasDigest

Task = TypeVar("Task")
Task_contra = TypeVar("Task_contra", contravariant=True)


class Job(NamedTuple, Generic[Task]):
    """One batch of an epoch."""

    task: Task  # all that a worker is told
    step: int
    is_last: bool
    order: HasDigest | None = None


class BatchMaker(Protocol[Task_contra]):
    """Makes a loader's batches. It goes to each worker once."""

    @property
    def dataset(self) -> object:
        """What `get_worker_info().dataset` is."""

    @property
    def version(self) -> object:
        """Changes when workers that hold an earlier one would go wrong."""

    @property
    def users_code(self) -> tuple[object, ...]:
        """The data and the functions that could draw random numbers, if any could."""

    def seed(self, task: Task_contra, /) -> int:
        """A seed below 2**31 for the code that makes this batch."""

    def build(self, task: Task_contra, /) -> Tree:
        """The batch."""


class SeededMaker(Generic[Task]):
    """Seeds every generator for each batch if the loader replays, or else watches."""

    def __init__(self, maker: BatchMaker[Task], replays: bool) -> None:
        self.maker, self.replays = maker, replays
        self.version = maker.version, replays
        self.seeder = Seeder(maker.users_code)
        self._may_draw = bool(maker.users_code)

    def build(self, task: Task, on_main_thread: bool = True) -> Tree:
        """The batch. Off the main thread, it may raise `GeneratorsNeededError`."""
        build = self.maker.build
        try:
            if not self._may_draw:
                return build(task)
            if not self.replays:
                return self.seeder.watch(build, task)
            call = self.seeder.call if on_main_thread else self.seeder.call_on_thread
            return call(self.maker.seed(task), build, task)
        except StopIteration as error:
            explain(error, "by a dataset or a collate")
            raise
