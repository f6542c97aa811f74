"""`View`: a store seen through one order. Every dataset is one."""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import Generic, TypeVar

import numpy as np
from toolz import concat, unique

from .._arrays.equality import equal
from .._base.indices import Order, as_indices, bounds_of, compose
from .._base.stored import Reduced, reduced, stored
from .._collate.stack import stack
from .chain import Chain
from .picked import Picked
from .shuffle import shuffled_order
from .store import Store

T = TypeVar("T")
T_co = TypeVar("T_co", covariant=True)

MOST_INDEXED = 2**24  # a longer range is never turned into an array of indices

_COMPARED_AT_ONCE = 2**16
_EXCERPT_BELOW = 4  # a view of a quarter or less pickles its own samples alone


@stored("view")
class View(Generic[T_co]):
    """Reordering reads no sample, and views of views collapse to one."""

    __slots__ = ("order", "size", "store")

    def __init__(self, store: Store[T_co], order: Order) -> None:
        self.store = store
        self.order = order
        self.size = len(order)

    @staticmethod
    def of(store: Store[T]) -> "View[T]":
        """All of a store."""
        return View(store, range(store.size))

    def read(self, cut: slice = slice(None)) -> list[T_co]:
        """A new list of the samples in `cut`."""
        return self.store.read(self.order[cut])

    def read_copies(self, cut: slice = slice(None)) -> list[T_co]:
        """The same, for code that may edit them."""
        return self.store.copies(self.order[cut])

    def __iter__(self) -> Iterator[T_co]:
        return concat(map(self.read, self._blocks(self.store.read_ahead)))

    def to_list(self) -> list[T_co]:
        """A new list of every sample."""
        if self.store.runs_user_code:  # which may read many at once faster
            return self.read()
        return list(self)

    def pick(self, picks: Order) -> "View[T_co]":
        """The samples at these positions, which are in range and will not change."""
        return View(self.store, compose(self.order, picks))

    def shuffled(self, seed: int) -> "tuple[int, View[T_co]]":
        """The generator's last state, and the samples by ascending key."""
        next_seed, order = shuffled_order(seed, self.order)
        return next_seed, View(self.store, order)

    def append(self, other: "View[T_co]") -> "View[T_co]":
        """These samples and then the other's, copied into one store if they can be."""
        if not other.size:
            return self
        if not self.size:
            return other
        if self.store is not other.store:
            merged = self.store.merged(self.order, other.store, other.order)
            if merged is not None:
                return View.of(merged)
        return joined([self, other])

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, View):
            return NotImplemented
        if self.size != other.size:
            return False
        _, (ours, theirs) = _in_one_store([self, other])
        if isinstance(ours, range) and isinstance(theirs, range) and ours == theirs:
            return True
        for cut in self._blocks(_COMPARED_AT_ONCE):
            # A sample is not read to compare it with itself.
            elsewhere = as_indices(ours[cut]) != as_indices(theirs[cut])
            unsure = np.flatnonzero(elsewhere) + cut.start
            if not self.pick(unsure)._same_values(other.pick(unsure)):
                return False
        return True

    def _same_values(self, other: "View[object]") -> bool:
        a = self.store.columns(self.order)
        b = other.store.columns(other.order)
        if a and b and a[0].layout == b[0].layout:
            ours, theirs = stack.gatherer(*a), stack.gatherer(*b)
            if ours and theirs:
                cuts = self._blocks(self.store.read_ahead)
                return all(equal(ours(cut), theirs(cut)) for cut in cuts)
        return all(equal(x, y) for x, y in zip(self, other, strict=True))

    def _blocks(self, size: int) -> Iterator[slice]:
        return (slice(start, start + size) for start in range(0, self.size, size))

    def __reduce__(self) -> Reduced:
        store = self.store
        small = self.size <= min(store.size // _EXCERPT_BELOW, MOST_INDEXED)
        if small and store.in_memory:
            store = store.excerpt(np.unique(as_indices(self.order)))
        return reduced("view", store=store, order=self.order)


def joined(views: Sequence[View[T]]) -> View[T]:
    """One or more views end to end, with no sample copied."""
    first = views[0]
    ranges = [view.order for view in views if isinstance(view.order, range)]
    one_store = all(view.store is first.store for view in views)
    if one_store and len(ranges) == len(views) and _is_one_range(ranges):
        return View(first.store, range(ranges[0].start, ranges[-1].stop))
    distinct = len({view.store.identity for view in views}) == len(views)
    whole = distinct and all(map(_is_whole, views))
    if whole or sum(map(len, ranges)) > MOST_INDEXED:
        return View.of(Chain(tuple(concat(map(_as_parts, views)))))
    store, orders = _in_one_store(views)
    return View(store, np.concatenate([as_indices(order) for order in orders]))


def _is_one_range(ranges: list[range]) -> bool:
    rising = all(each.step == 1 and each.start <= each.stop for each in ranges)
    return rising and all(a.stop == b.start for a, b in pairwise(ranges))


def _is_whole(view: View[T]) -> bool:
    return isinstance(view.order, range) and view.order == range(view.store.size)


def _as_parts(view: View[T]) -> tuple[Store[T], ...]:
    if _is_whole(view):
        return view.store.parts
    return (Picked(view.store, view.order),)


def _in_one_store(views: Sequence[View[T]]) -> tuple[Store[T], list[Order]]:
    """A store that holds each part of the views once, and their orders within it."""
    if len({view.store.identity for view in views}) == 1:
        return views[0].store, [view.order for view in views]
    every_part = concat(view.store.parts for view in views)
    parts = tuple(unique(every_part, key=lambda part: part.identity))
    store = views[0].store
    if parts != store.parts:
        store = Chain(parts)
    bounds = bounds_of(part.size for part in parts).tolist()
    starts = {part.identity: start for part, start in zip(parts, bounds, strict=False)}
    orders: list[Order] = []
    for view in views:
        own_bounds = bounds_of(part.size for part in view.store.parts)
        shifts = [starts[part.identity] for part in view.store.parts] - own_bounds[:-1]
        if (shifts == shifts[0]).all():
            orders.append(compose(range(shifts[0], store.size), view.order))
        else:
            indices = as_indices(view.order)
            owners = own_bounds.searchsorted(indices, "right") - 1
            orders.append(indices + shifts[owners])
    return store, orders
