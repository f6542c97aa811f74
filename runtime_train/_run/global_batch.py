"""`GlobalBatch`: the samples that all ranks hold at one step, and a part of them."""

from collections.abc import Callable
from typing import NamedTuple, TypeAlias

import numpy as np

from .._arrays.trees import Tree
from .._base.indices import Floats, Order, as_indices, as_ints, compose
from .._base.stored import Reduced, reduced, stored
from .._order.shard import Shard
from .._storage.batches import build, reader
from .._storage.view import View
from .recipe import Recipe


class Part(NamedTuple):
    """What a step or a micro-step holds: rows of the global batch, then repeats."""

    real: range
    fillers: int
    micro: tuple[int, ...] = ()  # for micro-step `j` of `k`, `(k, j)`


@stored("global batch")
class GlobalBatch(NamedTuple):
    """All that a step is made from, so it pickles at the size of its own samples."""

    recipe: Recipe
    number: int
    epoch: int
    start: int  # its position in the epoch
    indices: Order  # into the loader's dataset
    samples: View[Tree]
    counts: Floats | None

    def part(self) -> Part:
        """What this rank holds."""
        return self._filled(self.recipe.rows(len(self.indices)))

    def micro_parts(self, k: int) -> list[Part]:
        """This rank's rows in `k` runs that differ by at most one."""
        if k == 1:
            return [self.part()]
        rows = self.recipe.rows(len(self.indices))
        runs = [Shard(j, k).part(len(rows)) for j in range(k)]
        return [
            self._filled(rows[run.start : run.stop], k, j) for j, run in enumerate(runs)
        ]

    def _filled(self, rows: range, *micro: int) -> Part:
        real = range(len(self.indices))[rows.start : rows.stop]
        fillers = len(rows) - len(real)
        # A mean over no terms is NaN, which a weight of 0 would not cancel.
        trains_unmasked = self.recipe.idle in ("refuse", "fill")
        no_terms = trains_unmasked and self._terms(real) == 0 < self._terms()
        if not rows or no_terms:
            fillers = 1
        return Part(real, fillers, micro)

    def weight(self, part: Part) -> float:
        """The part's share of the terms of the loss, times the number of ranks."""
        total = self._terms()
        if total == 0:
            return 0.0
        return self._terms(part.real) * self.recipe.shard.world_size / total

    def _terms(self, rows: range | None = None) -> float:
        if rows is None:
            rows = range(len(self.indices))
        if self.counts is None:
            return len(rows)
        return float(self.counts[rows.start : rows.stop].sum())

    def build(self, part: Part) -> Tree:
        """The part's batch. A filler is the first sample that adds to the loss."""
        rows: Order = part.real
        if part.fillers:
            filler = 0 if self.counts is None else (self.counts > 0).argmax()
            rows = np.append(as_indices(rows), [filler] * part.fillers)
        recipe = self.recipe
        indices = compose(self.indices, rows)
        samples = self.samples.pick(rows)

        def read(cut: slice) -> Tree:
            if recipe.transform is None:
                return reader(samples, recipe.collate)(cut)
            positions = [self.start + row for row in as_ints(rows)]
            placed = zip(samples.read(), as_ints(indices), positions, strict=True)
            return recipe.collate(recipe.transformed(placed, self.epoch))

        batch = build(read, indices, slice(None), "step", self.number)
        return recipe.finished(batch, self.number, *part.micro)

    def __reduce__(self) -> Reduced:
        return reduced("global batch", **self._asdict())


def global_batch(
    recipe: Recipe,
    dataset: View[Tree],
    counts: Floats | None,
    number: int,
    epoch: int,
    start: int,
    indices: Order,
) -> GlobalBatch:
    """The samples at these indices, which begin at `start` in their epoch."""
    if counts is not None:
        counts = counts[as_indices(indices)]
    samples = dataset.pick(indices)
    return GlobalBatch(recipe, number, epoch, start, indices, samples, counts)


MakeBatch: TypeAlias = Callable[[int, int, int, Order], GlobalBatch]  # from `number` on
