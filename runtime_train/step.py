"""`Step`: one batch of a run, with its place, its seed and its checkpoint."""

from typing import TYPE_CHECKING, Any, Generic, TypeVar

from .checkpoint import Checkpoint
from .display import brief
from .equality import equal
from .orders import as_ints
from .plan import Epoch
from .seeds import derive_seed

B_co = TypeVar("B_co", covariant=True)

_UNBUILT: Any = object()


class Step(Generic[B_co]):
    """One step of a `Run`, on one rank. Slicing and sharding do not renumber it."""

    # Not an attrs record: one is made for every batch, and a frozen one costs three times as much.
    __slots__ = ("_batch", "_epoch", "_index")

    def __init__(self, epoch: Epoch, index: int) -> None:
        self._epoch, self._index = epoch, index
        self._batch: B_co = _UNBUILT

    @property
    def batch(self) -> B_co:
        """The collated batch, built when first read. A collate's `Err` raises `ResultError`."""
        if self._batch is _UNBUILT:
            self._batch = self._epoch.build(self._index)
        return self._batch

    @property
    def number(self) -> int:
        """The step's place in the run, from 0."""
        return self._epoch.first_step + self._index

    @property
    def epoch(self) -> int:
        """Its epoch, from 0."""
        return self._epoch.order.epoch

    @property
    def index(self) -> int:
        """Its place in the epoch, from 0."""
        return self._index

    @property
    def ends_epoch(self) -> bool:
        """Whether it is the epoch's last step."""
        return self._index == self._epoch.plan.schedule.steps - 1

    @property
    def indices(self) -> tuple[int, ...]:
        """Which samples of `loader.dataset` this rank holds; none on a filler step."""
        return tuple(as_ints(self._epoch.order.indices[self._epoch.cut(self._index)]))

    @property
    def global_size(self) -> int:
        """How many samples all the ranks hold."""
        return self._epoch.plan.schedule.global_size(self._index)

    @property
    def seed(self) -> int:
        """A seed below 2**31, fixed by the loader's seed, the step's number and the rank."""
        plan = self._epoch.plan
        return derive_seed("step", plan.schedule.loader.seed, self.number, plan.shard.rank)

    @property
    def weight(self) -> float:
        """What to scale a per-sample mean loss by, so that the ranks average to the global mean."""
        cut = self._epoch.cut(self._index)
        return int(cut.stop - cut.start) * self._epoch.plan.shard.world_size / self.global_size

    def checkpoint(self) -> Checkpoint:
        """A small dict of JSON values, from which `Run.resume` gives the steps after this one."""
        return self._epoch.checkpoint(self._epoch.first_step + self._index + 1)

    if not TYPE_CHECKING:  # hidden, so that a type checker rejects this habit too

        def __iter__(self):
            raise TypeError("cannot unpack a Step; its batch is step.batch")

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Step):
            return NotImplemented
        if self._facts() != other._facts():
            return False
        return self._epoch.plan is other._epoch.plan or equal(self.batch, other.batch)

    def _facts(self) -> tuple[object, ...]:
        return (
            self.number,
            self.epoch,
            self.ends_epoch,
            self.indices,
            self.global_size,
            self.seed,
            self.weight,
        )

    def __reduce__(self) -> tuple[Any, ...]:
        return Step, (self._epoch, self._index)

    def __repr__(self) -> str:
        return f"Step(number={self.number}, epoch={self.epoch}, indices={brief(self.indices)})"
