"""What a collate is, and how one says that it can read whole columns."""

from abc import abstractmethod
from collections.abc import Callable, Hashable, Sequence
from operator import itemgetter
from typing import (
    Generic,
    Literal,
    Protocol,
    Self,
    TypeAlias,
    TypeVar,
    runtime_checkable,
)

import numpy as np
from toolz import concat, groupby

from .._arrays.frameworks import Gather, Host
from .._arrays.trees import Tree, flatten, structure
from .._base.indices import Indices, Order
from .._base.refusal import Path
from ..result import Err, Ok

T = TypeVar("T")
B = TypeVar("B")
T_co = TypeVar("T_co", covariant=True)

Collate: TypeAlias = Callable[[list[T]], Ok[B] | Err | B]
Reader: TypeAlias = Callable[[slice], Tree]  # from a cut to its batch, or an `Err`
Side: TypeAlias = Literal["left", "right"]
Widened: TypeAlias = Callable[[slice, int], Host | None]


class Indexed(Generic[T_co]):
    """What is read by index, and never changes: a store, or one column of it."""

    size: int
    in_memory = True  # whether a pickle holds any of its rows, not just a path

    @abstractmethod
    def rows(self, order: Order) -> list[T_co]:
        """A new list of those at these indices."""

    def row(self, index: int) -> T_co:
        """The one at this index."""
        return self.rows(range(index, index + 1))[0]


class Column(Indexed[Tree]):
    """One field of every sample. It hands out only copies of its arrays."""

    row_bytes: int  # about how much memory a row takes
    layout: Hashable  # equal for columns whose rows can share a batch
    gather_key: Hashable = None  # equal for those that one `gatherer` reads, if any
    batch_type: type = object  # that of `batch`, if it is cheap to join several
    has_lengths = False  # whether its rows are NumPy sequences, which `items` reads
    has_objects = False  # whether its rows hold objects that are not copied
    names: tuple[Hashable, ...] = ()  # of the values in a row, as a frame's have

    def describe_as(self, other: "Column") -> None:
        """Say of its rows what the other says, for a column that is made of that."""
        self.row_bytes = other.row_bytes
        self.layout = other.layout
        self.batch_type = other.batch_type
        self.has_lengths = other.has_lengths
        self.has_objects = other.has_objects

    def batch(self, order: Order) -> Tree:
        """`stack` of these rows, if it has a `gather_key`."""
        return self.gatherer([self], order)(slice(None))[0]

    def gatherer(self, columns: Sequence[Self], order: Order) -> Gather:
        """From a cut of `order` to the `batch` of each column with its `gather_key`.

        A column defines this, `batch` or both.
        """
        return lambda cut: [column.batch(order[cut]) for column in columns]

    def lengths(self, order: Order) -> Indices:
        """The length of each of these rows, if it `has_lengths`."""
        raise NotImplementedError

    def items(self, order: Order, starts: Indices | None, lengths: Indices) -> Host:
        """A new array of so many items from each row's start, if it `has_lengths`.

        With no `starts`, the rows are read whole.
        """
        raise NotImplementedError

    def no_items(self) -> Host:
        """An empty array with the dtype and the shape of its `items`."""
        return self.items(range(0), None, np.zeros(0, np.intp))

    def widened(self, order: Order, side: Side) -> Widened:
        """From a cut of `order` and a width to those rows, made that wide quickly.

        Any values make up the width, on this side, and the dtype may be a narrower
        one. `None` leaves the cut to `items`.
        """
        return lambda cut, width: None

    def excerpt(self, order: Order) -> "Column | None":
        """A copy of these rows as a column, unless it would pickle larger than this."""
        return None


class Table:
    """A structure of columns. A sample is the same structure with a row of each."""

    def __init__(self, tree: Tree) -> None:
        leaves, self.assemble = flatten(tree)
        self.columns: dict[Path, Column] = leaves
        self.tree = tree
        self.size = min((column.size for column in leaves.values()), default=0)
        self.layout = structure(tree), {p: c.layout for p, c in leaves.items()}
        self.group = Group(list(leaves.values()))

    def rows(self, order: Order) -> list[Tree]:
        """These samples."""
        fields = [column.rows(order) for column in self.columns.values()]
        return list(map(self.assemble, zip(*fields, strict=True)))

    def with_columns(self, f: Callable[[Path, Column], Column]) -> "Table":
        """The same structure, with `f` of each column and its path."""
        return Table(self.assemble([f(*each) for each in self.columns.items()]))


class Group:
    """Columns that are gathered together, in as few calls as their kinds allow."""

    def __init__(self, columns: Sequence[Column]) -> None:
        by_key = groupby(lambda at: columns[at].gather_key, range(len(columns)))
        self.can_gather = None not in by_key
        self._kinds = [[columns[at] for at in ats] for ats in by_key.values()]
        self._places = np.argsort(list(concat(by_key.values()))).tolist()

    def gatherer(self, order: Order) -> Gather:
        """From a cut of `order` to `stack` of those rows, for each column."""
        gathers = [kind[0].gatherer(kind, order) for kind in self._kinds]
        if len(gathers) == 1:
            return gathers[0]
        if not gathers:
            return lambda cut: []
        regroup = itemgetter(*self._places)
        return lambda cut: regroup([rows for each in gathers for rows in each(cut)])


@runtime_checkable
class Gathering(Protocol):
    """A collate that can build its batches from columns, making no samples."""

    def gatherer(self, table: Table, order: Order) -> Reader | None:
        """From a cut of `order` to what calling it gives; `None` for another table."""
