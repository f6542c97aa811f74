"""`Step`: one batch of a run, as a place in a `Block` of steps looked up together."""

from collections.abc import Callable, Sequence
from functools import cached_property
from math import fsum
from typing import (
    TYPE_CHECKING,
    Any,
    Generic,
    NamedTuple,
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
from .._base.indices import Floats, Mask, Order, as_indices, as_ints, compose
from .._base.stored import Reduced, StandIn, reduced, stored
from .._checkpoint.sealed import Checkpoint
from .._collate.pad_rows import OnHost, resized
from .._collate.protocol import Reader
from .._order.shard import Shard
from .._storage.batches import build, reader
from .._storage.view import View
from .pipeline import BatchRows, Pipeline

B = TypeVar("B")
B_co = TypeVar("B_co", covariant=True)

Build: TypeAlias = Callable[[int, "Part | None"], B]  # as `Block.build`

_UNBUILT: Any = object()


class Part(NamedTuple):
    """What a step or a micro-step holds: rows of the global batch, then fillers."""

    real: range
    fillers: int
    micro: tuple[int, ...] = ()  # for micro-step `j` of `k`, `(k, j)`


@attrs.define(eq=False, slots=False, on_setattr=attrs.setters.NO_OP)
class Block:
    """Steps of one epoch and phase, looked up together so that each costs little.

    Step `first + at` has the rows from `bounds[at]` to `bounds[at + 1]`, on all ranks
    together. If a step has none, the block's last row is a spare, to be its filler.
    """

    pipeline: Pipeline
    first: int
    epoch: int
    bounds: list[int]
    indices: Order  # of each row, into the dataset
    positions: Order  # of each row, in the epoch
    samples: View[Tree]
    counts: Floats | None
    # A micro-step's pickle has none of these three.
    epoch_steps: range = range(0)  # their numbers, if no later change cuts it short
    padded_size: int = 0
    checkpoint: Callable[[int], Checkpoint] | None = None  # after so many steps
    # What `padded` gave as the mask of a step that needed no padding.
    full_mask: Array | None = attrs.field(init=False, default=None)
    _parts: dict[tuple[int, int], list[Part]] = attrs.field(init=False, factory=dict)

    def size(self, at: int) -> int:
        """How many samples a step has, on all ranks together."""
        return self.bounds[at + 1] - self.bounds[at]

    def parts(self, at: int, k: int = 1) -> Sequence[Part]:
        """This rank's rows of a step, in `k` runs that differ by at most one."""
        size = self.size(at)
        parts = self._parts.get((size, k))
        if parts is None:
            parts = self._parts[size, k] = _parts(self.pipeline, size, k)
        if self.counts is None or not self._may_lack_terms:
            return parts
        # A mean over no terms is NaN, which a weight of 0 would not cancel.
        terms = self._terms(at)
        return [
            part
            if any(terms[part.real.start : part.real.stop]) or not any(terms)
            else part._replace(fillers=1)
            for part in parts
        ]

    def weight(self, at: int, real: range) -> float:
        """These rows' share of the terms of the loss, times the number of ranks."""
        ranks = self.pipeline.shard.world_size
        if self.counts is None:
            return len(real) * ranks / (self.size(at) or 1)
        terms = self._terms(at)
        if len(real) == len(terms):
            return float(ranks * any(terms))
        return fsum(terms[real.start : real.stop]) * ranks / (fsum(terms) or 1)

    def _terms(self, at: int) -> Sequence[float]:
        assert self.counts is not None
        return self.counts.data[self.bounds[at] : self.bounds[at + 1]]

    def filler(self, at: int) -> int:
        """The row that a step's fillers repeat: its first that adds to the loss."""
        if not self.size(at):
            return len(self.indices) - 1
        if self.counts is None:
            return self.bounds[at]
        return self.bounds[at] + int(np.greater(self._terms(at), 0).argmax())

    def rows(self, at: int, part: Part) -> Order:
        """The block's rows that make up a part, fillers included."""
        start = self.bounds[at]
        real = range(start + part.real.start, start + part.real.stop)
        if not part.fillers:
            return real
        return np.append(as_indices(real), [self.filler(at)] * part.fillers)

    def batch_rows(self, at: int, part: Part) -> BatchRows:
        """The same, by their indices and positions."""
        rows = self.rows(at, part)
        indices, positions = compose(self.indices, rows), compose(self.positions, rows)
        return BatchRows(self.first + at, part.micro, self.epoch, indices, positions)

    def build(self, at: int, part: Part | None = None) -> Tree:
        """The batch of a part; by default, of all that this rank holds of the step."""
        pipeline, number = self.pipeline, self.first + at
        start, stop = self.bounds[at], self.bounds[at + 1]
        if part or not self._is_plain or start == stop:
            part = part or self.parts(at)[0]
            if part.fillers or pipeline.transform is not None:
                samples = self.samples.pick(self.rows(at, part))
                return pipeline.build(samples, self.batch_rows(at, part))
            start, stop = start + part.real.start, start + part.real.stop
        batch = build(self._read, self.indices, slice(start, stop), "step", number)
        if pipeline.batch_transform is None:
            return batch
        return pipeline.finished(batch, number, part.micro if part else ())

    @cached_property
    def _is_plain(self) -> bool:
        """Whether a step is all of its rows, collated as they are."""
        return self.pipeline.shard.world_size == 1 and self.pipeline.transform is None

    @cached_property
    def _may_lack_terms(self) -> bool:
        """Whether a part could have no terms, in a run that trains with no mask."""
        assert self.counts is not None
        return self.pipeline.idle in ("refuse", "fill") and not self.counts.all()

    @cached_property
    def _read(self) -> Reader:
        return reader(self.samples, self.pipeline.collate)

    def excerpt(self, at: int) -> StandIn:
        """What unpickles as a block of one step, with no samples but its own."""
        size = self.size(at)
        rows = self.rows(at, Part(range(size), fillers=not size))
        return StandIn(
            "global batch",
            recipe=self.pipeline,
            number=self.first + at,
            epoch=self.epoch,
            size=size,
            indices=compose(self.indices, rows),
            positions=compose(self.positions, rows),
            samples=self.samples.pick(rows),
            counts=None if self.counts is None else self.counts[as_indices(rows)],
        )


@stored("global batch")
def _one_step(
    recipe: Pipeline,
    number: int,
    epoch: int,
    indices: Order,
    samples: View[Tree],
    counts: Floats | None,
    size: int = 0,
    positions: Order = range(0),
    start: int | None = None,  # release 0.2.0 stored this in place of those two
) -> Block:
    if start is not None:
        size, positions = len(indices), range(start, start + len(indices))
    return Block(recipe, number, epoch, [0, size], indices, positions, samples, counts)


def _parts(pipeline: Pipeline, size: int, k: int) -> list[Part]:
    """A part with no rows is one filler."""
    pipeline.require_work_for_all(size)
    own = pipeline.rows(size)
    parts = []
    for j in range(k):
        run = Shard(j, k).part(len(own))
        rows = own[run.start : run.stop]
        real = range(size)[rows.start : rows.stop]
        fillers = len(rows) - len(real) if rows else 1
        parts.append(Part(real, fillers, (k, j) if k > 1 else ()))
    return parts


class StepPart(Generic[B_co]):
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
        real, fillers, _ = self._own()
        return np.frombuffer(bytearray(b"\1" * len(real) + b"\0" * fillers), bool)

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
        if not isinstance(other, StepPart):
            return NotImplemented
        return self._facts() == other._facts() and equal(self.batch, other.batch)

    if not TYPE_CHECKING:  # hidden, so that a type checker rejects this habit too

        def __iter__(self):
            raise TypeError("cannot unpack a Step; its batch is step.batch")


class MicroStep(StepPart[B_co]):
    """One of the pieces of `Step.split`."""

    __slots__ = ()

    def __reduce__(self) -> Reduced:
        whole = self._block.excerpt(self._at)
        return reduced("micro-step", whole=whole, **self._own()._asdict())

    def __repr__(self) -> str:
        number = self._block.first + self._at
        return f"MicroStep(of={number}, indices={brief(self.indices)})"


class Step(StepPart[B_co]):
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
        fitted = self._fitted(block.padded_size)
        batch, mask = resized(fitted.batch, block.padded_size, fitted.mask).unwrap()
        if is_full and block.pipeline.keeps_rows:
            block.full_mask = copy_leaf(mask)
        return batch, mask

    def _fitted(self, size: int) -> StepPart[B_co]:
        """If no row has terms and there is no room for a filler, it replaces one."""
        real, fillers, _ = self._own()
        if fillers and len(real) == size:
            return MicroStep(self._block, self._at, self._build, Part(real[:-1], 1))
        return self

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


def rows_of(step: StepPart[object]) -> BatchRows:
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
    block = step._block
    built = dict(zip(block.parts(step._at, len(batches)), batches, strict=True))

    def look_up(at: int, part: Part | None) -> B:
        own = part or step._own()
        return built[own] if own in built else step._build(at, part)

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
