"""`Epoch`: an order, and the cuts at which its batches begin and end."""

from collections.abc import Callable, Iterable, Iterator, Sequence, Sized
from typing import Any, NamedTuple, Protocol, SupportsIndex, TypeAlias, overload

import attrs
import numpy as np

from .._base.arguments import position
from .._base.indices import (
    Indices,
    Order,
    as_indices,
    as_ints,
    bounds_of,
    evenly_spaced,
    order_digest,
    own_indices,
)

# Computing this many indices costs little more for each than a million does. It is also
# the most steps that `shuffled_within` takes.
BLOCK = 2**15
_PROBED = 1024


def batch_count(size: int, batch_size: int, drop_last: bool) -> int:
    """How many batches `size` samples make; 0 for a batch size of 0."""
    if batch_size == 0:
        return 0
    full, rest = divmod(size, batch_size)
    return full + (rest > 0 and not drop_last)


class Even(NamedTuple):
    """The first `stop` positions, in batches of one size but for a short last one.

    >>> cuts = Even.of(5, 2, drop_last=False)
    >>> cuts.steps, cuts.between(range(1, 3))
    (3, [2, 4, 5])
    """

    stop: int
    batch_size: int
    steps: int

    @staticmethod
    def of(size: int, batch_size: int, drop_last: bool) -> "Even":
        """Lean's cuts of `size` samples."""
        steps = batch_count(size, batch_size, drop_last)
        return Even(min(size, steps * batch_size), batch_size, steps)

    def smallest(self, steps: int) -> int:
        """The size of the smallest of the first `steps` batches."""
        before_last = (min(steps, self.steps) - 1) * self.batch_size
        return min(self.batch_size, self.stop - before_last)

    @property
    def largest(self) -> int:
        """The size of the largest batch."""
        return min(self.batch_size, self.stop)

    def between(self, batches: range) -> list[int]:
        """Where each of these batches begins, and where the last one ends."""
        stop = min(batches.stop * self.batch_size, self.stop)
        return [*range(batches.start * self.batch_size, stop, self.batch_size), stop]

    def larger_than(self, size: int) -> range:
        """Which batches have more than `size` samples."""
        if self.largest <= size:
            return range(0)
        return range(self.steps - (self.smallest(self.steps) <= size))


@attrs.frozen(eq=False)
class Uneven:
    """Batches of any sizes: batch `i` runs from `bounds[i]` to `bounds[i + 1]`."""

    bounds: Indices

    @property
    def steps(self) -> int:
        """How many batches there are."""
        return len(self.bounds) - 1

    def smallest(self, steps: int) -> int:
        """The size of the smallest of the first `steps` batches."""
        return int(np.diff(self.bounds[: steps + 1]).min())

    @property
    def largest(self) -> int:
        """The size of the largest batch."""
        return int(np.diff(self.bounds).max())

    def between(self, batches: range) -> list[int]:
        """Where each of these batches begins, and where the last one ends."""
        return as_ints(self.bounds[batches.start : batches.stop + 1])

    def larger_than(self, size: int) -> Indices:
        """Which batches have more than `size` samples."""
        return np.flatnonzero(np.diff(self.bounds) > size)


Cuts: TypeAlias = Even | Uneven


class Settings(Protocol):
    """What an epoch depends on, of a `DataLoader`."""

    @property
    def dataset(self) -> Sized: ...
    @property
    def batch_size(self) -> int: ...
    @property
    def seed(self) -> int: ...
    @property
    def drop_last(self) -> bool: ...


@attrs.frozen(eq=False, repr=False)
class Computed(Sequence[int]):
    """An order that is a function of the position. Only what is read is worked out."""

    size: int
    at: Callable[[Indices], Indices]
    in_turns: bool = False  # a pattern, so each step's rows are shuffled

    def __len__(self) -> int:
        return self.size

    def __iter__(self) -> Iterator[int]:
        for start in range(0, self.size, BLOCK):
            yield from as_ints(self[start : start + BLOCK])

    def __array__(self, dtype: object = None, copy: object = None) -> Indices:
        return self.at(np.arange(self.size))

    @overload
    def __getitem__(self, key: SupportsIndex) -> int: ...
    @overload
    def __getitem__(self, key: slice) -> Any: ...
    def __getitem__(self, key: SupportsIndex | slice) -> int | Order:
        if isinstance(key, slice):
            return self.at(as_indices(range(self.size)[key]))
        at = position(key, self.size, "indices", "; pass it to numpy.asarray first")
        return int(self[at : at + 1][0])


@attrs.frozen(eq=False)
class Epoch(Sequence[Order]):
    """Indices into a dataset, dropped ones included, as a sequence of batches."""

    order: Order | Computed
    cuts: Cuts

    @staticmethod
    def cut_evenly(order: Order | Computed, loader: Settings) -> "Epoch":
        """At the loader's batch size."""
        return Epoch(order, Even.of(len(order), loader.batch_size, loader.drop_last))

    def __len__(self) -> int:
        return self.cuts.steps

    @overload
    def __getitem__(self, key: SupportsIndex) -> Order: ...
    @overload
    def __getitem__(self, key: slice) -> list[Order]: ...
    def __getitem__(self, key: SupportsIndex | slice) -> Order | list[Order]:
        if isinstance(key, slice):
            return [self[at] for at in range(len(self))[key]]
        at = position(key, len(self), "batches")
        return self.order[slice(*self.cuts.between(range(at, at + 1)))]

    def digest(self) -> int:
        """31 bits that tell epochs apart. A computed order is only probed."""
        order = self.order
        if isinstance(order, Computed):
            order = order.at(evenly_spaced(len(order), _PROBED))
        if isinstance(self.cuts, Uneven):
            return order_digest(order, order_digest(self.cuts.bounds))
        return order_digest(order)


def epoch_from(drawn: Any, loader: Settings) -> Epoch:
    """What a sampler gave, which is indices or batches of them, as a private copy."""
    if isinstance(drawn, Computed):
        return Epoch.cut_evenly(drawn, loader)
    if not isinstance(drawn, Epoch):
        if isinstance(drawn, Iterable) and not hasattr(drawn, "tolist"):
            drawn = drawn if isinstance(drawn, range) else list(drawn)
        first = next(iter(drawn), None) if isinstance(drawn, Iterable) else None
        if not isinstance(first, Iterable) or getattr(first, "ndim", None) == 0:
            return Epoch.cut_evenly(own_indices("the sampler's draw", drawn), loader)
        batches = [own_indices("a batch of the sampler", batch) for batch in drawn]
        drawn = Epoch(np.concatenate(batches), Uneven(bounds_of(map(len, batches))))
    if loader.drop_last:
        raise ValueError(
            "the sampler gives its own batches, so none is short; turn drop_last off"
        )
    if drawn.cuts.largest > loader.batch_size:
        raise ValueError(
            f"the sampler gave a batch of {drawn.cuts.largest}, but batch_size is "
            f"{loader.batch_size}; raise batch_size to the most that it can give"
        )
    epoch: Epoch = drawn
    return epoch
