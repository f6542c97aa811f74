"""`Change`: what `Run.then` was given, and the phase that it begins."""

import zlib
from typing import NamedTuple

import attrs

from .._base.indices import (
    Floats,
    Indices,
    bounds_of,
    compose,
    evenly_spaced,
    order_digest,
    require_within,
)
from .._order.cuts import Even, Uneven
from .._order.mixture import Mixture
from .._order.per_sample import require_one_each
from .._storage.samples import view_of
from ..dataset import Dataset
from ..loader import DataLoader
from .epochs import Epochs, Sampler
from .phases import Phase, Phases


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
    sampler = old.sampler if change.sampler is None else change.sampler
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
    return old.sampler.progress(old.loader, epoch, position)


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
