"""What one rank's steps are built from: the `Plan` of a run, and each `Epoch` of it."""

import inspect
from collections.abc import Callable
from functools import cached_property, partial
from typing import Any, get_args

import attrs

from .arguments import function
from .batches import apply, batch_reader
from .checkpoint import Checkpoint, writer
from .display import brief
from .frameworks import Reader
from .orders import as_ints
from .result import Err, ResultError
from .schedule import EpochOrder, Schedule
from .seeds import derive_rng
from .shard import Idle, Shard
from .stores import listed
from .trees import copied

_ADD_RNG = "add an rng parameter, or wrap it in runtime_train.pytorch.seeded"


@attrs.frozen(unsafe_hash=False)
class Plan:
    """Everything that fixes one rank's steps, for any number of epochs."""

    schedule: Schedule
    collate: Callable[..., Any]
    transform: Callable[..., Any] | None
    shard: Shard
    idle: Idle

    def __attrs_post_init__(self) -> None:
        function("collate", self.collate, "stack")
        if self.transform is not None:
            _check_transform(self.transform)
        if not isinstance(self.shard, Shard):
            raise TypeError(f"shard must be a Shard(rank, world_size), not {brief(self.shard)}")
        if self.idle not in get_args(Idle):
            raise ValueError(f"idle must be 'refuse', 'skip' or 'fill', not {brief(self.idle)}")
        smallest = self.schedule.global_size(self.schedule.steps - 1)
        if self.idle == "refuse" and smallest < self.shard.world_size:
            raise ValueError(
                f"a batch of {smallest} leaves some of the {self.shard.world_size} ranks with no sample; "
                "pass idle='fill' to train or idle='skip' to evaluate, "
                "or use drop_last=True with a batch_size of at least one for each rank"
            )

    @property
    def steps(self) -> int:
        """How many steps of an epoch this rank takes. Those it skips are the last."""
        schedule, rank = self.schedule, self.shard.rank
        if self.idle != "skip" or rank < schedule.global_size(schedule.steps - 1):
            return schedule.steps
        return schedule.steps - 1 if rank < schedule.global_size(0) else 0

    def epoch(self, epoch: int) -> "Epoch":
        """This rank's view of an epoch."""
        return Epoch(self, self.schedule.order(epoch))

    def read(self, order: EpochOrder, cut: slice) -> Any:
        """The batch at these positions of an epoch, or the collate's `Err`."""
        loader = self.schedule.loader
        samples = loader.dataset.data.pick(order.indices[cut])
        if self.transform is None:
            return batch_reader(samples, self.collate)(slice(None))
        changed = []
        for at, sample in enumerate(samples.read(), cut.start):
            try:
                rng = derive_rng("transform", loader.seed, order.epoch, at)
                changed.append(self.transform(copied(sample), rng=rng))
            except Exception as error:
                error.add_note(f"while calling transform(sample, rng=rng) on sample {order.indices[at]}")
                if isinstance(error, TypeError) and "'rng'" in str(error):
                    error.add_note(_ADD_RNG)
                raise
        return apply(self.collate, changed)


def _check_transform(transform: Callable[..., Any]) -> None:
    function("transform", transform, "def flip(sample, rng)")
    if inspect.isfunction(transform):
        try:
            inspect.signature(transform, follow_wrapped=False).bind("sample", rng=None)
        except TypeError:
            raise TypeError(
                f"a transform is called as transform(sample, rng=rng), which {transform.__name__} does not "
                f"accept; {_ADD_RNG}"
            ) from None


class Epoch:
    """What the steps of an epoch share, worked out once."""

    def __init__(self, plan: Plan, order: EpochOrder) -> None:
        schedule = plan.schedule
        self.plan, self.order = plan, order
        self._read: Reader = partial(plan.read, order)
        self.first_step = order.epoch * schedule.steps
        self._batch_size, self._last = schedule.loader.batch_size, schedule.steps - 1
        self._full_part = plan.shard.part(schedule.global_size(0))
        self._last_part = plan.shard.part(schedule.global_size(self._last))

    def __reduce__(self) -> tuple[Any, ...]:
        return Epoch, (self.plan, self.order)

    def streamed(self) -> "Epoch":
        """Prepare for many steps: look the whole order up, and send it to its device, just once."""
        plan = self.plan
        if plan.transform is None:
            self._read = batch_reader(
                plan.schedule.loader.dataset.data.pick(self.order.indices), plan.collate
            )
        return self

    def cut(self, index: int) -> slice:
        """This rank's positions in the epoch's order, at step `index`."""
        part = self._last_part if index == self._last else self._full_part
        start = index * self._batch_size
        return slice(start + part.start, start + part.stop)

    def fed(self, index: int) -> slice:
        """The positions that its batch is built from. A filler is the global batch's first sample."""
        cut = self.cut(index)
        return cut if cut.start < cut.stop else slice(start := index * self._batch_size, start + 1)

    def build(self, index: int, *, raising: bool = True) -> Any:
        """The batch of step `index`. The collate's `Err` is raised, or else returned."""
        cut = self.fed(index)
        try:
            batch = self._read(cut)
            if type(batch) is Err and raising:
                raise ResultError(batch.message)
        except Exception as error:
            samples = listed(as_ints(self.order.indices[cut]))
            error.add_note(f"while building step {self.first_step + index}, of {samples}")
            raise
        return batch

    @cached_property
    def checkpoint(self) -> Callable[[int], Checkpoint]:
        """A function from the steps done to the checkpoint."""
        return writer(self.plan.schedule, self.order)
