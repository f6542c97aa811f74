"""`Phase`: a stretch of steps under one dataset, sampler and batch size.

Each but the first is begun by a `Change`, which is what `Run.then` was given.
"""

import sys
import zlib
from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

import attrs
import numpy as np
from numpy.typing import NDArray

from .._base.indices import (
    Floats,
    Indices,
    Mask,
    Order,
    as_indices,
    bounds_of,
    compose,
    evenly_spaced,
    order_digest,
    require_within,
)
from .._order.draws import shuffled_within
from .._order.epoch import BLOCK, Computed, Cuts, Even, Uneven
from .._order.mixture import Mixture
from .._order.per_sample import require_one_each
from .._order.samplers import Reshuffled
from .._order.seeds import derive_rng
from .._storage.view import view_of
from ..dataset import Dataset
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


class Change(NamedTuple):
    """What is `None` stays as it was."""

    at: int
    batch_size: int | None = None
    sampler: Sampler | None = None
    dataset: Dataset[object] | None = None
    counts: Floats | None = None
    skip: int | None = None
    without: Indices | None = None

    @property
    def draws_anew(self) -> bool:
        """Whether it has a sampler or a dataset."""
        return self.sampler is not None or self.dataset is not None

    def less_what_holds(self, phase: Phase) -> "Change":
        """Only what differs from the phase in force."""
        loader = phase.loader
        batch_size = None if self.batch_size == loader.batch_size else self.batch_size
        dataset = None if self.dataset is loader.dataset else self.dataset
        sampler, without = self.sampler, self.without
        is_same = callable(sampler) and sampler == phase.sampler
        if is_same and dataset is None and batch_size is None:
            sampler = None
        if without is not None and not len(without) and dataset is None:
            without = None
        skip = self.skip or None
        return Change(self.at, batch_size, sampler, dataset, self.counts, skip, without)


def first_phase(
    loader: DataLoader[object], sampler: Sampler | None, counts: Floats | None
) -> Phase:
    """The phase that a run begins with."""
    epochs = Epochs(loader, sampler)
    _check_data(loader.dataset, sampler, counts)
    return Phase(
        rest=epochs.cuts,
        cuts=epochs.cuts,
        loader=loader,
        sampler=sampler,
        epochs=epochs,
        counts=counts,
    )


def changed(phases: Phases, change: Change) -> Phases:
    """The phases, with the one that a change begins after them."""
    old = phases.all[-1]
    loader = attrs.evolve(
        old.loader,
        dataset=old.loader.dataset if change.dataset is None else change.dataset,
        batch_size=change.batch_size or old.loader.batch_size,
        shuffle=old.loader.shuffle and change.sampler is None,
    )
    sampler = _sampler(old, change)
    epoch, index = old.place(change.at + (change.skip or 0))
    origin, rest = old.cuts_in(epoch)
    (passed,) = rest.between(range(index, index))
    position = origin + passed

    # A mixture after a mixture goes on with its stream, and its epoch if it is given.
    progress = _progress(old.epochs, sampler, epoch, position)
    if change.draws_anew and (progress is None or change.sampler is None):
        epoch += position > 0 or phases.start_of(epoch) < change.at
        position = 0
    epochs = old.epochs
    if isinstance(sampler, Mixture):
        afresh = [0, *(epoch * size for size in sampler.sizes)]  # in new orders
        going_on = sampler.going_on(progress or afresh, epoch, position)
        epochs = Epochs(loader, going_on, epoch, epochs)
    elif change.draws_anew:
        epochs = Epochs(loader, sampler, epoch, epochs)

    cuts = epochs.cuts
    if isinstance(cuts, Even):
        cuts = Even.of(epochs.count, loader.batch_size, loader.drop_last)
        left = max(epochs.count - position, 0)
        rest = Even.of(left, loader.batch_size, loader.drop_last)
    elif change.draws_anew:
        rest = cuts
    elif isinstance(rest, Uneven) and change.batch_size is None:
        rest = Uneven(rest.bounds[index:] - passed)
    else:
        raise ValueError(
            "the sampler gives its own batches, which batch_size cannot cut again; "
            "give sampler= with it, to begin a new epoch at that size"
        )

    counts = _counts(old, change)
    if change.draws_anew or change.counts is not None:
        _check_data(loader.dataset, sampler, counts)
    phase = Phase(
        first=change.at,
        epoch=epoch,
        position=position,
        rest=rest,
        cuts=cuts,
        loader=loader,
        sampler=sampler,
        epochs=epochs,
        counts=counts,
        without=_without(old, change, loader.dataset.size, progress is not None),
        digest=_digest(change, epochs, epoch, old.digest * (old.first == change.at)),
    )
    if sum(map(len, phase.without)) >= loader.dataset.size:
        _ = phase.filler  # which raises if no sample is left
    return Phases(*phases.all, phase)


def _sampler(old: Phase, change: Change) -> Sampler | None:
    """A mixture checks a new dataset, and `reshuffled` holds nothing of the old."""
    if change.sampler is not None:
        return change.sampler
    suits_any = old.sampler is None or isinstance(old.sampler, Mixture | Reshuffled)
    if change.dataset is not None and not suits_any:
        raise ValueError(
            "the run's sampler may hold weights, lengths or indices of its old "
            "dataset; give sampler= with dataset="
        )
    return old.sampler


def _counts(old: Phase, change: Change) -> Floats | None:
    if change.counts is not None:
        return change.counts
    if change.dataset is not None and old.counts is not None:
        raise ValueError(
            "the run has counts for its old dataset; give counts= with dataset="
        )
    return old.counts


def _without(
    old: Phase, change: Change, size: int, keeps_parts: bool
) -> tuple[Indices, ...]:
    earlier = old.without
    if earlier and change.dataset is not None and not keeps_parts:
        if change.without is None:
            raise ValueError(
                "the indices that were left out belong to the old dataset; give "
                "without= for the new one with it, or without=[] to read all of it"
            )
        earlier = ()
    if change.without is None or not len(change.without):
        return earlier
    require_within("without", change.without, size)
    return *earlier, change.without


def _digest(change: Change, epochs: Epochs, epoch: int, start: int) -> int:
    """31 bits that tell changes apart. A new dataset is known here by its size."""
    drawn = ""
    if isinstance(change.sampler, Mixture):
        mixture = change.sampler
        drawn = " ".join(map(str, [*mixture.sizes, *mixture.shares, mixture.count]))
    elif change.sampler is not None:
        drawn = str(epochs[epoch].digest())
    size = None if change.dataset is None else change.dataset.size
    without = None if change.without is None else order_digest(change.without)
    facts = f"{change.batch_size} {size} {change.skip} {without} {drawn}"
    return zlib.crc32(facts.encode(), start) % 2**31


def _progress(
    old: Epochs, sampler: Sampler | None, epoch: int, position: int
) -> list[int] | None:
    """How far a mixture has come at this place, if another mixture follows it."""
    if not (isinstance(old.sampler, Mixture) and isinstance(sampler, Mixture)):
        return None
    before, now = old.sampler.sizes, sampler.sizes
    if len(now) < len(before):
        raise ValueError(
            f"the mixture had {len(before)} parts, and this one has {len(now)}; parts "
            "are matched by place, so keep each, with a weight of 0 to drop it"
        )
    for part, (was, new) in enumerate(zip(before, now, strict=False)):
        if was != new:
            raise ValueError(
                f"part {part} of the mixture had size {was}, and now has {new}; keep "
                "it as it was, with new parts after the old, and use without= to "
                "leave samples out"
            )
    _require_same_parts(old.sampler.datasets, sampler.datasets)
    return old.sampler.progress(old.loader, epoch, position)


def _require_same_parts(
    before: Sequence[Dataset[object]], now: Sequence[Dataset[object]]
) -> None:
    """A place in one part means nothing in another. One may have been loaded again."""
    for part, (was, new) in enumerate(zip(before, now, strict=False)):
        if new is was:
            continue
        difference = view_of(was).fingerprint().difference(view_of(new).fingerprint())
        if any(new is other for other in before):
            difference = "it had another place"
        if difference:
            raise ValueError(
                f"part {part} of the mixture is now other data: {difference}; keep it "
                "as it was, and use without= to leave samples out. If you mended "
                "samples in place, build the run on those and resume with "
                "same_data=False"
            )


def _check_data(
    dataset: Dataset[object], sampler: Sampler | None, counts: Floats | None
) -> None:
    if counts is not None:
        require_one_each("counts", counts, dataset)
    if isinstance(sampler, Mixture) and not _is_joined_as(dataset, sampler):
        raise ValueError(
            "the dataset's parts are shuffled, or are not the mixture's in its order, "
            "so the shares would be wrong; use concat(parts), or a lazy_map of it"
        )


def _is_joined_as(dataset: Dataset[object], mixture: Mixture) -> bool:
    """By a probe of each part. With sizes alone, only a known concat can be judged."""
    view, bounds = view_of(dataset), bounds_of(mixture.sizes)
    for start, part in zip(bounds.tolist(), mixture.datasets, strict=False):
        own = view_of(part)
        probed = evenly_spaced(own.size, 8)
        if view.origins_of(start + probed).pairs() != own.origins_of(probed).pairs():
            return False
    sizes = view.store.part_sizes
    if mixture.datasets or sorted(sizes) != sorted(mixture.sizes):
        return True
    positions = evenly_spaced(view.size, 256)
    meant = bounds.searchsorted(positions, "right").tolist()
    found = bounds_of(sizes).searchsorted(compose(view.order, positions), "right")
    return len(set(zip(meant, found.tolist(), strict=True))) == len(set(meant))
