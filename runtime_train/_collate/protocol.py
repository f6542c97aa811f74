"""What a collate is, and how one says that it can read whole columns."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterable, Sequence
from operator import itemgetter
from typing import Literal, Protocol, TypeAlias, TypeVar, runtime_checkable

import numpy as np
from toolz import concat, groupby

from .._arrays.numpy_arrays import Gather, Host
from .._arrays.trees import Tree, flatten, structure
from .._base.indices import Indices, Order
from .._base.refusal import Path
from ..result import Err, Ok

T = TypeVar("T")
B = TypeVar("B")

Collate: TypeAlias = Callable[[list[T]], Ok[B] | Err | B]
Reader: TypeAlias = Callable[[slice], Tree]  # from a cut to its batch, or an `Err`
Side: TypeAlias = Literal["left", "right"]
Widened: TypeAlias = Callable[[slice, int], Host | None]


class Column(ABC):
    """One field of every sample. It never changes, and hands out only copies."""

    size: int
    row_bytes: int  # about how much memory a row takes
    layout: Hashable  # equal for columns whose rows can share a batch
    batch_type: type = object  # `list` or `np.ndarray`, if `gatherer` gives one of them

    @abstractmethod
    def rows(self, order: Order) -> Iterable[Tree]:
        """The field of each of these samples."""

    @property
    def gather_key(self) -> Hashable | None:
        """Equal for columns that one `gatherer` reads. `None` if it goes row by row."""
        return None

    def gatherer(self, columns: Sequence["Column"], order: Order) -> Gather:
        """From a cut of `order` to `stack` of those rows, for each of `columns`.

        They are those that have this one's `gather_key`.
        """
        raise TypeError("a column with no gather_key is read row by row")

    def lengths(self, order: Order) -> Indices | None:
        """The length of each of these rows, if they are sequences that it can gather.

        Whether it gives `None` does not depend on `order`.
        """
        return None

    def items(self, order: Order) -> Host:
        """A new NumPy array of these rows' items, end to end, if it has `lengths`."""
        raise TypeError("a column with no lengths has no items")

    def widened(self, order: Order, side: Side) -> Widened:
        """From a cut of `order` and a width to those rows, made that wide quickly.

        Any values make up the width, on this side, and the dtype may be a narrower
        one. `None` leaves the cut to `items`.
        """
        return lambda cut, width: None

    def excerpt(self, order: Order) -> "Column | None":
        """These rows as a column in memory, or `None` if it is lent from a file."""
        return None

    def merged(
        self, order: Order, other: "Column", other_order: Order
    ) -> "Column | None":
        """A copy of these rows and then the other's, unless either is not to be copied.

        The two have one layout.
        """
        return None


class Table:
    """A structure of columns. A sample is the same structure with a row of each."""

    def __init__(self, tree: Tree) -> None:
        leaves, self.assemble = flatten(tree)
        self.columns: dict[Path, Column] = leaves
        self.tree = tree
        self.size: int = min((column.size for column in leaves.values()), default=0)
        self.layout = structure(tree), {p: c.layout for p, c in leaves.items()}
        self.group = Group(list(leaves.values()))

    def rows(self, order: Order) -> list[Tree]:
        """These samples."""
        fields = [column.rows(order) for column in self.columns.values()]
        return list(map(self.assemble, zip(*fields, strict=True)))

    def take(self, order: Order) -> dict[Path, Tree]:
        """`stack` of these rows of each column, by its path."""
        fields = self.group.gatherer(order)(slice(None))
        return dict(zip(self.columns, fields, strict=True))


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
