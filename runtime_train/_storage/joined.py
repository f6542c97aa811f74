"""`Joined`: columns of one layout end to end, such as a memory map in several files."""

from collections.abc import Hashable, Iterable, Sequence
from functools import cached_property
from typing import cast

import numpy as np

from .._arrays.nodes import Tree
from .._arrays.numpy_arrays import Gather, Host
from .._base.indices import Indices, Order, bounds_of, by_part
from .._base.stored import Reduced, reduced, stored
from .._collate.protocol import Column, Side, Widened
from .ragged import Ragged
from .selection import Selection

_ALL = slice(None)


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
        rows: list[Tree] = [None] * len(order)
        for part, positions, indices in by_part(self._bounds, order):
            _place(self._parts[part].rows(indices), rows, positions)
        return rows

    @cached_property
    def gather_key(self) -> Hashable | None:
        keys = tuple(part.gather_key for part in self._parts)
        if None in keys or self.batch_type not in (np.ndarray, list):
            return None
        return self._bounds.tobytes(), keys

    def gatherer(self, columns: Sequence[Column], order: Order) -> Gather:
        joined = cast("Sequence[Joined]", columns)

        def gather(cut: slice) -> list[Tree]:
            picks = order[cut]
            fields = [column._room(len(picks)) for column in joined]
            for part, positions, indices in by_part(self._bounds, picks):
                parts = [column._parts[part] for column in joined]
                gathered = parts[0].gatherer(parts, indices)(_ALL)
                for rows, field in zip(gathered, fields, strict=True):
                    _place(rows, field, positions)
            return fields

        return gather

    def _room(self, size: int) -> Tree:
        if self.batch_type is list:
            return [None] * size
        return np.empty((size, *self._empty.shape[1:]), self._empty.dtype)

    @cached_property
    def _empty(self) -> Host:
        """A batch of no rows. The parts' strings may differ in width."""
        batches = [part.gatherer([part], range(0))(_ALL)[0] for part in self._parts]
        return np.concatenate(batches)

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
        def read(cut: slice, width: int) -> Host | None:
            picks, batch = order[cut], None
            for part, positions, indices in by_part(self._bounds, picks):
                rows = self._parts[part].widened(indices, side)(_ALL, width)
                if rows is None:
                    return None
                if batch is None:
                    batch = np.empty((len(picks), *rows.shape[1:]), rows.dtype)
                batch[positions] = rows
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


def _place(rows: Iterable[Tree], field: Tree, positions: Indices) -> None:
    if isinstance(field, list):
        for position, row in zip(positions.tolist(), rows, strict=True):
            field[position] = row
    else:
        field[positions] = rows
