"""`Plan`: one rank's steps, for any number of epochs, and a `Stage` for each epoch."""

from bisect import bisect_left
from collections.abc import Callable
from functools import cached_property, partial

import attrs

from .._arrays.trees import Tree
from .._base.indices import Floats, Order
from .._collate.protocol import Reader
from .._order.cuts import Cuts
from .._order.epoch import Computed, Epoch
from .._storage.batches import build, read_once, reader
from .._storage.samples import view_of
from .checkpoint import Checkpoint, Checkpoints
from .global_batch import GlobalBatch, MakeBatch, global_batch
from .recipe import Recipe
from .schedule import Schedule


@attrs.frozen(eq=False)
class Plan:
    """Everything that fixes one rank's steps."""

    checkpoints: Checkpoints
    recipe: Recipe
    counts: Floats | None
    steps: int = attrs.field(init=False)  # how many of each epoch's this rank takes

    @steps.default
    def _steps(self) -> int:
        return len(self._taken(self.schedule.first_cuts))

    def __attrs_post_init__(self) -> None:
        self._require_work_for_all(self.schedule.first_cuts)

    @property
    def schedule(self) -> Schedule:
        """The epochs that all ranks share."""
        return self.checkpoints.schedule

    def taken(self, epoch: int) -> Order:
        """The places in an epoch of the steps that this rank takes."""
        places = self._taken(self.schedule.cuts(epoch))
        if len(places) != self.steps:
            raise ValueError(
                f"with idle='skip', this rank has {len(places)} steps in epoch {epoch} "
                f"but {self.steps} in epoch 0; use idle='pad', and step.mask"
            )
        return places

    def taken_before(self, number: int) -> int:
        """How many of the steps numbered below `number` this rank takes."""
        epoch, index = divmod(number, self.schedule.steps)
        if self.steps == self.schedule.steps:
            return number
        return epoch * self.steps + bisect_left(self.taken(epoch), index)

    def number_of(self, place: int) -> int:
        """The number of the step that comes at this place among those it takes."""
        if self.steps == self.schedule.steps:
            return place
        epoch, at = divmod(place, self.steps)
        return epoch * self.schedule.steps + int(self.taken(epoch)[at])

    def stage(self, number: int) -> "Stage":
        """An epoch, for reading a few of its steps."""
        epoch = self._epoch(number)
        samples = view_of(self.schedule.loader.dataset)
        read = partial(read_once, samples, epoch.order, self.recipe.collate)
        return Stage(self, number, epoch, read)

    def streamed_stage(self, number: int) -> "Stage":
        """An epoch, with its order looked up, and sent to its device, just once."""
        epoch = self._epoch(number)
        if isinstance(epoch.order, Computed) or not self.reads_cuts:
            return self.stage(number)
        samples = view_of(self.schedule.loader.dataset).pick(epoch.order)
        return Stage(self, number, epoch, reader(samples, self.recipe.collate))

    @property
    def reads_cuts(self) -> bool:
        """Whether a batch with no fillers is just a cut of the order, collated."""
        return self.recipe.transform is None and self.counts is None

    @property
    def global_batch(self) -> MakeBatch:
        """All that a worker needs. It pickles without the schedule or its caches."""
        samples = view_of(self.schedule.loader.dataset)
        return partial(global_batch, self.recipe, samples, self.counts)

    def _epoch(self, number: int) -> Epoch:
        epoch = self.schedule.epoch(number)
        self._require_work_for_all(epoch.cuts)
        return epoch

    def _taken(self, cuts: Cuts) -> Order:
        if self.recipe.idle == "skip":
            return cuts.larger_than(self.recipe.shard.rank)
        return range(cuts.steps)

    def _require_work_for_all(self, cuts: Cuts) -> None:
        ranks = self.recipe.shard.world_size
        if ranks > 1 and self.recipe.idle == "refuse" and cuts.smallest < ranks:
            raise ValueError(
                f"a batch of {cuts.smallest} leaves some of the {ranks} ranks with no "
                "sample; pass idle='fill' to train, idle='skip' or idle='pad' to "
                "evaluate, or use drop_last=True with a batch_size of at least one "
                "for each rank"
            )


class Stage:
    """What the steps of one epoch share on one rank."""

    def __init__(self, plan: Plan, number: int, epoch: Epoch, read: Reader) -> None:
        self.plan = plan
        self.number = number
        self.steps = plan.schedule.steps
        self.first_step = number * self.steps
        self._order, self._cuts = epoch
        self._read = read
        self._reads_cuts = plan.reads_cuts

    @property
    def padded_size(self) -> int:
        """The size of the run's largest part."""
        ranks = self.plan.recipe.shard.world_size
        return -(-self.plan.schedule.first_cuts.largest // ranks)

    def global_batch(self, index: int) -> GlobalBatch:
        """The samples of step `index`, on all ranks."""
        cut = self._cuts.cut(index)
        number = self.first_step + index
        return self.plan.global_batch(number, self.number, cut.start, self._order[cut])

    def build(self, index: int) -> Tree:
        """This rank's batch at step `index`."""
        recipe = self.plan.recipe
        cut = self._cuts.cut(index)
        is_a_cut = self._reads_cuts
        if recipe.shard.world_size > 1:
            size = cut.stop - cut.start
            rows = recipe.rows(size)
            is_a_cut = is_a_cut and rows.start < rows.stop <= size
            cut = slice(cut.start + rows.start, cut.start + rows.stop)
        if not is_a_cut:
            whole = self.global_batch(index)
            return whole.build(whole.part())
        number = self.first_step + index
        batch = build(self._read, self._order, cut, "step", number)
        if recipe.batch_transform is None:
            return batch
        return recipe.finished(batch, number)

    def checkpoint(self, index: int) -> Checkpoint:
        """The checkpoint after step `index`."""
        return self._write(self.first_step + index + 1)

    @cached_property
    def _write(self) -> Callable[[int], Checkpoint]:
        return self.plan.checkpoints.writer(self.number, Epoch(self._order, self._cuts))
