"""Parts laid end to end: `Chain` is a store of stores, `Joined` a column of columns."""

from bisect import bisect_left, bisect_right
from collections.abc import Callable, Hashable, Iterable, Sequence
from functools import cached_property
from itertools import pairwise
from operator import itemgetter
from typing import Generic, Self, TypeVar, cast

import numpy as np
from toolz import concat, merge

from .._arrays.frameworks import NUMPY, Gather, Host, is_host_numbers, operations
from .._arrays.trees import Tree
from .._base.indices import Indices, Order, as_indices, bounds_of, ranges_from, spread
from .._base.stored import stored
from .._collate.protocol import Column, Indexed, Side, Table, Widened
from .store import Origins, Selection, Store, excerpt_or_selection

R = TypeVar("R")
T_co = TypeVar("T_co", covariant=True)
Part = TypeVar("Part", bound=Indexed[Tree], covariant=True)

_MANY = 48  # parts
_SORTED_INTO_PARTS = 2**16  # of an index array


class Dealt:
    """An order dealt out to the parts between some bounds.

    >>> dealt = Dealt(bounds_of([2, 3]), np.array([4, 0, 2]))
    >>> dealt.indices, dealt.places
    ({0: array([0]), 1: array([2, 0])}, array([1, 0, 2]))
    """

    def __init__(self, bounds: Indices, order: Order) -> None:
        indices = as_indices(order)
        owners = bounds[1:].searchsorted(indices, "right")
        narrow = np.min_scalar_type(len(bounds))  # narrow keys sort by radix
        self.positions = owners.astype(narrow).argsort(kind="stable")  # part by part
        owners = owners.take(self.positions)
        own = indices.take(self.positions) - bounds.take(owners)
        changes = (owners[1:] != owners[:-1]).nonzero()[0] + 1
        self._starts: list[int] = [0, *changes.tolist(), len(indices)]
        self.cuts = list(map(slice, self._starts, self._starts[1:]))  # of `positions`
        self.indices = {
            owners.item(cut.start) if len(owners) else 0: own[cut] for cut in self.cuts
        }
        self.places = np.empty_like(indices)  # where each position comes in `positions`
        self.places[self.positions] = np.arange(len(indices))

    def split(self, cut: slice) -> tuple[list[tuple[int, slice]], Indices]:
        """Which of `indices` a cut touches, each with its own cut, and its `places`."""
        rising = np.sort(self.places[cut])
        places = rising.tolist()
        own_cuts = []
        start = 0
        while start < len(places):
            at = bisect_right(self._starts, places[start]) - 1
            stop = bisect_left(places, self._starts[at + 1], start)
            first = places[start] - self._starts[at]
            own_cuts.append((at, slice(first, first + stop - start)))
            start = stop
        return own_cuts or [(0, slice(0))], rising.searchsorted(self.places[cut])


def _interleaved(pieces: Sequence[Tree], places: Indices) -> Tree:
    """Lists or arrays end to end, and then the rows at these places."""
    if len(pieces) == 1:
        return pieces[0]
    if isinstance(pieces[0], list):
        return list(itemgetter(*places.tolist())(list(concat(pieces))))
    if isinstance(pieces[0], np.ndarray):
        return np.concatenate(pieces).take(places, 0)
    framework = operations(pieces[0])
    return framework.take(framework.concatenate(pieces), places)


def shared_out(bounds: Indices, order: Order, count: int) -> list[tuple[Order, int]]:
    """For each part, its own indices in `order`, and a few or its share of `count`."""
    owns: list[Order] = []
    if isinstance(order, range):
        rising = order if order.step > 0 else order[::-1]
        for start, stop in pairwise(bounds.tolist()):
            own = rising[bisect_left(rising, start) : bisect_left(rising, stop)]
            owns.append(range(own.start - start, own.stop - start, own.step))
    else:
        order = spread(order, _SORTED_INTO_PARTS)
        found = Dealt(bounds, order).indices
        owns = [found.get(part, range(0)) for part in range(len(bounds) - 1)]
    return [(own, max(count * len(own) // max(len(order), 1), 4)) for own in owns]


class EndToEnd(Indexed[T_co], Generic[Part, T_co]):
    """The rows of each part in turn."""

    def __init__(self, parts: Sequence[Part]) -> None:
        self._parts = parts
        self.bounds = bounds_of(part.size for part in parts)
        self.size = int(self.bounds[-1])

    @property
    def parts(self) -> Sequence[Part]:
        """What it lays end to end."""
        return self._parts

    def _each(
        self, read: Callable[[Part, Indices], R], order: Order
    ) -> tuple[list[R], Indices]:
        """`read` of each part that `order` touches, and its rows' places among all."""
        dealt = Dealt(self.bounds, order)
        pieces = [read(self._parts[at], own) for at, own in dealt.indices.items()]
        return pieces, dealt.places

    def _gathered(self, read: Callable[[Part, Indices], R], order: Order) -> R:
        """`read` of each part, as one list or array in this order."""
        gathered: R = _interleaved(*self._each(read, order))
        return gathered

    def rows(self, order: Order) -> list[T_co]:
        return self._gathered(lambda part, own: part.rows(own), order)

    def row(self, index: int) -> T_co:
        at = self.bounds.searchsorted(index, "right").item() - 1
        row: T_co = self._parts[at].row(index - self.bounds.item(at))
        return row


@stored("chain")
class Chain(EndToEnd[Store[Tree], T_co], Store[T_co]):
    """None of its parts is a chain."""

    def __init__(self, parts: Sequence[Store[T_co]]) -> None:
        super().__init__(parts)
        self.kind = " + ".join(sorted({part.kind for part in parts}))
        self.read_ahead = min(part.read_ahead for part in parts)
        self.runs_user_code = any(part.runs_user_code for part in parts)
        self.has_objects = any(part.has_objects for part in parts)
        self.in_memory = any(part.in_memory for part in parts)
        self.names = merge(part.names for part in parts if part.names)

    @cached_property
    def table(self) -> Table | None:
        tables = [part.table for part in self._parts if part.table]
        if len(tables) < len(self._parts):
            return None
        if any(table.layout != tables[0].layout for table in tables):
            return None
        return tables[0].with_columns(
            lambda path, _: Joined([table.columns[path] for table in tables])
        )

    def evidence(self, order: Order, count: int) -> Iterable[Tree]:
        shares = shared_out(self.bounds, order, count)
        for part, (own, share) in zip(self._parts, shares, strict=True):
            yield from part.evidence(own, share)

    @cached_property
    def _no_origins(self) -> Origins:
        """Those of no sample, which list the originals of every part."""
        return Origins.joined([part.origins_of(range(0)) for part in self._parts])

    def origins_of(self, order: Order) -> Origins:
        pieces, places = self._each(lambda part, own: part.origins_of(own), order)
        return Origins.joined([self._no_origins, *pieces]).pick(places)

    def excerpt(self, indices: Indices) -> Store[T_co]:
        own, none = Dealt(self.bounds, indices).indices, indices[:0]
        parts = enumerate(self._parts)
        return Chain([part.excerpt(own.get(at, none)) for at, part in parts])

    @property
    def identity(self) -> Hashable:
        return tuple(part.identity for part in self._parts)


@stored("joined")
class Joined(EndToEnd[Column, Tree], Column):
    """Its parts have one layout, as those of a memory map in several files have."""

    def __init__(self, parts: Sequence[Column]) -> None:
        super().__init__(parts)
        self.describe_as(max(parts, key=lambda part: part.row_bytes))
        self.in_memory = any(part.in_memory for part in parts)
        keys = tuple(part.gather_key for part in parts)
        if None not in keys and self.batch_type is not object:
            self.gather_key = self.bounds.tobytes(), keys

    def gatherer(self, columns: Sequence[Self], order: Order) -> Gather:
        if len(self._parts) > _MANY and all(column._arrays for column in columns):
            return lambda cut: self._row_by_row(columns, as_indices(order[cut]))
        dealt = Dealt(self.bounds, order)
        gathers = [
            self._parts[at].gatherer([column._parts[at] for column in columns], own)
            for at, own in dealt.indices.items()
        ]

        def gather(cut: slice) -> Sequence[Tree]:
            own_cuts, places = dealt.split(cut)
            pieces = [gathers[at](own_cut) for at, own_cut in own_cuts]
            return [_interleaved(field, places) for field in zip(*pieces, strict=True)]

        return gather

    @cached_property
    def _arrays(self) -> list[Host]:
        """Each part's, if they are all NumPy arrays of numbers."""
        arrays = [getattr(part, "array", None) for part in self._parts]
        if all(map(is_host_numbers, arrays)):
            return cast(list[Host], arrays)
        return []

    def _row_by_row(self, columns: Sequence[Self], indices: Indices) -> list[Host]:
        """Faster than a gather for each part, when few rows share one."""
        if not len(indices):
            return [NUMPY.copy(column._arrays[0][:0]) for column in columns]
        owners = self.bounds.searchsorted(indices, "right") - 1
        rows = (indices - self.bounds[owners]).tolist()
        pairs = list(zip(owners.tolist(), rows, strict=True))
        every = (column._arrays for column in columns)
        return [NUMPY.stack([arrays[at][row] for at, row in pairs]) for arrays in every]

    def lengths(self, order: Order) -> Indices:
        return self._gathered(lambda part, own: part.lengths(own), order)

    def items(self, order: Order, starts: Indices | None, lengths: Indices) -> Host:
        dealt = Dealt(self.bounds, order)
        pieces = []
        for (at, own), cut in zip(dealt.indices.items(), dealt.cuts, strict=True):
            positions = dealt.positions[cut]
            own_starts = None if starts is None else starts[positions]
            pieces.append(self._parts[at].items(own, own_starts, lengths[positions]))
        firsts = bounds_of(lengths[dealt.positions])[dealt.places]
        items: Host = _interleaved(pieces, ranges_from(firsts, lengths))
        return items

    def widened(self, order: Order, side: Side) -> Widened:
        dealt = Dealt(self.bounds, order)
        reads = [
            self._parts[at].widened(own, side) for at, own in dealt.indices.items()
        ]

        def read(cut: slice, width: int) -> Host | None:
            own_cuts, places = dealt.split(cut)
            pieces = [reads[at](own_cut, width) for at, own_cut in own_cuts]
            if any(piece is None for piece in pieces):
                return None
            batch: Host = _interleaved(pieces, places)
            return batch

        return read

    def excerpt(self, order: Order) -> Column | None:
        if not len(order):
            return self._parts[0].excerpt(order)
        parts, places = self._each(excerpt_or_selection, order)
        return Selection(Joined(parts), places)
