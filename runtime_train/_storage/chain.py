"""`Chain`: stores laid end to end."""

from collections.abc import Hashable, Iterable
from functools import cached_property
from typing import TypeVar, cast

import numpy as np
from toolz import concat

from .._arrays.trees import Tree
from .._base.indices import Indices, Order, as_indices, bounds_of, by_part
from .._base.stored import Reduced, reduced, stored
from .._collate.protocol import Table
from .evidence import shared_out
from .joined import Joined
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

    @cached_property
    def in_memory(self) -> bool:  # type: ignore[override]
        return any(part.in_memory for part in self._parts)

    @property
    def identity(self) -> Hashable:
        return tuple(part.identity for part in self._parts)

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
        if self._joined is None:
            return None
        table, starts = self._joined
        if starts is None:
            return table, order
        rows = np.empty(len(order), np.intp)
        for part, positions, indices in by_part(self.bounds, order):
            _, own = cast("tuple[Table, Order]", self._parts[part].columns(indices))
            rows[positions] = starts[part] + as_indices(own)
        return table, rows

    def evidence(self, order: Order, count: int) -> Iterable[Tree]:
        shares = shared_out(self.bounds, order, count)
        for part, (own, share) in zip(self._parts, shares, strict=True):
            yield from part.evidence(own, share)

    def excerpt(self, indices: Indices) -> Store[T_co]:
        needed = {part: own for part, _, own in by_part(self.bounds, indices)}
        parts = enumerate(self._parts)
        return Chain(
            tuple(each.excerpt(needed.get(at, indices[:0])) for at, each in parts)
        )

    def originals(self) -> Iterable[Hashable]:
        return concat(part.originals() for part in self._parts)

    def origins(self, index: int) -> list[tuple[Hashable, int]]:
        part = int(self.bounds.searchsorted(index, "right")) - 1
        return self._parts[part].origins(index - self.bounds.item(part))

    @cached_property
    def _joined(self) -> tuple[Table, Indices | None] | None:
        """One table, if the parts have one layout, and where each part's rows start.

        There are no starts if its rows are the chain's samples, index for index.
        """
        tables = []
        in_order = True
        for part in self._parts:
            head = range(min(part.size, 2))  # two rows of a range show the rest
            found = part.columns(head)
            if found is None:
                return None
            table, rows = found
            tables.append(table)
            is_same = isinstance(rows, range) and rows == head
            in_order = in_order and is_same and table.size == part.size
        first = tables[0]
        if any(table.layout != first.layout for table in tables):
            return None
        fields = ([table.columns[path] for table in tables] for path in first.columns)
        table = Table(first.assemble([Joined(columns) for columns in fields]))
        if in_order:
            return table, None
        return table, bounds_of(each.size for each in tables)

    def __reduce__(self) -> Reduced:
        return reduced("chain", parts=self._parts)
