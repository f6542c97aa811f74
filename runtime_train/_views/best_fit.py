"""Best fit, longest first, worked out on the histogram of the lengths.

Checkpoints depend on which documents share a row, so that never changes.
"""

from bisect import bisect_left, insort
from typing import NamedTuple

import numpy as np

from .._base.indices import Indices, bounds_of, ranges_from

# Neighbouring rows that have been filled alike: the first, how many, their documents.
Alike = tuple[int, int, int]


class Packing(NamedTuple):
    """Row `i` holds the documents `members[bounds[i] : bounds[i + 1]]`."""

    members: Indices
    bounds: Indices


def best_fit(lengths: Indices, width: int) -> Packing:
    """Each document, longest first, goes in the fullest row that has room for it.

    Empty documents go nowhere.

    >>> best_fit(np.array([2, 4, 0, 3, 1]), 5)
    Packing(members=array([1, 4, 3, 0]), bounds=array([0, 2, 4]))
    """
    longest = int(lengths.max(initial=0))
    shortfalls = np.subtract(
        longest, lengths, dtype=np.min_scalar_type(longest), casting="unsafe"
    )
    longest_first = shortfalls.argsort(kind="stable")  # narrow keys sort by radix
    histogram = np.bincount(lengths)
    distinct = np.flatnonzero(histogram[1:])[::-1] + 1
    rows = _OpenRows(width)
    for length, count in zip(
        distinct.tolist(), histogram[distinct].tolist(), strict=True
    ):
        rows.place(length, count)
    return rows.packing(longest_first)


class _OpenRows:
    """The rows so far, by the room that is left in them."""

    def __init__(self, width: int) -> None:
        self._width = width
        self._row_count = 0
        self._rooms: list[int] = []  # ascending: the keys of `_rows`
        self._rows: dict[int, list[Alike]] = {}
        self._moves: list[int] = []  # of each move in turn: its `Alike`, and how many

    def place(self, length: int, count: int) -> None:
        """Add `count` documents of one length.

        A row that takes one is then the fullest, so it takes all that it has room for.
        """
        while count:
            room, (first, rows, held) = self._fullest(length, count)
            each = min(room // length, count)
            filled = min(rows, count // each)
            self._moves += first, filled, held, each
            count -= filled * each
            self._keep(room - each * length, (first, filled, held + each))
            if filled < rows:
                self._keep(room, (first + filled, rows - filled, held))

    def _fullest(self, length: int, count: int) -> tuple[int, Alike]:
        """Takes out the fullest rows with room, or else opens as many as are needed."""
        at = bisect_left(self._rooms, length)
        if at == len(self._rooms):
            first = self._row_count
            self._row_count += -(-count // (self._width // length))
            return self._width, (first, self._row_count - first, 0)
        room = self._rooms[at]
        rows = self._rows[room].pop()
        if not self._rows[room]:
            del self._rows[room], self._rooms[at]
        return room, rows

    def _keep(self, room: int, rows: Alike) -> None:
        if room in self._rows:
            self._rows[room].append(rows)
        elif room:
            self._rows[room] = [rows]
            insort(self._rooms, room)

    def packing(self, longest_first: Indices) -> Packing:
        """The moves, carried out on documents in the order that they were placed."""
        first, filled, held, each = np.array(self._moves, np.intp).reshape(-1, 4).T
        # A move adds as many to each of its rows, so a running sum gives their counts.
        steps = np.zeros(self._row_count + 1, np.intp)
        np.add.at(steps, first, each)
        np.subtract.at(steps, first + filled, each)
        bounds = bounds_of(steps.cumsum()[:-1])
        # For each move's first slot in its rows, then its second, and so on.
        rows = ranges_from(np.repeat(first, each), np.repeat(filled, each))
        slots = bounds.take(rows)
        slots += np.repeat(ranges_from(held, each), np.repeat(filled, each))
        members = np.empty(len(slots), np.intp)
        members[slots] = longest_first[: len(slots)]
        return Packing(members, bounds)
