"""`Block`: the samples of some consecutive steps, and each rank's part of them."""

from collections.abc import Callable, Sequence
from functools import cached_property
from math import fsum
from typing import NamedTuple

import attrs
import numpy as np

from .._arrays.frameworks import Array
from .._arrays.trees import Tree
from .._base.indices import Floats, Order, as_indices, compose
from .._base.stored import StandIn, stored
from .._checkpoint.sealed import Checkpoint
from .._collate.protocol import Reader
from .._order.shard import Shard
from .._storage.batches import build, reader
from .._storage.view import View
from .pipeline import BatchRows, Pipeline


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
