"""`Step`: one batch of a run, with its place, its seed and its checkpoint."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from itertools import repeat
from typing import TYPE_CHECKING, Generic, SupportsIndex, TypeVar

import attrs
import numpy as np

from .._arrays.equality import equal
from .._arrays.numpy_arrays import Array
from .._arrays.trees import Tree
from .._base.arguments import natural
from .._base.display import brief
from .._base.indices import Mask, as_ints
from .._base.stored import Reduced, reduced, stored
from .._collate.pad_rows import resized
from .checkpoint import Checkpoint
from .global_batch import GlobalBatch, Part
from .plan import Stage

B_co = TypeVar("B_co", covariant=True)

UNBUILT: Tree = object()


class _Rows(ABC, Generic[B_co]):
    """What a step and a micro-step share: a part of the global batch."""

    # Not attrs records: one is made for every batch, and a frozen one costs thrice.
    __slots__ = ("_batch",)
    _batch: B_co

    @abstractmethod
    def _held(self) -> tuple[GlobalBatch, Part]: ...

    @property
    @abstractmethod
    def batch(self) -> B_co: ...

    @property
    def indices(self) -> tuple[int, ...]:
        """Which samples of `loader.dataset` are its real rows."""
        whole, (real, _, _) = self._held()
        return tuple(as_ints(whole.indices[real.start : real.stop]))

    @property
    def mask(self) -> Mask:
        """A bool for each row of `batch`: true where it is real, false on a filler."""
        _, (real, fillers, _) = self._held()
        return np.arange(len(real) + fillers) < len(real)

    @property
    def seed(self) -> int:
        """A seed below 2**31, fixed by the loader's seed, its place and the rank."""
        whole, part = self._held()
        return whole.recipe.step_seed(whole.number, *part.micro)

    @property
    def weight(self) -> float:
        """What to scale its mean loss by, for the ranks to average to the true mean."""
        whole, part = self._held()
        return whole.weight(part)

    def _facts(self) -> tuple[object, ...]:
        return self.indices, self.mask.tolist(), self.seed, self.weight

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, _Rows):
            return NotImplemented
        return self._facts() == other._facts() and equal(self.batch, other.batch)

    if not TYPE_CHECKING:  # hidden, so that a type checker rejects this habit too

        def __iter__(self):
            raise TypeError("cannot unpack a Step; its batch is step.batch")


class MicroStep(_Rows[B_co]):
    """One of the pieces of `Step.split`."""

    __slots__ = ("_part", "_whole")

    def __init__(self, whole: GlobalBatch, part: Part, batch: B_co = UNBUILT) -> None:
        self._whole = whole
        self._part = part
        self._batch = batch

    def _held(self) -> tuple[GlobalBatch, Part]:
        return self._whole, self._part

    @property
    def batch(self) -> B_co:
        """Its own rows, collated when first read."""
        if self._batch is UNBUILT:
            self._batch = self._whole.build(self._part)
        return self._batch

    def __reduce__(self) -> Reduced:
        return reduced("micro-step", whole=self._whole, **self._part._asdict())

    def __repr__(self) -> str:
        return f"MicroStep(of={self._whole.number}, indices={brief(self.indices)})"


@stored("micro-step")
def _micro_step(
    whole: GlobalBatch, real: range, fillers: int, micro: tuple[int, ...]
) -> MicroStep[Tree]:
    return MicroStep(whole, Part(real, fillers, micro))


@stored("step")
class Step(_Rows[B_co]):
    """One step of a `Run`, on one rank. Slicing and sharding do not renumber it."""

    __slots__ = ("_index", "_known", "_micro_batches", "_stage")

    def __init__(
        self,
        stage: "Stage | _Excerpt",
        index: int,
        batch: B_co = UNBUILT,
        micro_batches: Sequence[B_co] = (),
    ) -> None:
        self._stage = stage
        self._index = index
        self._batch = batch
        self._known: tuple[GlobalBatch, Part] | None = None
        self._micro_batches = micro_batches

    def _held(self) -> tuple[GlobalBatch, Part]:
        if self._known is None:
            whole = self._stage.global_batch(self._index)
            self._known = whole, whole.part()
        return self._known

    @property
    def batch(self) -> B_co:
        """The batch, built when first read. A collate's `Err` raises `ResultError`."""
        if self._batch is UNBUILT:
            self._batch = self._stage.build(self._index)
        return self._batch

    @property
    def number(self) -> int:
        """The step's place in the run, from 0."""
        return self._stage.number * self._stage.steps + self._index

    @property
    def epoch(self) -> int:
        """Its epoch, from 0."""
        return self._stage.number

    @property
    def index(self) -> int:
        """Its place in the epoch, from 0."""
        return self._index

    @property
    def ends_epoch(self) -> bool:
        """Whether it is the epoch's last step."""
        return self._index == self._stage.steps - 1

    @property
    def global_size(self) -> int:
        """How many samples all the ranks hold."""
        return len(self._held()[0].indices)

    def checkpoint(self) -> Checkpoint:
        """A small dict of bools and ints, from which `Run.resume` goes on."""
        return self._stage.checkpoint(self._index)

    def padded(self) -> tuple[B_co, Array]:
        """The batch at one size for every rank and step, and its real rows' mask."""
        return resized(self.batch, self._stage.padded_size, self.mask).unwrap()

    def split(self, k: SupportsIndex) -> tuple[MicroStep[B_co], ...]:
        """`k` micro-steps, whose weighted mean losses sum to this step's."""
        whole, _ = self._held()
        parts = whole.micro_parts(natural("k", k, 1))
        built = [self._batch] if len(parts) == 1 else self._micro_batches
        if len(built) != len(parts):
            built = [UNBUILT] * len(parts)
        return tuple(map(MicroStep, repeat(whole), parts, built))

    def _facts(self) -> tuple[object, ...]:
        place = self.number, self.epoch, self.ends_epoch, self.global_size
        return place, super()._facts()

    def __reduce__(self) -> Reduced:
        stage = self._stage
        excerpt = _Excerpt(
            self._held()[0], stage.steps, stage.padded_size, self.checkpoint()
        )
        return reduced("step", stage=excerpt, index=self._index)

    def __repr__(self) -> str:
        place = f"number={self.number}, epoch={self.epoch}"
        return f"Step({place}, indices={brief(self.indices)})"


def global_batch_of(step: Step[Tree]) -> GlobalBatch:
    """What a step is made from."""
    return step._held()[0]


def with_batches(step: Step[Tree], batches: Sequence[Tree]) -> Step[Tree]:
    """The same step, with its batch or its micro-steps' built elsewhere."""
    if len(batches) == 1:
        return Step(step._stage, step._index, batches[0])
    return Step(step._stage, step._index, micro_batches=batches)


def built(step: Step[Tree], k: int) -> Step[Tree]:
    """The same step, with the batches of `split(k)` built anew."""
    if k == 1:
        return with_batches(step, [step._stage.build(step._index)])
    return with_batches(step, [micro.batch for micro in step.split(k)])


@stored("stage excerpt")
@attrs.frozen(eq=False)
class _Excerpt:
    """A `Stage` cut down to one step, which is all that its pickle needs."""

    whole: GlobalBatch
    steps: int
    padded_size: int
    saved: Checkpoint

    @property
    def number(self) -> int:
        return self.whole.epoch

    def global_batch(self, index: int) -> GlobalBatch:
        return self.whole

    def build(self, index: int) -> Tree:
        return self.whole.build(self.whole.part())

    def checkpoint(self, index: int) -> Checkpoint:
        return dict(self.saved)
