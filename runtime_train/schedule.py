"""`Schedule`: the order of every epoch, which no rank, collate or transform affects."""

import hashlib
from functools import cached_property
from typing import Any

import numpy as np

from .arguments import function
from .batches import Batches, batch_count
from .loader import DataLoader
from .orders import Order, as_indices, own_indices, require_within
from .permutation import lcg_jump, shuffle_refusal, shuffled_order
from .result import Err
from .samplers import Sampler
from .seeds import derive_rng

_HASHED_AT_ONCE = 2**16


class EpochOrder:
    """One epoch's indices into the loader's dataset, dropped samples included."""

    def __init__(self, epoch: int, indices: Order) -> None:
        self.epoch, self.indices = epoch, indices

    @cached_property
    def digest(self) -> str:
        """The start of the SHA-256 of the indices as little-endian 64-bit integers."""
        digest = hashlib.sha256()
        for at in range(0, len(self.indices), _HASHED_AT_ONCE):
            digest.update(as_indices(self.indices[at : at + _HASHED_AT_ONCE]).astype("<i8", copy=False).data)
        return digest.hexdigest()[:32]


class Schedule:
    """A loader and its sampler, checked, with the last two epochs read kept at hand.

    The cache is one tuple, replaced whole, so threads that share it can only repeat work.
    """

    def __init__(self, loader: DataLoader[Any], sampler: Sampler | None) -> None:
        _check(loader, sampler)
        self.loader, self.sampler = loader, sampler
        self.count = loader.dataset.size  # samples in an epoch
        self._recent: tuple[EpochOrder, ...] = ()
        if sampler is not None:
            self._recent = (EpochOrder(0, self._drawn(sampler, 0)),)
            self.count = len(self._recent[0].indices)
        self.steps = batch_count(self.count, loader.batch_size, loader.drop_last)
        if not self.steps:
            repair = "lower batch_size, or turn drop_last off" if self.count else "draw at least one"
            raise ValueError(f"an epoch of {self.count} samples has no batches; {repair}")

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_recent": ()}

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Schedule):
            return NotImplemented
        return (self.sampler, self.loader) == (other.sampler, other.loader)

    def global_size(self, index: int) -> int:
        """How many samples step `index` of an epoch has, over all ranks."""
        return min(self.loader.batch_size, self.count - index * self.loader.batch_size)

    def order(self, epoch: int) -> EpochOrder:
        """The order of `epoch`."""
        recent = self._recent
        for known in recent:
            if known.epoch == epoch:
                return known
        if self.sampler is not None:
            indices = self._drawn(self.sampler, epoch)
            if len(indices) != self.count:
                raise ValueError(
                    f"the sampler gave {len(indices)} indices in epoch {epoch} but {self.count} in "
                    "epoch 0; it must give the same count every epoch"
                )
        else:
            indices = self._shuffled(epoch, recent) if self.loader.shuffle else range(self.count)
        order = EpochOrder(epoch, indices)
        self._recent = (order, *recent[:1])
        return order

    def _shuffled(self, epoch: int, recent: tuple[EpochOrder, ...]) -> Order:
        """Lean's shuffles compose, so walk from the nearest known epoch, undoing them to go back."""
        unshuffled = EpochOrder(-1, range(self.count))
        nearest = min((unshuffled, *recent), key=lambda known: abs(known.epoch - epoch))
        indices = nearest.indices
        for later in range(nearest.epoch + 1, epoch + 1):
            indices = self._shuffle(later, indices)
        for undone in range(nearest.epoch, epoch, -1):
            before = np.empty(self.count, np.intp)
            before[self._shuffle(undone, unshuffled.indices)] = indices
            indices = before
        return indices

    def _shuffle(self, epoch: int, order: Order) -> Order:
        return shuffled_order(lcg_jump(self.loader.seed, epoch * self.count), order)[1]

    def _drawn(self, sampler: Sampler, epoch: int) -> Order:
        try:
            drawn = sampler(self.loader, derive_rng("sampler", self.loader.seed, epoch))
            indices = own_indices("the sampler's draw", drawn)
        except Exception as error:
            error.add_note(f"while drawing epoch {epoch} with sampler(loader, rng)")
            raise
        try:
            require_within(f"the sampler's draw for epoch {epoch}", indices, self.loader.dataset.size)
        except IndexError as error:  # from `run[i]`, that would read as the end of the run
            raise ValueError(str(error)) from None
        return indices


def _check(loader: DataLoader[Any], sampler: Sampler | None) -> None:
    if not isinstance(loader, DataLoader):
        raise TypeError(
            f"loader must be a runtime_train.DataLoader, not a {type(loader).__module__}."
            f"{type(loader).__name__}; build one with DataLoader(Dataset.of_arrays(...), batch_size)"
        )
    if isinstance(epoch := Batches.of(loader.dataset.data, loader.batch_size, list, "Run"), Err):
        raise ValueError(epoch.message)
    if loader.shuffle and (refusal := shuffle_refusal(loader.dataset.size)):
        raise ValueError(refusal)
    if sampler is not None:
        function("sampler", sampler, "in_order(indices) or weighted(weights)")
        if loader.shuffle:
            raise ValueError("a sampler replaces the shuffle; build the loader with shuffle=False")
