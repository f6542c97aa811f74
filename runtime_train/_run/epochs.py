"""`Epochs`: each epoch's order under one dataset and sampler."""

from collections import deque
from collections.abc import Callable, Iterable
from inspect import isfunction
from typing import Any, SupportsIndex, TypeAlias

import numpy as np
from numpy.random import Generator

from .._base.arguments import function
from .._base.display import type_name
from .._base.indices import Order, require_within
from .._base.refusal import explain
from .._order.epoch import Computed, Epoch, Even, epoch_from
from .._order.samplers import ByBudget
from .._order.seeds import derive_rng
from .._storage.shuffle import lcg_jump, shuffle_refusal, shuffled_order
from ..loader import DataLoader
from ..result import Err, Ok

Sampler: TypeAlias = Callable[
    [DataLoader[Any], Generator],
    Iterable[SupportsIndex] | Iterable[Iterable[SupportsIndex]],
]


class Epochs:
    """A loader and its sampler, checked, from epoch `first` on.

    The last two epochs read are kept, in one cache with those of any `earlier` ones.
    Threads that share it can only repeat work.
    """

    def __init__(
        self,
        loader: DataLoader[object],
        sampler: Sampler | None,
        first: int = 0,
        earlier: "Epochs | None" = None,
    ) -> None:
        _check(loader, sampler)
        self.loader = loader
        self.sampler = sampler
        self._first = first
        self._key = object()
        self._recent: deque[tuple[object, int, Epoch]] = deque(maxlen=2)
        if earlier is not None:
            self._recent = earlier._recent
        if sampler is None:
            epoch = Epoch.cut_evenly(range(loader.dataset.size), loader)
        else:
            epoch = self._drawn(sampler, first)
            self._recent.append((self._key, first, epoch))
        self.count = len(epoch.order)  # how many samples the first epoch has
        self.cuts = epoch.cuts  # of the first epoch; the others have as many batches
        # Whether every epoch's batches have the same sizes, in some order.
        self.alike = isinstance(self.cuts, Even) or isinstance(sampler, ByBudget)

    def __getitem__(self, number: int) -> Epoch:
        known = {n: each for key, n, each in self._recent.copy() if key is self._key}
        if number in known:
            return known[number]
        if self.sampler is not None:
            epoch = self._drawn(self.sampler, number)
            self._require_like_the_first(epoch, number)
        elif self.loader.shuffle:
            epoch = Epoch(self._shuffled(number, known), self.cuts)
        else:
            epoch = Epoch(range(self.count), self.cuts)
        self._recent.append((self._key, number, epoch))
        return epoch

    def _shuffled(self, number: int, recent: dict[int, Epoch]) -> Order:
        """Lean's shuffles compose: walk from the nearest known epoch, either way."""
        unshuffled = range(self.count)
        known: dict[int, Order] = {self._first - 1: unshuffled}
        known |= {n: epoch.order[:] for n, epoch in recent.items()}
        nearest = min(known, key=lambda other: abs(other - number))
        order = known[nearest]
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
            epoch = epoch_from(sampler(self.loader, rng), self.loader)
        except Exception as error:
            explain(error, f"while drawing epoch {number} with sampler(loader, rng)")
            raise
        if not isinstance(epoch.order, Computed | range):
            name = f"the sampler's draw for epoch {number}"
            try:
                require_within(name, epoch.order, self.loader.dataset.size)
            except IndexError as error:  # from `run[i]`, it would read as the run's end
                raise ValueError(str(error)) from None
        return epoch

    def _require_like_the_first(self, epoch: Epoch, number: int) -> None:
        first, now = (
            f"{count} indices" if isinstance(cuts, Even) else f"{cuts.steps} batches"
            for count, cuts in ((self.count, self.cuts), (len(epoch.order), epoch.cuts))
        )
        if now != first:
            raise ValueError(
                f"the sampler gave {now} in epoch {number} but {first} in epoch "
                f"{self._first}; it must give the same count every epoch"
            )


def _check(loader: DataLoader[object], sampler: Sampler | None) -> None:
    if isinstance(loader, Ok | Err):
        raise TypeError(f"loader is the result {loader}; call .unwrap() on it first")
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
    if sampler is None:
        return
    function("sampler", sampler, "in_order(indices) or weighted(weights)")
    # The built-in samplers are records, so a function from beside them only makes one.
    if isfunction(sampler) and "runtime_train._order" in str(sampler.__module__):
        name = sampler.__name__
        raise TypeError(f"{name} makes a sampler, so call it: sampler={name}(...)")
    if loader.shuffle:
        raise ValueError(
            "a sampler replaces the shuffle; build the loader with shuffle=False"
        )
