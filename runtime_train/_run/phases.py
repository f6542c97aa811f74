"""`Phase`: a stretch of steps under one dataset, sampler and batch size."""

import sys
from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from functools import cached_property

import attrs
import numpy as np
from numpy.typing import NDArray

from .._base.indices import Floats, Indices, Mask, Order, as_indices, compose
from .._order.cuts import Cuts, Even
from .._order.epoch import BLOCK, Computed
from .._order.permutations import shuffled_within
from .._order.seeds import derive_rng
from ..loader import DataLoader
from .epochs import Epochs, Sampler

_LOOKED_UP = 2**16  # how many samples a block has, unless their order is computed


@attrs.frozen(eq=False, slots=False, kw_only=True)
class Phase:
    """Its steps are the rest of one epoch, and then whole epochs without end."""

    first: int = 0  # the number of its first step
    epoch: int = 0  # which is in this epoch,
    position: int = 0  # begins at this position,
    rest: Cuts  # and is the first of these, which count from there
    cuts: Cuts  # of a whole epoch
    loader: DataLoader[object]
    sampler: Sampler | None
    epochs: Epochs  # whose loader may have an earlier batch size
    counts: Floats | None
    without: tuple[Indices, ...] = ()
    digest: int = 0  # of the changes at step `first`

    def __attrs_post_init__(self) -> None:
        if not self.cuts.steps:
            repair = "lower batch_size, or turn drop_last off"
            if not self.epochs.count:
                repair = "draw at least one"
            raise ValueError(
                f"an epoch of {self.epochs.count} samples has no batches; {repair}"
            )

    def place(self, number: int) -> tuple[int, int]:
        """A step's epoch, and how many of this phase's steps come before it there."""
        index = number - self.first
        if index < self.rest.steps:
            return self.epoch, index
        later, index = divmod(index - self.rest.steps, self.cuts.steps)
        return self.epoch + 1 + later, index

    def start_of(self, epoch: int) -> int:
        """The number of its first step in an epoch."""
        if epoch <= self.epoch:
            return self.first
        return self.first + self.rest.steps + (epoch - self.epoch - 1) * self.cuts.steps

    def cuts_in(self, epoch: int) -> tuple[int, Cuts]:
        """Its first position in an epoch, and its cuts from there."""
        if epoch == self.epoch:
            return self.position, self.rest
        return 0, self.cuts if isinstance(self.cuts, Even) else self.epochs[epoch].cuts

    @property
    def largest(self) -> int:
        """The most samples that a step can have."""
        return self.cuts.largest if self.epochs.alike else self.loader.batch_size

    def smallest(self, stop: int) -> int:
        """The size of its smallest batch before step `stop`, if epochs are alike."""
        steps = stop - self.first
        stretches = (self.rest, steps), (self.cuts, steps - self.rest.steps)
        return min(cuts.smallest(n) for cuts, n in stretches if n > 0 and cuts.steps)

    def look_up(self, numbers: range) -> tuple[int, list[int], Order, Order]:
        """The epoch, bounds, indices and positions of a `Block` of these steps."""
        epoch, index = self.place(numbers.start)
        origin, cuts = self.cuts_in(epoch)
        edges = cuts.between(range(index, index + len(numbers)))
        bounds = [edge - edges[0] for edge in edges]
        positions: Order = range(origin + edges[0], origin + edges[-1])
        order = self.epochs[epoch].order
        indices: Order = order[origin + edges[0] : origin + edges[-1]]
        if isinstance(order, Computed) and order.in_turns:
            rng = derive_rng("rows", self.loader.seed, epoch)
            rows = shuffled_within(rng, as_indices(positions), np.diff(bounds))
            indices, positions = compose(indices, rows), compose(positions, rows)
        if self.without:
            rows = np.flatnonzero(~self._is_left_out(as_indices(indices)))
            bounds = rows.searchsorted(bounds).tolist()
            rows = np.resize(rows, len(indices))  # as JAX compiles for each length
            indices, positions = compose(indices, rows), compose(positions, rows)
        if (self.without or not self.epochs.alike) and len(set(bounds)) < len(bounds):
            indices = np.append(as_indices(indices), self.filler)
            positions = np.append(as_indices(positions), len(order))
        return epoch, bounds, indices, positions

    def count_larger(self, numbers: range, size: int) -> int:
        """How many of these steps have more than `size` samples."""
        if self.without or not self.epochs.alike:
            blocks = map(self.look_up, self.blocks(numbers))
            return sum(int((np.diff(block[1]) > size).sum()) for block in blocks)

        def before(number: int) -> int:
            epoch, index = self.place(number)
            count = bisect_left(self.cuts_in(epoch)[1].larger_than(size), index)
            if epoch == self.epoch:
                return count
            whole = (epoch - self.epoch - 1) * len(self.cuts.larger_than(size))
            return len(self.rest.larger_than(size)) + whole + count

        return before(numbers.stop) - before(numbers.start)

    def blocks(self, numbers: range) -> Iterator[range]:
        """These steps, in runs that lie near enough to be looked up together."""
        while numbers:
            epoch, _ = self.place(numbers[0])
            end = self.start_of(epoch + 1)
            if numbers.step < 0:
                end = self.start_of(epoch) - 1
            if isinstance(self.cuts, Even):
                is_computed = isinstance(self.epochs[epoch].order, Computed)
                reach = -(-(BLOCK if is_computed else _LOOKED_UP) // self.cuts.largest)
                end = min(max(end, numbers[0] - reach), numbers[0] + reach)
            block = _up_to(end, numbers)
            yield block
            numbers = numbers[len(block) :]

    @cached_property
    def filler(self) -> int:
        """What an empty step holds: the first sample left, with terms if any has."""
        enough = sum(map(len, self.without)) + 1
        indices = np.arange(min(enough, self.loader.dataset.size))
        if self.counts is not None:
            indices = np.append(np.flatnonzero(self.counts)[:enough], indices)
        if self.without:
            indices = indices[~self._is_left_out(indices)]
        if not len(indices):
            raise ValueError("without leaves out every sample; keep at least one")
        return int(indices[0])

    def _is_left_out(self, indices: Indices) -> Mask:
        """A bit for each value of the low bits clears most indices with no search."""
        ascending, bits = self._left_out
        words = bits.take(indices >> 3 & len(bits) - 1)
        found: Mask = (words >> (indices.astype(np.uint8) & 7) & 1).view(bool)
        if 8 * len(bits) < self.loader.dataset.size:
            unsure = indices[found]
            nearest = ascending.take(ascending.searchsorted(unsure), mode="clip")
            found[found] = nearest == unsure
        return found

    @cached_property
    def _left_out(self) -> tuple[Indices, NDArray[np.uint8]]:
        ascending = np.sort(np.concatenate(self.without), kind="stable")
        slots = min(32 * len(ascending), self.loader.dataset.size)
        flags = np.zeros(2 ** slots.bit_length(), bool)
        flags[ascending & len(flags) - 1] = True
        return ascending, np.packbits(flags, bitorder="little")


class Phases:
    """A run's phases in order. Each lasts until the next begins."""

    def __init__(self, *phases: Phase) -> None:
        self.all = phases
        self.firsts = [phase.first for phase in phases]
        self._stops = [*self.firsts[1:], sys.maxsize]

    def at(self, number: int) -> Phase:
        """The phase of a step."""
        return self.all[bisect_right(self.firsts, number) - 1]

    def epoch_of(self, number: int) -> int:
        """The epoch of a step."""
        return self.at(number).place(number)[0]

    def start_of(self, epoch: int) -> int:
        """How many steps come before an epoch."""
        later = bisect_left(self.all, epoch, key=lambda phase: phase.epoch)
        if later == len(self.all):
            return self.all[-1].start_of(epoch)
        return later and min(self.all[later - 1].start_of(epoch), self.firsts[later])

    def epoch_steps(self, epoch: int) -> range:
        """The numbers of an epoch's steps. A long `skip` may have left it none."""
        return range(self.start_of(epoch), self.start_of(epoch + 1))

    def split(self, numbers: range) -> Iterator[tuple[Phase, range]]:
        """Each phase that these steps meet, with those of them that are its own."""
        while numbers:
            at = bisect_right(self.firsts, numbers[0]) - 1
            end = self._stops[at] if numbers.step > 0 else self.firsts[at] - 1
            phase, own = self.all[at], _up_to(end, numbers)
            yield phase, own
            numbers = numbers[len(own) :]


def _up_to(end: int, numbers: range) -> range:
    """Those that come before `end`, in their own direction."""
    return numbers[: len(range(numbers[0], end, numbers.step))]
