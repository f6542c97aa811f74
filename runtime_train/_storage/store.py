"""Where samples are kept, and how some of a store's or a column's rows are picked."""

from abc import abstractmethod
from bisect import bisect_right
from collections.abc import Hashable, Iterable, Mapping, Sequence
from functools import cached_property
from operator import attrgetter, itemgetter
from typing import Any, Generic, NamedTuple, Self, TypeVar

import numpy as np

from .._arrays.frameworks import Gather, Host
from .._arrays.trees import Tree
from .._base.indices import (
    Indices,
    Inverse,
    Order,
    as_indices,
    as_ints,
    as_slice,
    bounds_of,
    compose,
    concatenated,
    groups_at,
    renumbered,
    spread,
)
from .._base.refusal import Path
from .._base.stored import Reduced, reduced, stored
from .._collate.protocol import Column, Indexed, Side, Table, Widened

T_co = TypeVar("T_co", covariant=True)
Whole = TypeVar("Whole", bound=Indexed[Tree], covariant=True)


class Origins(NamedTuple):
    """Which rows of the original data some samples are made of. It holds no sample."""

    originals: dict[Hashable, range]  # the rows of each, end to end as they were joined
    rows: Order
    bounds: Order  # of each sample's rows: a range, if each has one

    @staticmethod
    def of(size: int, given: "Origins | None") -> "Origins":
        """Those that a store is given, or else those of a new original."""
        if given is None:
            return Origins({object(): range(size)}, range(size), range(size + 1))
        return Origins(*given)

    @staticmethod
    def joined(parts: Sequence["Origins"]) -> "Origins":
        """Those of one or more parts end to end."""
        originals = dict(parts[0].originals)
        orders = [parts[0].rows]
        for part in parts[1:]:
            sizes = [(key, len(span)) for key, span in part.originals.items()]
            orders.append(renumbered(part.rows, sizes, originals))
        rows = concatenated(orders)
        if all(isinstance(part.bounds, range) for part in parts):
            return Origins(originals, rows, range(len(rows) + 1))
        counts = np.concatenate([np.diff(as_indices(part.bounds)) for part in parts])
        return Origins(originals, rows, bounds_of(counts))

    def pick(self, order: Order) -> "Origins":
        """Those of these samples."""
        bounds: Order = range(len(order) + 1)
        if not isinstance(self.bounds, range):
            order, counts = groups_at(self.bounds, order)
            bounds = bounds_of(counts)
        return Origins(self.originals, compose(self.rows, order), bounds)

    def pairs(self) -> list[tuple[Hashable, int]]:
        """Each of `rows` as the key of its original, and its row there."""
        keys = list(self.originals)
        starts = [span.start for span in self.originals.values()]
        found = [(bisect_right(starts, row) - 1, row) for row in as_ints(self.rows)]
        return [(keys[at], row - starts[at]) for at, row in found]

    def __reduce__(self) -> Reduced:
        return tuple, (list(self),)


class Store(Indexed[T_co]):
    """Samples that can be read by index."""

    kind: str  # for reprs
    read_ahead: int  # how many samples iteration may read at once
    runs_user_code = False  # whether reading does
    has_objects = True  # whether its samples may hold anything that is not a new copy
    names: Mapping[Path, tuple[Hashable, ...]] = {}  # of each column that has `names`
    origins: Origins  # of all its samples, unless it defines `origins_of`

    @property
    def table(self) -> Table | None:
        """Its samples as whole columns, if it has them so."""
        return None

    @abstractmethod
    def evidence(self, order: Order, count: int) -> Iterable[Tree]:
        """Plain data that tells these samples from others, by no code of a user's.

        It is about `count` of them, and whatever else says which they are.
        """

    def origins_of(self, order: Order) -> Origins:
        """Where these samples came from. It lists the originals of all the others."""
        return self.origins.pick(order)

    def excerpt(self, indices: Indices) -> "Store[T_co]":
        """A store of this size that need hold only these distinct, sorted indices."""
        return self

    def merged(self, ours: Order, other: Self, theirs: Order) -> "Store[T_co] | None":
        """A copy of these samples and then the other's, if they can be kept as one."""
        return None

    @property
    def parts(self) -> Sequence["Store[T_co]"]:
        """The stores that this one lays end to end."""
        return (self,)

    @property
    def part_sizes(self) -> list[int]:
        """The sizes of the stores that were joined, also under a `lazy_map`."""
        return [part.size for part in self.parts]

    @property
    def identity(self) -> Hashable:
        """The same for two stores only if they give the same sample at every index."""
        return id(self)


@stored("list")
class Items(Store[T_co]):
    """Python objects in a tuple."""

    kind = "list"
    read_ahead = 2**16

    def __init__(self, items: tuple[T_co, ...], origins: Origins | None = None) -> None:
        self.items = items
        self.size = len(items)
        self.origins = Origins.of(self.size, origins)

    def rows(self, order: Order) -> list[T_co]:
        return list(self._picked(order))

    def _picked(self, order: Order) -> tuple[T_co, ...]:
        if isinstance(order, range):
            return self.items[as_slice(order)]
        indices = order.tolist()
        if len(indices) < 2:
            return tuple(self.items[index] for index in indices)
        return tuple(itemgetter(*indices)(self.items))

    def row(self, index: int) -> T_co:
        return self.items[index]

    def evidence(self, order: Order, count: int) -> Iterable[Tree]:
        return self.rows(spread(order, count))

    def excerpt(self, indices: Indices) -> Store[T_co]:
        kept = Items(self._picked(indices), self.origins_of(indices))
        return Excerpt(kept, indices, self.size)

    def merged(self, ours: Order, other: Self, theirs: Order) -> Store[T_co]:
        origins = Origins.joined([self.origins_of(ours), other.origins_of(theirs)])
        return Items(self._picked(ours) + other._picked(theirs), origins)


class Picks(Indexed[T_co], Generic[Whole, T_co]):
    """Row `i` is row `order[i]` of a store or a column."""

    def __init__(self, store: Whole, order: Order | Inverse) -> None:
        self.store = store
        self.order = order
        self.size = len(order)

    def inner(self, order: Order) -> Order:
        """Where these rows are in what they are picked from."""
        return compose(self.order, order)

    def rows(self, order: Order) -> list[T_co]:
        return self.store.rows(self.inner(order))

    def row(self, index: int) -> T_co:
        row: T_co = self.store.row(self.order[index])
        return row


@stored("selection")
class Selection(Picks[Column, Tree], Column):
    """Some rows of a column, as a column."""

    def __init__(self, column: Column, picks: Order | Inverse) -> None:
        super().__init__(column, picks)
        self.describe_as(column)
        if column.gather_key is not None:
            own_key = picks if isinstance(picks, range) else id(picks)
            self.gather_key = own_key, column.gather_key

    def gatherer(self, columns: Sequence[Self], order: Order) -> Gather:
        return self.store.gatherer([each.store for each in columns], self.inner(order))

    def lengths(self, order: Order) -> Indices:
        return self.store.lengths(self.inner(order))

    def items(self, order: Order, starts: Indices | None, lengths: Indices) -> Host:
        return self.store.items(self.inner(order), starts, lengths)

    def widened(self, order: Order, side: Side) -> Widened:
        return self.store.widened(self.inner(order), side)

    def excerpt(self, order: Order) -> Column | None:
        return excerpt_or_selection(self.store, self.inner(order))

    def __reduce__(self) -> Reduced:
        column, picks = self.store, self.order
        if self.size < column.size:
            kept = column.excerpt(self.inner(range(self.size)))
            column, picks = (kept, range(self.size)) if kept else (column, picks)
        return reduced("selection", column=column, picks=picks)


def excerpt_or_selection(column: Column, order: Order) -> Column:
    """These rows as a column: a copy, unless they are lent from a file."""
    return column.excerpt(order) or Selection(column, order)


def _as_its_store(name: str) -> Any:
    return property(attrgetter(f"store.{name}"))


class Picked(Picks[Store[Tree], T_co], Store[T_co]):
    """Some samples of a store, as a store."""

    kind = _as_its_store("kind")
    read_ahead = _as_its_store("read_ahead")
    runs_user_code = _as_its_store("runs_user_code")
    has_objects = _as_its_store("has_objects")
    names = _as_its_store("names")
    in_memory = _as_its_store("in_memory")

    @cached_property
    def table(self) -> Table | None:
        table = self.store.table
        return table and table.with_columns(lambda _, c: Selection(c, self.order))

    def evidence(self, order: Order, count: int) -> Iterable[Tree]:
        return self.store.evidence(self.inner(order), count)

    def origins_of(self, order: Order) -> Origins:
        return self.store.origins_of(self.inner(order))


@stored("excerpt")
class Excerpt(Picked[T_co]):
    """Some samples of a store under the indices that they had there, for pickles."""

    def __init__(
        self, kept: Store[T_co], indices: Indices, size: int, token: Hashable = None
    ) -> None:
        super().__init__(kept, Inverse(indices, size))
        self.kept = kept  # the name by which held generators are seeded
        self.indices = indices
        if token and hasattr(kept, "origins"):  # how 0.2.0 stored an original's
            kept.origins = Origins({token: range(size)}, indices, range(kept.size + 1))

    def __reduce__(self) -> Reduced:
        return reduced("excerpt", kept=self.kept, indices=self.indices, size=self.size)
