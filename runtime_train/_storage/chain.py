"""`Chain`: stores laid end to end."""

from collections.abc import Hashable, Iterable, Sequence
from functools import cached_property
from typing import TypeVar, cast

import numpy as np
from toolz import concat

from .._arrays.nodes import Tree
from .._arrays.numpy_arrays import Gather
from .._base.indices import Indices, Order, bounds_of, by_part
from .._base.refusal import Path
from .._base.stored import Reduced, reduced, stored
from .._collate.protocol import Column, Table
from .store import Store

T_co = TypeVar("T_co", covariant=True)


@stored("chain")
class Chain(Store[T_co]):
    """The samples of each part in turn. None of the parts is a chain."""

    def __init__(self, parts: tuple[Store[T_co], ...]) -> None:
        self._parts = parts
        self.bounds = bounds_of(part.size for part in parts)
        self.size = int(self.bounds[-1])
        self.kind = " + ".join(sorted({part.kind for part in parts}))
        self.read_ahead = min(part.read_ahead for part in parts)
        self.runs_user_code = any(part.runs_user_code for part in parts)
        self.in_memory = any(part.in_memory for part in parts)

    @property
    def parts(self) -> tuple[Store[T_co], ...]:
        return self._parts

    def read(self, order: Order) -> list[T_co]:
        samples: list[Tree] = [None] * len(order)
        for part, positions, indices in by_part(self.bounds, order):
            read = self._parts[part].read(indices)
            for position, sample in zip(positions.tolist(), read, strict=True):
                samples[position] = sample
        return samples

    def columns(self, order: Order) -> tuple[Table, Order] | None:
        if self._table is None:
            return None
        return self._table, order

    def evidence(self, order: Indices) -> Tree:
        groups = by_part(self.bounds, order)
        return [self._parts[part].evidence(indices) for part, _, indices in groups]

    def excerpt(self, indices: Indices) -> Store[T_co]:
        needed = {part: own for part, _, own in by_part(self.bounds, indices)}
        parts = enumerate(self._parts)
        return Chain(
            tuple(each.excerpt(needed.get(at, indices[:0])) for at, each in parts)
        )

    def originals(self) -> Iterable[Store[object]]:
        return concat(part.originals() for part in self._parts)

    def origins(self, index: int) -> list[tuple[Store[object], int]]:
        part = int(self.bounds.searchsorted(index, "right")) - 1
        return self._parts[part].origins(index - self.bounds.item(part))

    @cached_property
    def _table(self) -> Table | None:
        """One table, if the parts have one layout and gather to NumPy arrays."""
        tables = []
        for part in self._parts:
            columns = part.columns(range(0))
            if columns is None or not columns[0].group.can_gather:
                return None
            tables.append(columns[0])
        first = tables[0]
        if any(table.layout != first.layout for table in tables):
            return None
        chained = []
        for path in first.columns:
            columns_at = [table.columns[path] for table in tables]
            empties = [c.gatherer([c], range(0))(slice(None))[0] for c in columns_at]
            if not isinstance(empties[0], np.ndarray | list):
                return None
            chained.append(_ChainedColumn(self, path, columns_at[0], empties))
        return Table(first.assemble(chained))

    def __reduce__(self) -> Reduced:
        return reduced("chain", parts=self._parts)


class _ChainedColumn(Column):
    """One field of a chain, such as a memory map in several files."""

    def __init__(
        self, chain: Chain[Tree], path: Path, first: Column, empties: list[Tree]
    ) -> None:
        self._chain = chain
        self._path = path
        self.size = chain.size
        self.row_bytes = first.row_bytes
        self.layout = first.layout
        self._is_list = isinstance(empties[0], list)
        if self._is_list:
            self._empty = np.empty(0, object)
        else:  # the parts' strings may differ in width
            self._empty = np.concatenate(empties)

    def rows(self, order: Order) -> Iterable[Tree]:
        rows: Iterable[Tree] = self.gatherer([self], order)(slice(None))[0]
        return rows

    @property
    def gather_key(self) -> Hashable:
        return id(self._chain)

    def gatherer(self, columns: Sequence[Column], order: Order) -> Gather:
        chained = cast("Sequence[_ChainedColumn]", columns)

        def gather(cut: slice) -> list[Tree]:
            picks = order[cut]
            fields = [column._room(len(picks)) for column in chained]
            for part, positions, indices in by_part(self._chain.bounds, picks):
                found = self._chain.parts[part].columns(indices)
                assert found is not None
                rows = found[0].take(found[1])
                for column, field in zip(chained, fields, strict=True):
                    column._place(rows[column._path], field, positions)
            return fields

        return gather

    def _room(self, size: int) -> Tree:
        if self._is_list:
            return [None] * size
        return np.empty((size, *self._empty.shape[1:]), self._empty.dtype)

    def _place(self, rows: Tree, field: Tree, positions: Indices) -> None:
        if self._is_list:
            for position, row in zip(positions.tolist(), rows, strict=True):
                field[position] = row
        else:
            field[positions] = rows
