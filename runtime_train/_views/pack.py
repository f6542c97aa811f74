"""`pack`: rows of one length that each hold several whole documents."""

from collections.abc import Hashable, Iterable, Sequence
from functools import cached_property
from typing import Any, SupportsIndex, cast

import numpy as np

from .._arrays.frameworks import moved_like, operations
from .._arrays.numpy_arrays import Array, Gather
from .._arrays.trees import Tree, flatten
from .._base.arguments import natural
from .._base.display import brief
from .._base.indices import (
    Indices,
    Order,
    as_indices,
    bounds_of,
    order_digest,
    ranges_from,
)
from .._base.refusal import Refusal
from .._base.stored import Reduced, reduced, stored
from .._collate.pad import Fill, OwnFill, own_fill, require_holds_fill
from .._collate.protocol import Column, Table
from .._storage.evidence import spread
from .._storage.picked import Picked
from .._storage.samples import view_of
from .._storage.store import Store
from .._storage.view import View
from ..dataset import Dataset, require_dataset
from .best_fit import best_fit
from .documents import Documents

_ADDED = "position_ids", "segment_ids"


def pack(
    dataset: Dataset[object], length: SupportsIndex, fill: Fill
) -> Dataset[dict[str, Any]]:
    """Samples `length` wide that each hold several whole samples, by best fit.

    `fill` names the fields, as for `pad`; samples that are sequences become the field
    `input_ids`. `position_ids` count from 0 in each document. `segment_ids` count the
    documents from 1, and are 0 on padding.

    >>> row = pack(Dataset([[7], [8, 9]]), 4, fill=0)[0]
    >>> [field.tolist() for field in row.values()]
    [[8, 9, 7, 0], [0, 1, 0, 0], [1, 1, 2, 0]]
    """
    view = view_of(require_dataset("dataset", dataset))
    width = natural("length", length, 1)
    fills = own_fill(fill)
    by_path, _ = flatten(fills)
    if not by_path or any(path[0] in _ADDED for path in by_path if path):
        raise ValueError(
            f"fill must name some fields, but not {' or '.join(_ADDED)}, "
            f"which pack adds; it is {brief(fills)}"
        )
    lengths = Documents(view, by_path).lengths()
    if lengths.max(initial=0) > width:
        at = int((lengths > width).argmax())
        problem = f"length {lengths[at]}, more than length={width}"
        raise Refusal([(at, problem)], "raise length, or cut the sample into pieces")
    members, bounds = best_fit(lengths, width)
    if not len(members):
        return Dataset([])
    documents = Picked(view.store, view.order)
    return Dataset(
        View.of(Packed(documents, fills, width, members, bounds, lengths[members]))
    )


@stored("packed")
class Packed(Store[Tree]):
    """Row `i` holds the documents `members[bounds[i] : bounds[i + 1]]`."""

    kind = "packed"

    def __init__(
        self,
        documents: Store[Tree],
        fill: OwnFill,
        width: int,
        members: Indices,
        bounds: Indices,
        lengths: Indices,
        empties: list[Array] | None = None,
        digest: int | None = None,
    ) -> None:
        self.documents = documents
        self.fill = fill
        self.width = width
        self.members = members
        self.bounds = bounds
        self.lengths = lengths  # of each member
        self._digest = digest
        self.size = len(bounds) - 1
        self.runs_user_code = documents.runs_user_code
        self.read_ahead = min(documents.read_ahead, 2**16 // width + 1)
        by_path, assemble = flatten(fill)
        self._reader = Documents(View.of(documents), by_path)
        self.empties = empties or self._empties()  # each field's dtype and item shape
        likes = [*self.empties, *[moved_like(members[:0], self.empties[0])] * 2]
        columns = [_PackedColumn(self, at, like) for at, like in enumerate(likes)]
        fields = assemble(columns)
        if not isinstance(fill, dict):
            fields = {"input_ids": fields}
        self._table = Table(fields | dict(zip(_ADDED, columns[-2:], strict=True)))

    def _empties(self) -> list[Array]:
        first = self.members[:1]
        fields = self._reader.items(first, self.lengths[:1])
        for (path, fill), items in zip(self._reader.fills.items(), fields, strict=True):
            try:
                require_holds_fill(items, fill)
            except Refusal as refusal:
                raise refusal.renumbered(first.item).inside(*path) from None
        return [operations(items).copy(items[:0]) for items in fields]

    def _slots(self, order: Order) -> tuple[Indices, Indices]:
        """Where the members of these rows are, end to end, and how many each has."""
        rows = as_indices(order)
        starts = self.bounds[rows]
        counts = self.bounds[rows + 1] - starts
        return ranges_from(starts, counts), counts

    def fields(self, order: Order) -> list[Array]:
        """`stack` of these rows: the packed fields, then the two that are added."""
        slots, counts = self._slots(order)
        picks, lengths = self.members[slots], self.lengths[slots]
        filled = np.add.reduceat(lengths, counts.cumsum() - counts)
        real = np.arange(self.width) < filled[:, None]
        packed = self._items(picks, lengths)
        positions = ranges_from(np.zeros_like(lengths), lengths)
        segments = ranges_from(np.ones_like(counts), counts).repeat(lengths)
        added = [moved_like(ids, packed[0]) for ids in (positions, segments)]
        fills = [*self._reader.fills.values(), 0, 0]
        return [
            operations(items).scatter(items, real, fill)
            for items, fill in zip([*packed, *added], fills, strict=True)
        ]

    def _items(self, picks: Indices, lengths: Indices) -> list[Array]:
        if not len(picks):
            return self.empties
        fields = self._reader.items(picks, lengths)
        for path, items, like in zip(
            self._reader.fills, fields, self.empties, strict=True
        ):
            if items.dtype != like.dtype or items.shape[1:] != like.shape[1:]:
                facts = [
                    (self.members.item(0), f"items like {brief(like)}"),
                    (picks.item(0), f"items like {brief(items[:0])}"),
                ]
                repair = "give the field one dtype and item shape in every sample"
                raise Refusal(facts, repair).inside(*path)
        return fields

    def read(self, order: Order) -> list[Tree]:
        rows = zip(*self._table.take(order).values(), strict=True)
        return list(map(self._table.assemble, rows))

    def columns(self, order: Order) -> tuple[Table, Order]:
        return self._table, order

    @cached_property
    def digest(self) -> int:
        """Of the packing. An excerpt keeps that of the whole."""
        if self._digest is not None:
            return self._digest
        return order_digest(self.members, order_digest(self.bounds))

    def evidence(self, order: Order, count: int) -> Iterable[Tree]:
        yield self.width, self.digest
        firsts = self.members[self.bounds[spread(order, count)]]
        yield from self.documents.evidence(firsts, count)

    def excerpt(self, indices: Indices) -> Store[Tree]:
        slots, counts = self._slots(indices)
        members = self.members[slots]
        packing = members, bounds_of(counts), self.lengths[slots]
        documents = self.documents.excerpt(np.sort(members))
        kept = Packed(
            documents, self.fill, self.width, *packing, self.empties, self.digest
        )
        return self.excerpted(kept, indices)

    def originals(self) -> Iterable[Hashable]:
        return self.documents.originals()

    def origins(self, index: int) -> list[tuple[Hashable, int]]:
        picks = self.members[self.bounds[index] : self.bounds[index + 1]]
        return [row for at in picks.tolist() for row in self.documents.origins(at)]

    def __reduce__(self) -> Reduced:
        names = "documents", "fill", "width", "members", "bounds", "lengths", "empties"
        arguments = {name: getattr(self, name) for name in names}
        return reduced("packed", **arguments, digest=self._digest)


class _PackedColumn(Column):
    """One of `Packed.fields`. They are worked out together."""

    def __init__(self, packed: Packed, at: int, like: Array) -> None:
        self._packed = packed
        self._at = at
        self.size = packed.size
        self.row_bytes = packed.width * like.dtype.itemsize
        label = operations(like).label(like)
        self.batch_type = type(like)
        self.layout = _PackedColumn, label, packed.width, tuple(like.shape[1:])

    def rows(self, order: Order) -> Iterable[Tree]:
        rows: Iterable[Tree] = self._packed.fields(order)[self._at]
        return rows

    @property
    def gather_key(self) -> Hashable:
        return id(self._packed)

    def gatherer(self, columns: Sequence[Column], order: Order) -> Gather:
        wanted = [column._at for column in cast("Sequence[_PackedColumn]", columns)]

        def gather(cut: slice) -> list[Array]:
            fields = self._packed.fields(order[cut])
            return [fields[at] for at in wanted]

        return gather
