"""`Samples`, the immutable sequence behind `Dataset.data`: a store, seen through one order."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, SupportsIndex, TypeVar, overload

import numpy as np
from toolz import concat, unique

from .arguments import function, position
from .columns import ColumnChain, Columns
from .equality import equal
from .frameworks import Reader
from .orders import Order, as_indices, compose
from .permutation import shuffled_order
from .stores import Chain, Items, Source, Store

T = TypeVar("T")
T_co = TypeVar("T_co", covariant=True)

_COMPARED_AT_ONCE = 2**16


class Samples(Sequence[T_co]):
    """Reordering changes only the order and reads no sample. Views of views collapse to one."""

    __slots__ = ("_order", "_store")

    def __init__(self, store: Store, order: Order | None = None) -> None:
        self._store = store
        self._order = range(store.size) if order is None else order

    @staticmethod
    def of(xs: Iterable[T]) -> "Samples[T]":
        """A shallow copy of `xs`, unless it is immutable `Samples` already."""
        if isinstance(xs, Samples):
            return xs
        if hasattr(type(xs), "iloc") and hasattr(xs, "columns"):
            raise TypeError("iterating a DataFrame gives column names, not rows; use Dataset.of_arrays")
        if isinstance(xs, dict) and xs and all(getattr(column, "ndim", 0) for column in xs.values()):
            raise TypeError("iterating a dict of arrays gives its keys, not rows; use Dataset.of_arrays")
        return Samples(Items(tuple(xs)))

    @property
    def kind(self) -> str:
        """How the samples are kept, in a word or two."""
        return self._store.kind

    @property
    def in_memory(self) -> bool:
        """Whether reading runs none of a user's code."""
        return not any(isinstance(part, Source) for part in self._store.parts)

    def __len__(self) -> int:
        return len(self._order)

    @overload
    def __getitem__(self, key: SupportsIndex) -> T_co: ...
    @overload
    def __getitem__(self, key: slice) -> "Samples[T_co]": ...
    def __getitem__(self, key: SupportsIndex | slice) -> "T_co | Samples[T_co]":
        if isinstance(key, slice):
            return Samples(self._store, self._order[key])
        at = position(key, len(self._order), "samples", "; for several samples, use take")
        return self.read(slice(at, at + 1))[0]

    def __iter__(self) -> Iterator[T_co]:
        step = self._store.read_ahead
        return concat(self.read(slice(at, at + step)) for at in range(0, len(self), step))

    def read(self, cut: slice = slice(None)) -> list[T_co]:
        """A new list of the samples in `cut`."""
        return self._store.read(self._order[cut])

    def to_list(self) -> list[T_co]:
        """A new list of every sample. Rows come a block at a time, so one kept row pins little."""
        return self.read() if isinstance(self._store, Items | Source) else list(self)

    def stacker(self) -> Reader | None:
        """A function from a slice to `stack` of those samples, if there is a fast one."""
        return self._store.stacker(self._order)

    def pick(self, picks: Order) -> "Samples[T_co]":
        """The samples at these positions, which the caller has checked and will not change."""
        return Samples(self._store, compose(self._order, picks))

    def shuffled(self, seed: int) -> "tuple[int, Samples[T_co]]":
        """The generator's last state, and the samples by ascending key."""
        next_seed, order = shuffled_order(seed, self._order)
        return next_seed, Samples(self._store, order)

    def map(self, f: Callable[[T_co], T]) -> "Samples[T]":
        """`f` of each sample, in order."""
        function("f", f, "str")
        results: list[T] = []
        for sample in self:
            try:
                results.append(f(sample))
            except Exception as error:
                error.add_note(f"while mapping sample {len(results)}")
                raise
        return Samples.of(results)

    def __add__(self, other: "Samples[T_co]") -> "Samples[T_co]":
        if not self or not other:
            return self or other
        if self._store is not other._store and (
            merged := self._store.merged(self._order, other._store, other._order)
        ):
            return Samples(merged)
        store, first, second = self._shared(other)
        if isinstance(first, range) and isinstance(second, range):
            whole = range(first.start, second.stop)
            if first == whole[: len(first)] and second == whole[len(first) :]:
                return Samples(store, whole)
        return Samples(store, np.concatenate([as_indices(first), as_indices(second)]))

    def _shared(self, other: "Samples[Any]") -> tuple[Store, Order, Order]:
        """One store that holds both, with each part once, and the two orders within it."""
        parts = tuple(unique(self._store.parts + other._store.parts, key=_identity))
        if len(parts) == len(self._store.parts):
            store = self._store
        else:
            store = ColumnChain(parts) if ColumnChain.fits(parts) else Chain(parts)
        starts = dict(zip(map(_identity, parts), _starts(parts), strict=True))
        theirs = other._store
        shifts = np.array([starts[_identity(part)] for part in theirs.parts]) - _starts(theirs.parts)
        if isinstance(theirs, Chain) and (shifts != shifts[0]).any():
            indices = as_indices(other._order)
            return store, self._order, indices + shifts[theirs.part_of(indices)]
        return store, self._order, compose(range(store.size)[shifts[0] :], other._order)

    def __eq__(self, other: object) -> bool:
        if isinstance(other, tuple):
            other = Samples.of(other)
        if not isinstance(other, Samples):
            return NotImplemented
        if len(self) != len(other):
            return False
        _, ours, theirs = self._shared(other)
        if isinstance(ours, range) and isinstance(theirs, range) and ours == theirs:
            return True
        for start in range(0, len(self), _COMPARED_AT_ONCE):
            cut = slice(start, start + _COMPARED_AT_ONCE)
            # A sample is not read to compare it with itself.
            unsure = np.flatnonzero(as_indices(ours[cut]) != as_indices(theirs[cut])) + start
            if not self.pick(unsure)._same_values(other.pick(unsure)):
                return False
        return True

    def _same_values(self, other: "Samples[Any]") -> bool:
        a, b = self._store, other._store
        if isinstance(a, Columns) and isinstance(b, Columns) and a.layout == b.layout:
            cuts = (slice(at, at + a.read_ahead) for at in range(0, len(self), a.read_ahead))
            return all(equal(a.gather(self._order[c]), b.gather(other._order[c])) for c in cuts)
        return all(equal(x, y) for x, y in zip(self, other, strict=True))

    def __reduce__(self) -> tuple[Any, ...]:
        return Samples, (self._store, self._order)

    def __repr__(self) -> str:
        return f"<{len(self)} samples, {self.kind}>"


def _identity(part: Store) -> tuple[int, int]:
    return part.identity, part.size


def _starts(parts: tuple[Store, ...]) -> Any:
    return np.cumsum([0, *(part.size for part in parts[:-1])])
