"""`Schedule`: every epoch's order and cuts, which no rank or collate affects."""

from collections.abc import Callable, Iterable
from typing import Any, SupportsIndex, TypeAlias

import numpy as np
from numpy.random import Generator

from .._base.arguments import function
from .._base.display import type_name
from .._base.indices import Order, own_indices, require_within
from .._order.cuts import Cuts, Even
from .._order.epoch import Computed, Epoch
from .._order.seeds import derive_rng
from .._storage.samples import view_of
from .._storage.shuffle import lcg_jump, shuffle_refusal, shuffled_order
from ..loader import DataLoader
from ..result import Err

Sampler: TypeAlias = Callable[
    [DataLoader[Any], Generator], Iterable[SupportsIndex] | Epoch
]


class Schedule:
    """A loader and its sampler, checked, with the last two epochs read kept at hand.

    The cache is one dict, replaced whole, so threads can only repeat work.
    """

    def __init__(self, loader: DataLoader[object], sampler: Sampler | None) -> None:
        _check(loader, sampler)
        self.loader = loader
        self.sampler = sampler
        self._recent: dict[int, Epoch] = {}
        if sampler is None:
            first = self._cut(range(loader.dataset.size))
        else:
            first = self._drawn(sampler, 0)
            _check_parts(loader, sampler)
            self._recent = {0: first}
        self.samples_per_epoch = len(first.order)
        self.first_cuts = first.cuts
        self.steps = first.cuts.steps  # in every epoch
        if not self.steps:
            repair = "lower batch_size, or turn drop_last off"
            if not self.samples_per_epoch:
                repair = "draw at least one"
            raise ValueError(
                f"an epoch of {self.samples_per_epoch} samples has no batches; {repair}"
            )

    def cuts(self, number: int) -> Cuts:
        """The cuts of an epoch, with no order worked out if they are always alike."""
        if isinstance(self.first_cuts, Even):
            return self.first_cuts
        return self.epoch(number).cuts

    def epoch(self, number: int) -> Epoch:
        """The order and cuts of an epoch."""
        recent = self._recent
        if number in recent:
            return recent[number]
        if self.sampler is not None:
            epoch = self._drawn(self.sampler, number)
            self._require_like_the_first(epoch, number)
        elif self.loader.shuffle:
            epoch = Epoch(self._shuffled(number, recent), self.first_cuts)
        else:
            epoch = Epoch(range(self.samples_per_epoch), self.first_cuts)
        self._recent = dict([*recent.items()][-1:]) | {number: epoch}
        return epoch

    def _cut(self, order: Order | Computed) -> Epoch:
        loader = self.loader
        return Epoch(order, Even.of(len(order), loader.batch_size, loader.drop_last))

    def _shuffled(self, number: int, recent: dict[int, Epoch]) -> Order:
        """Lean's shuffles compose: walk from the nearest known epoch, either way."""
        unshuffled = range(self.samples_per_epoch)
        known = {-1: unshuffled} | {n: epoch.order[:] for n, epoch in recent.items()}
        nearest = min(known, key=lambda other: abs(other - number))
        order: Order = known[nearest]
        for later in range(nearest + 1, number + 1):
            order = self._shuffle(later, order)
        for undone in range(nearest, number, -1):
            before = np.empty(len(order), np.intp)
            before[self._shuffle(undone, unshuffled)] = order
            order = before
        return order

    def _shuffle(self, number: int, order: Order) -> Order:
        seed = lcg_jump(self.loader.seed, number * len(order))
        return shuffled_order(seed, order)[1]

    def _drawn(self, sampler: Sampler, number: int) -> Epoch:
        rng = derive_rng("sampler", self.loader.seed, number)
        try:
            drawn = sampler(self.loader, rng)
            if isinstance(drawn, Epoch):  # only our own samplers make these two
                return drawn
            if isinstance(drawn, Computed):
                return self._cut(drawn)
            indices = own_indices("the sampler's draw", drawn)
        except Exception as error:
            error.add_note(f"while drawing epoch {number} with sampler(loader, rng)")
            raise
        name = f"the sampler's draw for epoch {number}"
        try:
            require_within(name, indices, self.loader.dataset.size)
        except IndexError as error:  # from `run[i]`, that would read as the run's end
            raise ValueError(str(error)) from None
        return self._cut(indices)

    def _require_like_the_first(self, epoch: Epoch, number: int) -> None:
        things, first, now = "batches", self.steps, epoch.cuts.steps
        if isinstance(self.first_cuts, Even):
            things, first, now = "indices", self.samples_per_epoch, len(epoch.order)
        if now != first:
            raise ValueError(
                f"the sampler gave {now} {things} in epoch {number} but {first} in "
                "epoch 0; it must give the same count every epoch"
            )


def _check_parts(loader: DataLoader[object], sampler: Sampler) -> None:
    """A sampler that was told the parts of a `concat` may check them."""
    require_parts = getattr(sampler, "require_parts", None)
    if require_parts is not None:
        view = view_of(loader.dataset)
        require_parts([part.size for part in view.store.parts], view.order)


def _check(loader: DataLoader[object], sampler: Sampler | None) -> None:
    if not isinstance(loader, DataLoader):
        raise TypeError(
            f"loader must be a runtime_train.DataLoader, not a {type_name(loader)}; "
            "build one with DataLoader(Dataset.of_arrays(...), batch_size)"
        )
    if loader.batch_size == 0 or loader.dataset.is_empty:
        failure = loader.epoch(tag="Run")
        assert isinstance(failure, Err)
        raise ValueError(failure.message)
    refusal = shuffle_refusal(loader.dataset.size)
    if loader.shuffle and refusal:
        raise ValueError(refusal)
    if sampler is not None:
        function("sampler", sampler, "in_order(indices) or weighted(weights)")
        if loader.shuffle:
            raise ValueError(
                "a sampler replaces the shuffle; build the loader with shuffle=False"
            )
