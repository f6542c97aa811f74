"""`Step`: one batch of a run, with its place, its seed and its checkpoint."""

from collections.abc import Callable, Sequence
from typing import (
    TYPE_CHECKING,
    Any,
    Generic,
    SupportsIndex,
    TypeAlias,
    TypeVar,
    overload,
)

import attrs
import numpy as np

from .._arrays.equality import equal
from .._arrays.frameworks import Array
from .._arrays.trees import Tree, copy_leaf
from .._base.arguments import natural
from .._base.display import brief
from .._base.indices import Mask, as_ints
from .._base.stored import Reduced, reduced, stored
from .._checkpoint.sealed import Checkpoint
from .._collate.pad_rows import OnHost, resized
from .block import Block, Part
from .pipeline import BatchRows

B = TypeVar("B")
B_co = TypeVar("B_co", covariant=True)

Build: TypeAlias = Callable[[int, Part | None], B]  # as `Block.build`

_UNBUILT: Any = object()


class _StepPart(Generic[B_co]):
    """What a step and a micro-step share: a part of the global batch."""

    # Not attrs records: one is made for every batch, and a frozen one costs thrice.
    __slots__ = ("_at", "_batch", "_block", "_build", "_part")

    def __init__(
        self, block: Block, at: int, build: Build[B_co], part: Part | None = None
    ) -> None:
        self._block = block
        self._at = at
        self._build = build
        self._part = part  # a step's is worked out when it is needed
        self._batch: B_co = _UNBUILT

    def _own(self) -> Part:
        return self._part or self._block.parts(self._at)[0]

    @property
    def batch(self) -> B_co:
        """The batch, built when first read. A collate's `Err` raises `ResultError`."""
        if self._batch is _UNBUILT:
            self._batch = self._build(self._at, self._part)
        return self._batch

    @property
    def indices(self) -> tuple[int, ...]:
        """Which samples of the dataset are its real rows."""
        start, real = self._block.bounds[self._at], self._own().real
        return tuple(
            as_ints(self._block.indices[start + real.start : start + real.stop])
        )

    @property
    def mask(self) -> Mask:
        """A bool for each row of `batch`: true where it is real, false on a filler."""
        return _mask(self._own())

    @property
    def seed(self) -> int:
        """A seed below 2**31, fixed by the loader's seed, its place and the rank."""
        block = self._block
        return block.pipeline.step_seed(block.first + self._at, *self._own().micro)

    @property
    def weight(self) -> float:
        """What to scale its mean loss by, for the ranks to average to the true mean."""
        return self._block.weight(self._at, self._own().real)

    def _facts(self) -> tuple[object, ...]:
        return self.indices, self.mask.tolist(), self.seed, self.weight

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, _StepPart):
            return NotImplemented
        return self._facts() == other._facts() and equal(self.batch, other.batch)

    if not TYPE_CHECKING:  # hidden, so that a type checker rejects this habit too

        def __iter__(self):
            raise TypeError("cannot unpack a Step; its batch is step.batch")


class MicroStep(_StepPart[B_co]):
    """One of the pieces of `Step.split`."""

    __slots__ = ()

    def __reduce__(self) -> Reduced:
        whole = self._block.excerpt(self._at)
        return reduced("micro-step", whole=whole, **self._own()._asdict())

    def __repr__(self) -> str:
        number = self._block.first + self._at
        return f"MicroStep(of={number}, indices={brief(self.indices)})"


class Step(_StepPart[B_co]):
    """One step of a `Run`, on one rank. Slicing and sharding do not renumber it."""

    __slots__ = ()

    @property
    def number(self) -> int:
        """The step's place in the run, from 0."""
        return self._block.first + self._at

    @property
    def epoch(self) -> int:
        """Its epoch, from 0."""
        return self._block.epoch

    @property
    def index(self) -> int:
        """Its place among the epoch's steps, from 0."""
        return self.number - self._block.epoch_steps.start

    @property
    def ends_epoch(self) -> bool:
        """Whether it has the epoch's last batch."""
        return self.number + 1 == self._block.epoch_steps.stop

    @property
    def global_size(self) -> int:
        """How many samples all the ranks hold."""
        return self._block.size(self._at)

    def checkpoint(self) -> Checkpoint:
        """A small dict of bools and ints, from which `Run.resume` goes on."""
        block = self._block
        assert block.checkpoint is not None
        return block.checkpoint(block.first + self._at + 1)

    @overload
    def padded(self: "Step[OnHost]") -> tuple[OnHost, Mask]: ...
    @overload
    def padded(self) -> tuple[B_co, Array]: ...
    def padded(self) -> tuple[Tree, Array]:
        """The batch at one size for every rank and step, and its real rows' mask."""
        block, (real, fillers, _) = self._block, self._own()
        is_full = len(real) == block.padded_size and not fillers
        if is_full and block.full_mask is not None:
            return self.batch, copy_leaf(block.full_mask)
        batch, mask = resized(*self._fitted(block.padded_size)).unwrap()
        if is_full and block.pipeline.keeps_rows:
            block.full_mask = copy_leaf(mask)
        return batch, mask

    def _fitted(self, size: int) -> tuple[B_co, int, Mask]:
        """If no row has terms and there is no room for a filler, it replaces one."""
        part = self._own()
        if part.fillers and len(part.real) == size:
            part = Part(part.real[:-1], 1)
            return self._build(self._at, part), size, _mask(part)
        return self.batch, size, _mask(part)

    def split(self, k: SupportsIndex) -> tuple[MicroStep[B_co], ...]:
        """`k` micro-steps, whose weighted mean losses sum to this step's."""
        block, at = self._block, self._at
        parts = block.parts(at, natural("k", k, 1))
        build = self._build if len(parts) > 1 else lambda *_: self.batch
        return tuple([MicroStep(block, at, build, part) for part in parts])

    def _facts(self) -> tuple[object, ...]:
        place = self.number, self.epoch, self.ends_epoch, self.global_size
        return place, super()._facts()

    def __reduce__(self) -> Reduced:
        stage = {
            "whole": self._block.excerpt(self._at),
            "steps": len(self._block.epoch_steps),
            "padded_size": self._block.padded_size,
            "saved": self.checkpoint(),
        }
        return reduced("step", stage=stage, index=self.index)

    def __repr__(self) -> str:
        place = f"number={self.number}, epoch={self.epoch}"
        return f"Step({place}, indices={brief(self.indices)})"


def _mask(part: Part) -> Mask:
    return np.frombuffer(bytearray(b"\1" * len(part.real) + b"\0" * part.fillers), bool)


def rows_of(step: Step[object] | MicroStep[object]) -> BatchRows:
    """What a `Builder` makes its batch from."""
    return step._block.batch_rows(step._at, step._own())


def with_builder(step: Step[object], build: Callable[[BatchRows], B]) -> Step[B]:
    """The same step, whose batch and micro-batches `build` makes when they are read."""
    block = step._block

    def build_part(at: int, part: Part | None) -> B:
        return build(block.batch_rows(at, part or step._own()))

    return Step(block, step._at, build_part)


def with_batches(step: Step[B], batches: Sequence[B]) -> Step[B]:
    """The same step, with the batches of `split(len(batches))` built already."""
    block, build = step._block, step._build
    if len(batches) == 1:
        whole = Step(block, step._at, build)
        (whole._batch,) = batches
        return whole
    built = dict(zip(block.parts(step._at, len(batches)), batches, strict=True))

    def look_up(at: int, part: Part | None) -> B:
        return built[part] if part in built else build(at, part)

    return Step(block, step._at, look_up)


@stored("stage excerpt")  # as release 0.2.0 stored a step's `stage`
def _stage(**stage: object) -> dict[str, object]:
    return stage


@stored("step")
def _step(stage: dict[str, Any], index: int) -> Step[Tree]:
    start = stage["whole"].first - index
    block = attrs.evolve(
        stage["whole"],
        epoch_steps=range(start, start + stage["steps"]),
        padded_size=stage["padded_size"],
        checkpoint=lambda _: dict(stage["saved"]),
    )
    return Step(block, 0, block.build)


@stored("micro-step")
def _micro_step(whole: Block, **part: Any) -> MicroStep[Tree]:
    return MicroStep(whole, 0, whole.build, Part(**part))
