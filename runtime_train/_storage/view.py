"""`View`: a store seen through one order. `Dataset.data` shows one as `Samples`."""

from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from itertools import takewhile
from operator import eq
from typing import Protocol, SupportsIndex, TypeVar, overload

import attrs
import numpy as np
from toolz import concat, unique

from .._arrays.equality import equal
from .._arrays.trees import Tree, copied
from .._base.arguments import position
from .._base.display import brief
from .._base.indices import (
    Indices,
    Order,
    as_indices,
    concatenated,
    is_one_range,
    order_digest,
    renumbered,
)
from .._base.libraries import Extensible
from .._base.refusal import Path, Refusal
from .._base.stored import Reduced, reduced, stored
from .._checkpoint.fingerprint import Fingerprint, fingerprint
from .._collate.stack import stack
from .chain import Chain
from .shuffle import shuffled_order
from .store import Excerpt, Items, Picked, Store

T = TypeVar("T")
T_co = TypeVar("T_co", covariant=True)

MOST_INDEXED = 2**24  # a longer range is never turned into an array of indices

_COMPARED_AT_ONCE = 2**16
_PROBED = 64  # samples, for a fingerprint
_EXCERPT_BELOW = 4  # a view of a quarter or less pickles its own samples alone


@stored("view")
@stored("picked")
class View(Picked[T_co]):
    """Reordering reads no sample, and views of views collapse to one."""

    order: Order

    def __init__(
        self, store: Store[T_co], order: Order, digest: int | None = None
    ) -> None:
        self.store = store
        self.order = order
        self.size = len(order)
        self._digest = digest

    @staticmethod
    def of(store: Store[T]) -> "View[T]":
        """All of a store."""
        return View(store, range(store.size))

    def read(self, cut: slice = slice(None)) -> list[T_co]:
        """A new list of the samples in `cut`."""
        return self.store.rows(self.order[cut])

    def read_copies(self, cut: slice = slice(None)) -> list[T_co]:
        """The same, for code that may edit them."""
        samples = self.read(cut)
        return list(map(copied, samples)) if self.has_objects else samples

    def __iter__(self) -> Iterator[T_co]:
        if self.read_ahead == 1:
            return map(self.store.row, self.order)
        return concat(map(self.read, self._blocks(self.read_ahead)))

    def to_list(self) -> list[T_co]:
        """A new list of every sample."""
        if self.store.runs_user_code:  # which may read many at once faster
            return self.read()
        return list(self)

    def pick(self, picks: Order) -> "View[T_co]":
        """The samples at these positions, which are in range and will not change."""
        return View(self.store, self.inner(picks))

    def replaced(self, samples: Iterable[T]) -> "View[T]":
        """One of `samples` in place of each of these, with its origins."""
        return View.of(Items(tuple(samples), self.store.origins_of(self.order)))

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
        _require_same_names([self, other])
        if self.store is not other.store and type(self.store) is type(other.store):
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
        a, b = self.store.table, other.store.table
        if a and b and a.layout == b.layout:
            ours, theirs = stack.gatherer(a, self.order), stack.gatherer(b, other.order)
            if ours and theirs:
                cuts = self._blocks(self.store.read_ahead)
                return all(equal(ours(cut), theirs(cut)) for cut in cuts)
        return all(equal(x, y) for x, y in zip(self, other, strict=True))

    def _blocks(self, size: int) -> Iterator[slice]:
        return (slice(start, start + size) for start in range(0, self.size, size))

    @cached_property
    def digest(self) -> int:
        """Of the order. An excerpt keeps that of the whole."""
        return order_digest(self.order) if self._digest is None else self._digest

    def fingerprint(self) -> Fingerprint:
        """What a checkpoint knows these samples by. It is worked out anew each time."""
        return fingerprint(self.order, self.store.evidence(self.order, _PROBED))

    def evidence(self, order: Order, count: int) -> Iterable[Tree]:
        yield self.digest
        yield from super().evidence(order, count)

    def excerpt(self, indices: Indices) -> Store[T_co]:
        order = as_indices(self.inner(indices))
        kept = View(self.store.excerpt(np.unique(order)), order, self.digest)
        return Excerpt(kept, indices, self.size)

    def __reduce__(self) -> Reduced:
        store = self.store
        small = self.size <= min(store.size // _EXCERPT_BELOW, MOST_INDEXED)
        if small and store.in_memory:
            store = store.excerpt(np.unique(as_indices(self.order)))
        return reduced("view", store=store, order=self.order, digest=self._digest)


def joined(views: Sequence[View[T]]) -> View[T]:
    """One or more views end to end, with no sample copied."""
    _require_same_names(views)
    first, orders = views[0].store, [view.order for view in views]
    if all(view.store is first for view in views) and is_one_range(orders):
        return View(first, concatenated(orders))
    distinct = len({view.store.identity for view in views}) == len(views)
    whole = distinct and all(map(_is_whole, views))
    if whole or sum(len(x) for x in orders if isinstance(x, range)) > MOST_INDEXED:
        return View.of(Chain(tuple(concat(map(_as_parts, views)))))
    store, orders = _in_one_store(views)
    return View(store, as_indices(concatenated(orders)))


def _require_same_names(views: Sequence[View[T]]) -> None:
    """A frame's rows have lost their names, so nothing later could notice a swap."""
    first: dict[Path, tuple[Hashable, ...]] = {}
    for path, names in concat(view.store.names.items() for view in views):
        if first.setdefault(path, names) != names:
            shared = sum(takewhile(bool, map(eq, first[path], names)))
            ours, theirs = brief([*first[path][shared:]]), brief([*names[shared:]])
            problem = f"the columns {ours} in one part, but {theirs} in another"
            repair = (
                "select the same from each frame, as in frame[columns], "
                "or pass frame.to_numpy() to join them by position"
            )
            raise Refusal([(None, problem)], repair).inside(*path)


def _is_whole(view: View[T]) -> bool:
    return isinstance(view.order, range) and view.order == range(view.store.size)


def _as_parts(view: View[T]) -> Sequence[Store[T]]:
    return view.store.parts if _is_whole(view) else [View(view.store, view.order)]


def _in_one_store(views: Sequence[View[T]]) -> tuple[Store[T], list[Order]]:
    """A store that holds each part of the views once, and their orders within it."""
    store = views[0].store
    if len({view.store.identity for view in views}) == 1:
        return store, [view.order for view in views]
    every_part = concat(view.store.parts for view in views)
    chain = Chain(tuple(unique(every_part, key=lambda part: part.identity)))
    spans: dict[Hashable, range] = {}
    orders = [renumbered(view.order, _sizes(view.store), spans) for view in views]
    return store if store.identity == chain.identity else chain, orders


def _sizes(store: Store[T]) -> list[tuple[Hashable, int]]:
    return [(part.identity, part.size) for part in store.parts]


@stored("samples")
@attrs.frozen(eq=False, repr=False)
class Samples(Sequence[T_co]):
    """It equals any other with the same samples, and a tuple of them."""

    _view: View[T_co]

    def __len__(self) -> int:
        return self._view.size

    @overload
    def __getitem__(self, key: SupportsIndex) -> T_co: ...
    @overload
    def __getitem__(self, key: slice) -> "Samples[T_co]": ...
    def __getitem__(self, key: SupportsIndex | slice) -> "T_co | Samples[T_co]":
        view = self._view
        if type(key) is not int or not 0 <= key < view.size:  # the usual case is short
            if isinstance(key, slice):
                return Samples(View(view.store, view.order[key]))
            key = position(key, view.size, "samples", "; for several samples, use take")
        sample: T_co = view.store.row(view.order[key])
        return sample

    def __iter__(self) -> Iterator[T_co]:
        return iter(self._view)

    def __eq__(self, other: object) -> bool:
        if isinstance(other, tuple):
            other = samples_of(other)
        if not isinstance(other, Samples):
            return NotImplemented
        return self._view == other._view

    def __repr__(self) -> str:
        return f"<{len(self)} samples, {self._view.store.kind}>"


def samples_of(xs: Iterable[T]) -> Samples[T]:
    """A shallow copy of `xs`, unless it cannot change."""
    if isinstance(xs, View):
        return Samples(xs)
    if isinstance(xs, Samples):
        return xs
    return Samples(View.of(Items(items_of(xs))))


@Extensible
def items_of(xs: Iterable[Tree]) -> tuple[Tree, ...]:
    """What iterating `xs` gives, which is refused unless it is samples."""
    if isinstance(xs, Mapping) and xs and all(map(_is_column, xs.values())):
        raise TypeError(
            f"iterating a {type(xs).__name__} of columns gives its keys, not rows; "
            "use Dataset.of_arrays, or pass list(...) of it for the keys"
        )
    return tuple(xs)


def _is_column(value: object) -> bool:
    return isinstance(value, list) or bool(getattr(value, "ndim", 0))


class _HasData(Protocol[T_co]):
    @property
    def data(self) -> Sequence[T_co]: ...


def view_of(dataset: _HasData[T]) -> View[T]:
    """The view behind a `Dataset`."""
    view: View[T] = dataset.data._view  # type: ignore[attr-defined]
    return view
