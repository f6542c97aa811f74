"""`Joined`: columns of one layout end to end, such as a memory map in several files."""

from bisect import bisect_left, bisect_right
from collections.abc import Hashable, Iterable, Sequence
from functools import cached_property
from typing import cast

import numpy as np
from toolz import concat

from .._arrays.frameworks import NUMPY
from .._arrays.numpy_arrays import Gather, Host, is_host_numbers
from .._arrays.trees import Tree
from .._base.indices import Indices, Order, as_indices, bounds_of, by_part
from .._base.stored import Reduced, reduced, stored
from .._collate.protocol import Column, Side, Widened
from .dense import Dense
from .ragged import Ragged
from .selection import Selection

_MANY = 48  # parts


@stored("joined")
class Joined(Column):
    """The rows of each part in turn."""

    def __init__(self, parts: Sequence[Column]) -> None:
        self._parts = parts
        self._bounds = bounds_of(part.size for part in parts)
        self.size = int(self._bounds[-1])
        self.row_bytes = max(part.row_bytes for part in parts)
        self.layout = parts[0].layout
        self.batch_type = parts[0].batch_type

    def rows(self, order: Order) -> Iterable[Tree]:
        dealt = _Dealt(self._bounds, order)
        pieces = [list(self._parts[part].rows(own)) for part, own in dealt.parts]
        rows: list[Tree] = _interleaved(pieces or [[]], dealt.split(slice(None))[1])
        return rows

    @cached_property
    def gather_key(self) -> Hashable | None:
        keys = tuple(part.gather_key for part in self._parts)
        if None in keys or self.batch_type not in (np.ndarray, list):
            return None
        return self._bounds.tobytes(), keys

    def gatherer(self, columns: Sequence[Column], order: Order) -> Gather:
        joined = cast("Sequence[Joined]", columns)

        if len(self._parts) > _MANY and all(column._arrays for column in joined):
            return lambda cut: self._row_by_row(joined, as_indices(order[cut]))
        dealt = _Dealt(self._bounds, order)
        gathers = []
        for part, indices in dealt.parts or [(0, as_indices(order))]:
            parts = [column._parts[part] for column in joined]
            gathers.append(parts[0].gatherer(parts, indices))

        def gather(cut: slice) -> Sequence[Tree]:
            own_cuts, places = dealt.split(cut)
            pieces = [gathers[at](own_cut) for at, own_cut in own_cuts]
            if not pieces:
                return gathers[0](slice(0))
            return [_interleaved(field, places) for field in zip(*pieces, strict=True)]

        return gather

    @cached_property
    def _arrays(self) -> list[Host]:
        """Each part's, if they are all NumPy arrays of numbers."""
        arrays = [part.array for part in self._parts if type(part) is Dense]
        if len(arrays) == len(self._parts) and all(map(is_host_numbers, arrays)):
            return arrays
        return []

    def _row_by_row(self, columns: Sequence["Joined"], indices: Indices) -> list[Host]:
        """Faster than a gather for each part, when few rows share one."""
        if not len(indices):
            return [NUMPY.copy(column._arrays[0][:0]) for column in columns]
        owners = self._bounds.searchsorted(indices, "right") - 1
        rows = (indices - self._bounds[owners]).tolist()
        pairs = list(zip(owners.tolist(), rows, strict=True))
        every = (column._arrays for column in columns)
        return [NUMPY.stack([arrays[at][row] for at, row in pairs]) for arrays in every]

    @cached_property
    def _has_lengths(self) -> bool:
        return all(part.lengths(range(0)) is not None for part in self._parts)

    def lengths(self, order: Order) -> Indices | None:
        if not self._has_lengths:
            return None
        lengths = np.empty(len(order), np.intp)
        for part, positions, indices in by_part(self._bounds, order):
            lengths[positions] = cast(Indices, self._parts[part].lengths(indices))
        return lengths

    def items(self, order: Order) -> Host:
        items, lengths, places = [], [], []
        for part, positions, indices in by_part(self._bounds, order):
            items.append(self._parts[part].items(indices))
            lengths.append(cast(Indices, self._parts[part].lengths(indices)))
            places.append(positions)
        if not items:
            return self._parts[0].items(order)
        part_by_part = Ragged.of(np.concatenate(items), np.concatenate(lengths))
        return part_by_part.items(np.concatenate(places).argsort())

    def widened(self, order: Order, side: Side) -> Widened:
        dealt = _Dealt(self._bounds, order)
        reads = [self._parts[part].widened(own, side) for part, own in dealt.parts]

        def read(cut: slice, width: int) -> Host | None:
            own_cuts, places = dealt.split(cut)
            pieces = [reads[at](own_cut, width) for at, own_cut in own_cuts]
            if any(piece is None for piece in pieces):
                return None
            batch: Host = _interleaved(pieces, places)
            return batch

        return read

    def excerpt(self, order: Order) -> Column | None:
        parts, places = [], []
        for part, positions, indices in by_part(self._bounds, order):
            column = self._parts[part]
            parts.append(column.excerpt(indices) or Selection(column, indices))
            places.append(positions)
        if not parts:
            return self._parts[0].excerpt(order)
        return Selection(Joined(parts), np.concatenate(places).argsort())

    def __reduce__(self) -> Reduced:
        return reduced("joined", parts=self._parts)


class _Dealt:
    """An order dealt out to the parts once, so that any cut is one cut of each."""

    def __init__(self, bounds: Indices, order: Order) -> None:
        self.parts: list[tuple[int, Indices]] = []  # those touched, with their indices
        self._turns = np.empty(len(order), np.intp)  # a position's, going part by part
        self._starts = [0]  # each part's first turn
        for part, positions, indices in by_part(bounds, order):
            start = self._starts[-1]
            self._turns[positions] = np.arange(start, start + len(indices))
            self._starts.append(start + len(indices))
            self.parts.append((part, indices))

    def split(self, cut: slice) -> tuple[list[tuple[int, slice]], Indices]:
        """Each of `parts` that a cut touches, with its own cut, and the rows' places.

        A row's place is where it comes when the parts' rows are laid end to end.
        """
        rising = np.sort(self._turns[cut])
        turns = rising.tolist()
        own_cuts = []
        start = 0
        while start < len(turns):
            at = bisect_right(self._starts, turns[start]) - 1
            stop = bisect_left(turns, self._starts[at + 1], start)
            first = turns[start] - self._starts[at]
            own_cuts.append((at, slice(first, first + stop - start)))
            start = stop
        return own_cuts, rising.searchsorted(self._turns[cut])


def _interleaved(pieces: Sequence[Tree], places: Indices) -> Tree:
    if len(pieces) == 1:
        return pieces[0]
    if isinstance(pieces[0], list):
        rows = list(concat(pieces))
        return [rows[place] for place in places.tolist()]
    return np.concatenate(pieces).take(places, 0)
