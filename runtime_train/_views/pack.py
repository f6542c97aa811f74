"""`pack`: rows of one length that each hold several documents.

Checkpoints depend on which documents share a row, so that never changes.
"""

from bisect import bisect_left, insort
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from operator import getitem
from typing import Any, Literal, Self, SupportsIndex, TypeAlias, get_args

import numpy as np

from .._arrays.conversion import lengths_of
from .._arrays.frameworks import Array, Gather, moved_like, operations
from .._arrays.trees import Tree, children, flatten, is_node_type
from .._base.arguments import natural
from .._base.display import brief
from .._base.indices import (
    Indices,
    Order,
    bounds_of,
    compose,
    groups_at,
    order_digest,
    ranges_from,
    spread,
)
from .._base.refusal import Path, Refusal, field_name, located
from .._base.stored import stored
from .._collate.pad import Fill, OwnFill, items_of, own_fill, require_holds_fill
from .._collate.protocol import Column, Table
from .._storage.columns import Uniform
from .._storage.store import Excerpt, Origins, Store
from .._storage.view import View, view_of
from ..dataset import Dataset, require_dataset

Overflow: TypeAlias = Literal["refuse", "split"]

_ADDED = "position_ids", "segment_ids"
_READ_AT_ONCE = 1024


def pack(
    dataset: Dataset[object],
    length: SupportsIndex,
    fill: Fill,
    *,
    overflow: Overflow = "refuse",
) -> Dataset[dict[str, Any]]:
    """Samples `length` wide that each hold several whole samples, by best fit.

    `fill` names the fields, as for `pad`; samples that are sequences become the field
    `input_ids`. `position_ids` count from 0 in each document. `segment_ids` count the
    documents from 1, and are 0 on padding. With `overflow="split"`, a longer sample is
    cut into pieces of `length` and a rest, which are packed as documents.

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
    if overflow not in get_args(Overflow):
        raise ValueError(f"overflow must be 'refuse' or 'split', not {brief(overflow)}")
    lengths = _Documents(view, by_path).lengths()
    starts = None
    if lengths.max(initial=0) <= width:
        members, bounds = best_fit(lengths, width)
    elif overflow == "split":
        members, starts, bounds = _best_fit_of_pieces(lengths, width)
    else:
        at = int((lengths > width).argmax())
        problem = f"length {lengths[at]}, more than length={width}"
        raise Refusal([(at, problem)], "raise length, or pass overflow='split'")
    if not len(members):
        return Dataset([])
    rows = PackedRows(view, fills, width, members, bounds, lengths[members], starts)
    return Dataset(View.of(rows))


def _best_fit_of_pieces(lengths: Indices, width: int) -> tuple[Indices, ...]:
    """Each packed piece's document and its start there, and the bounds of the rows."""
    counts = -(-lengths // width)
    owners = np.arange(len(lengths)).repeat(counts)
    starts = ranges_from(np.zeros_like(counts), counts, width)
    pieces, bounds = best_fit(np.minimum(lengths[owners] - starts, width), width)
    return owners[pieces], starts[pieces], bounds


@stored("packed")
class PackedRows(Store[Tree]):
    """Row `i` holds the documents `members[bounds[i] : bounds[i + 1]]`.

    They have these `lengths`. With `starts`, it holds up to `width` items from each.
    """

    kind = "packed"
    has_objects = False

    def __init__(
        self,
        documents: Store[Tree],
        fill: OwnFill,
        width: int,
        members: Indices,
        bounds: Indices,
        lengths: Indices,
        starts: Indices | None = None,
        empties: list[Array] | None = None,
        digest: int | None = None,
    ) -> None:
        self.documents = documents
        self.fill = fill
        self.width = width
        self.members = members
        self.bounds = bounds
        self.lengths = lengths
        self.starts = starts
        self.digest = digest  # that of the whole packing, if this is an excerpt
        self.size = len(bounds) - 1
        self.runs_user_code = documents.runs_user_code
        self.read_ahead = min(documents.read_ahead, 2**16 // width + 1)
        by_path, assemble = flatten(fill)
        self._reader = _Documents(View.of(documents), by_path)
        self.empties = empties or self._empties()  # each field's dtype and item shape
        likes = [*self.empties, *[moved_like(members[:0], self.empties[0])] * 2]
        columns = [_PackedColumn(self, at, like) for at, like in enumerate(likes)]
        fields = assemble(columns)
        if not isinstance(fill, dict):
            fields = {"input_ids": fields}
        self._table = Table(fields | dict(zip(_ADDED, columns[-2:], strict=True)))

    def _read(self, slots: Indices) -> tuple[list[Array], Indices]:
        """For each field, these of the members end to end; and how long each is."""
        picks, whole = self.members[slots], self.lengths[slots]
        starts = None if self.starts is None else self.starts[slots]
        lengths = whole if starts is None else np.minimum(whole - starts, self.width)
        return self._reader.items(picks, whole, starts, lengths), lengths

    def _empties(self) -> list[Array]:
        fields, _ = self._read(np.array([0]))
        for (path, fill), items in zip(self._reader.fills.items(), fields, strict=True):
            with located(path, self.members.item):
                require_holds_fill(items, fill)
        return [operations(items).copy(items[:0]) for items in fields]

    def fields(self, order: Order) -> list[Array]:
        """`stack` of these rows: the packed fields, then the two that are added."""
        slots, counts = groups_at(self.bounds, order)
        packed, lengths = self._read(slots) if len(slots) else (self.empties, slots)
        self._require_like_empties(packed, slots)
        filled = np.add.reduceat(lengths, counts.cumsum() - counts)
        real = np.arange(self.width) < filled[:, None]
        positions = ranges_from(np.zeros_like(lengths), lengths)
        segments = ranges_from(np.ones_like(counts), counts).repeat(lengths)
        added = [moved_like(ids, packed[0]) for ids in (positions, segments)]
        fills = [*self._reader.fills.values(), 0, 0]
        return [
            operations(items).scatter(items, real, fill)
            for items, fill in zip([*packed, *added], fills, strict=True)
        ]

    def _require_like_empties(self, fields: list[Array], slots: Indices) -> None:
        paths = self._reader.fills
        for path, items, like in zip(paths, fields, self.empties, strict=True):
            if items.dtype != like.dtype or items.shape[1:] != like.shape[1:]:
                facts = [
                    (self.members.item(0), f"items like {brief(like)}"),
                    (self.members.item(slots[0]), f"items like {brief(items[:0])}"),
                ]
                repair = "give the field one dtype and item shape in every sample"
                raise Refusal(facts, repair).inside(*path)

    @property
    def table(self) -> Table:
        return self._table

    def rows(self, order: Order) -> list[Tree]:
        fields = self._table.group.gatherer(order)(slice(None))
        return list(map(self._table.assemble, zip(*fields, strict=True)))

    @cached_property
    def _digest(self) -> int:
        if self.digest is not None:
            return self.digest
        return order_digest(self.members, order_digest(self.bounds))

    def evidence(self, order: Order, count: int) -> Iterable[Tree]:
        yield self.width, self._digest
        firsts = self.members[self.bounds[spread(order, count)]]
        yield from self.documents.evidence(firsts, count)

    def origins_of(self, order: Order) -> Origins:
        slots, counts = groups_at(self.bounds, order)
        origins = self.documents.origins_of(self.members[slots])
        return origins._replace(bounds=compose(origins.bounds, bounds_of(counts)))

    def excerpt(self, indices: Indices) -> Store[Tree]:
        slots, counts = groups_at(self.bounds, indices)
        members = self.members[slots]
        kept = PackedRows(
            self.documents.excerpt(np.unique(members)),
            self.fill,
            self.width,
            members,
            bounds_of(counts),
            self.lengths[slots],
            None if self.starts is None else self.starts[slots],
            self.empties,
            self._digest,
        )
        return Excerpt(kept, indices, self.size)


class _PackedColumn(Uniform):
    """One of `PackedRows.fields`. They are worked out together."""

    def __init__(self, packed: PackedRows, at: int, like: Array) -> None:
        super().__init__(packed.size, (packed.width, *like.shape[1:]), like)
        self._packed = packed
        self._at = at
        self.gather_key = id(packed)

    def gatherer(self, columns: Sequence[Self], order: Order) -> Gather:
        def gather(cut: slice) -> list[Array]:
            fields = self._packed.fields(order[cut])
            return [fields[column._at] for column in columns]

        return gather


class _Documents:
    """Reads the fields in `fills`: from whole columns, or else sample by sample."""

    def __init__(self, view: View[Tree], fills: Mapping[Path, complex]) -> None:
        self.view = view
        self.fills = fills
        table = view.store.table
        columns = table.columns if table else {}
        self._columns: dict[Path, Column] = {}
        if all(path in columns and columns[path].has_lengths for path in fills):
            self._columns = {path: columns[path] for path in fills}

    def lengths(self) -> Indices:
        """Of every document. Its fields must agree."""
        everything = range(self.view.size)
        if self._columns:
            found = {p: c.lengths(self.view.order) for p, c in self._columns.items()}
            return _agreed(found, everything)
        starts = everything[::_READ_AT_ONCE]
        blocks = [everything[start : start + _READ_AT_ONCE] for start in starts]
        return np.concatenate([np.empty(0, np.intp), *map(self._measured, blocks)])

    def _measured(self, picks: range) -> Indices:
        found = {}
        for path, values in self._values(picks).items():
            with located(path, picks.__getitem__):
                found[path] = lengths_of(values)
                if isinstance(values[0], str):
                    raise Refusal([(0, "text")], "tokenize it first")
        return _agreed(found, picks)

    def items(
        self, picks: Indices, whole: Indices, starts: Indices | None, lengths: Indices
    ) -> list[Array]:
        """`Column.items` of each field. The documents must still be `whole` long."""
        if self._columns:
            order = self.view.inner(picks)
            return [
                each.items(order, starts, lengths) for each in self._columns.values()
            ]
        fields = []
        for path, values in self._values(picks).items():
            with located(path, picks.item):
                for at in np.flatnonzero(lengths_of(values) != whole).tolist():
                    problem = f"length {len(values[at])}, but had {whole[at]}"
                    raise Refusal(
                        [(at, problem)], "pack only samples that never change"
                    )
                if starts is not None:
                    cuts = map(slice, starts.tolist(), (starts + lengths).tolist())
                    values = list(map(getitem, values, cuts))
                fields.append(items_of(values, lengths, self.fills[path]))
        return fields

    def _values(self, picks: Order) -> dict[Path, list[Tree]]:
        samples = list(zip(picks, self.view.rows(picks), strict=True))
        return {
            path: [_field(sample, path, int(at)) for at, sample in samples]
            for path in self.fills
        }


def _agreed(found: Mapping[Path, Indices], picks: range) -> Indices:
    """The lengths of these documents, which every field must have."""
    (first, lengths), *others = found.items()
    for path, other in others:
        for at in np.flatnonzero(lengths != other).tolist():
            facts = [
                (picks[at], f"length {lengths[at]} in {field_name(first)}"),
                (picks[at], f"length {other[at]} in {field_name(path)}"),
            ]
            raise Refusal(facts, "pack only fields that are equally long")
    return lengths


def _field(sample: Tree, path: Path, at: int) -> Tree:
    for key in path:
        fields = children(sample) if is_node_type(type(sample)) else {}
        if key not in fields:
            problem = f"no field {brief(key)}, only {brief(list(fields))}"
            repair = "name its fields in fill, or give one number"
            raise Refusal([(at, problem)], repair)
        sample = fields[key]
    return sample


# Neighbouring rows that have been filled alike: the first, how many, their documents.
Alike = tuple[int, int, int]


def best_fit(lengths: Indices, width: int) -> tuple[Indices, Indices]:
    """Each document, longest first, goes in the fullest row that has room for it.

    Row `i` holds `members[bounds[i] : bounds[i + 1]]`, and empty documents go nowhere.
    It is worked out on the histogram of the lengths.

    >>> members, bounds = best_fit(np.array([2, 4, 0, 3, 1]), 5)
    >>> members, bounds
    (array([1, 4, 3, 0]), array([0, 2, 4]))
    """
    longest = int(lengths.max(initial=0))
    shortfalls = np.subtract(
        longest, lengths, dtype=np.min_scalar_type(longest), casting="unsafe"
    )
    longest_first = shortfalls.argsort(kind="stable")  # narrow keys sort by radix
    histogram = np.bincount(lengths)
    distinct = np.flatnonzero(histogram[1:])[::-1] + 1
    rows = _OpenRows(width)
    for length in distinct.tolist():
        rows.place(length, histogram.item(length))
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

    def packing(self, longest_first: Indices) -> tuple[Indices, Indices]:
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
        return members, bounds
