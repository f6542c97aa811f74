"""Where samples are kept. A store never changes; `Samples` picks from one by index."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from operator import itemgetter
from typing import Any

import numpy as np

from .display import brief
from .frameworks import Reader
from .orders import Indices, Order, as_indices, as_ints, as_slice


class Store(ABC):
    """Samples that can be read by index."""

    kind: str  # for reprs
    size: int
    read_ahead: int  # how many samples iteration may read at once

    @abstractmethod
    def read(self, order: Order) -> list[Any]:
        """A new list of the samples at these indices."""

    def stacker(self, order: Order) -> Reader | None:
        """A function from a slice of `order` to `stack` of those samples, if there is a fast one."""
        return None

    def merged(self, order: Order, other: "Store", other_order: Order) -> "Store | None":
        """One store of these samples and then the other's, if they can be kept as one."""
        return None

    @property
    def parts(self) -> tuple["Store", ...]:
        """The stores that this one lays end to end."""
        return (self,)

    @property
    def identity(self) -> int:
        """The same for two stores only if they give the same sample at every index."""
        return id(self)


class Items(Store):
    """Python objects in a tuple."""

    kind = "list"
    read_ahead = 4096

    def __init__(self, items: tuple[Any, ...]) -> None:
        self.items, self.size = items, len(items)

    def read(self, order: Order) -> list[Any]:
        if isinstance(order, range):
            return list(self.items[as_slice(order)])
        indices = order.tolist()
        if len(indices) < 2:
            return [self.items[index] for index in indices]
        return list(itemgetter(*indices)(self.items))

    def merged(self, order: Order, other: Store, other_order: Order) -> Store | None:
        if not isinstance(other, Items):
            return None
        return Items((*self.read(order), *other.read(other_order)))


class Source(Store):
    """A user's map-style dataset, read only on demand."""

    kind = "source"
    read_ahead = 1

    def __init__(self, source: Any) -> None:
        name = type(source).__name__
        streams = any(cls.__name__ == "IterableDataset" for cls in type(source).__mro__)
        if streams or not (hasattr(source, "__len__") and hasattr(source, "__getitem__")):
            raise TypeError(
                f"a source needs __len__ and __getitem__, which a {name} does not offer; "
                "read an iterable into memory with Dataset.of_list"
            )
        if hasattr(type(source), "iloc"):
            raise TypeError(f"a {name} is indexed by label, not position; use Dataset.of_arrays")
        if isinstance(source, Mapping) and source and 0 not in source:
            raise TypeError(
                f"a source is indexed from 0, but this {name} has the keys {brief(list(source))}; "
                "pick one split, or use Dataset.of_arrays for a dict of columns"
            )
        self.source, self.size = source, len(source)

    @property
    def identity(self) -> int:
        return id(self.source)

    def read(self, order: Order) -> list[Any]:
        source, indices = self.source, as_ints(order)
        if indices and callable(getattr(source, "__getitems__", None)):
            return self._read_together(indices)
        samples = []
        try:
            for index in indices:
                samples.append(source[index])
        except Exception as error:
            error.add_note(f"while reading sample {index} of the source")
            raise
        return samples

    def _read_together(self, indices: list[int]) -> list[Any]:
        try:
            samples = self.source.__getitems__(indices)
        except Exception as error:
            error.add_note(f"while reading {listed(indices)} of the source")
            raise
        if not isinstance(samples, list | tuple) or len(samples) != len(indices):
            raise TypeError(
                f"__getitems__ gave {brief(samples)} for {len(indices)} indices; "
                "return a list with one sample for each, and batch them in the collate"
            )
        return list(samples)


class Chain(Store):
    """Stores laid end to end. None of them is a chain."""

    def __init__(self, parts: tuple[Store, ...]) -> None:
        self._parts = parts
        self.starts = np.cumsum([0, *(part.size for part in parts)])
        self.size = int(self.starts[-1])
        self.kind = " + ".join(sorted({part.kind for part in parts}))
        self.read_ahead = min(part.read_ahead for part in parts)

    @property
    def parts(self) -> tuple[Store, ...]:
        return self._parts

    def part_of(self, indices: Indices) -> Indices:
        """Which part holds each index."""
        return self.starts.searchsorted(indices, "right") - 1

    def groups(self, order: Order) -> Iterator[tuple[Any, Indices, Indices]]:
        """Each part that `order` touches, with the positions in `order` and the part's own indices."""
        indices = as_indices(order)
        owners = self.part_of(indices)
        positions, counts, start = owners.argsort(kind="stable"), np.bincount(owners), 0
        for owner in counts.nonzero()[0].tolist():
            group = positions[start : (start := start + counts[owner])]
            yield self._parts[owner], group, indices[group] - self.starts[owner]

    def read(self, order: Order) -> list[Any]:
        samples: list[Any] = [None] * len(order)
        for part, positions, indices in self.groups(order):
            for position, sample in zip(positions.tolist(), part.read(indices), strict=True):
                samples[position] = sample
        return samples


def listed(indices: list[int]) -> str:
    """Names samples in a note: all of an ordinary batch, the start of a huge one."""
    more = f" and {len(indices) - 256} more" * (len(indices) > 256)
    return f"sample{'s' * (len(indices) != 1)} {', '.join(map(str, indices[:256]))}{more}"
