"""`TorchLoader`: a position in an endless run, moved as trainers expect."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import closing
from typing import Any, SupportsIndex

import attrs
from torch import distributed

from .._base.arguments import flag, natural
from .._collate.stack import stack
from .._order.shard import Idle, Shard
from .._run.checkpoint import Checkpoint
from .._run.recipe import Transform
from .._run.run import Run
from .._run.step import Step
from ..dataset import Dataset
from ..loader import DataLoader
from .building import built
from .cursor import Cursor
from .sampling import AnySampler, as_sampler


class TorchLoader:
    """Iterates one epoch of a `Run` at a time, with numeric arrays as tensors.

    With no `shard`, it shards by the process group. `last_step` is the `Step` last handed out.

    >>> loader = TorchLoader(DataLoader(Dataset.of_list(range(5)), 2, shuffle=True))
    >>> list(loader), loader.last_step.number
    ([tensor([0, 4]), tensor([2, 1]), tensor([3])], 2)
    """

    batch_sampler = None  # Lightning reads it

    def __init__(
        self,
        loader: DataLoader[Any],
        collate: Callable[[list[Any]], Any] = stack,
        *,
        sampler: AnySampler | None = None,
        transform: Transform[Any, Any] | None = None,
        shard: Shard | None = None,
        idle: Idle = "refuse",
        num_workers: SupportsIndex = 0,
        pin_memory: bool = False,
    ) -> None:
        self._num_workers = natural("num_workers", num_workers)
        self.pin_memory = flag("pin_memory", pin_memory)
        # `None` before the first batch. Typed so that a training loop need not check for that.
        self.last_step: Step[Any] | Any = None
        self._by_group = shard is None
        self._given: Run[Any] = Run(
            loader,
            collate,
            sampler=as_sampler(sampler),
            transform=transform,
            shard=shard,
            idle=idle,
        )
        self._cursor = Cursor()

    @property
    def dataset(self) -> Dataset[Any]:
        """The loader's dataset."""
        return self._given.loader.dataset

    @property
    def batch_size(self) -> int:
        """The total across ranks."""
        return self._loader().batch_size

    @property
    def num_workers(self) -> int:
        """How many workers this rank starts."""
        return self._num_workers

    @property
    def sampler(self) -> "_EpochSetter":
        """For trainers that call `loader.sampler.set_epoch`."""
        return _EpochSetter(self._cursor)

    def __len__(self) -> int:
        return len(self._run())

    def __iter__(self) -> Iterator[Any]:
        # A generator, so nothing is read or moved before the first `next`.
        cursor, run, (number, first) = self._cursor, self._run(), self._cursor.start
        steps = run._plan.schedule.steps
        rest = attrs.evolve(run, epochs=number + 1)[number * len(run) + first :]
        if not rest:  # this rank skips all that is left
            cursor.begin(number)
            cursor.advance((number + 1, 0))
            return
        with closing(built(rest, self.num_workers, self.pin_memory)) as batches:
            for index, batch in enumerate(batches, first):
                # Move before yielding: a trainer saves during the step, and may never ask again.
                if index == first:
                    cursor.begin(number)
                cursor.advance(divmod(number * steps + index + 1, steps))
                self.last_step = rest[index - first]
                yield batch
        if cursor.saved == (number, len(run)):  # this rank skips the last step
            cursor.advance((number + 1, 0))

    def set_epoch(self, epoch: SupportsIndex) -> None:
        """Choose the next iteration's epoch, unless a loaded state is waiting to be used."""
        self._cursor.choose(natural("epoch", epoch))

    def state_dict(self) -> Checkpoint:
        """The checkpoint after the batches handed out, in the format of `Step.checkpoint`."""
        plan, (epoch, index) = self._run()._plan, self._cursor.saved
        return plan.checkpoints.write(epoch * plan.schedule.steps + index)

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Make the next iteration go on from `state`. Raises `ResultError` if it does not fit."""
        plan = self._run()._plan
        done = plan.checkpoints.steps_done(state, "load_state_dict").unwrap()
        self._cursor.load(divmod(done, plan.schedule.steps))
        self.last_step = None

    def __repr__(self) -> str:
        return f"TorchLoader({self.dataset}, batch_size={self.batch_size}, num_workers={self.num_workers})"

    def _shard(self) -> Shard:
        if (
            self._by_group
            and distributed.is_available()
            and distributed.is_initialized()
        ):
            return Shard(distributed.get_rank(), distributed.get_world_size())
        return self._given.shard or Shard(0, 1)

    def _loader(self) -> DataLoader[Any]:
        return self._given.loader

    def _run(self) -> Run[Any]:
        return attrs.evolve(self._given, loader=self._loader(), shard=self._shard())


@attrs.frozen
class _EpochSetter:
    _cursor: Cursor

    def set_epoch(self, epoch: SupportsIndex) -> None:
        """Take a trainer's count of epochs."""
        self._cursor.follow(natural("epoch", epoch))
