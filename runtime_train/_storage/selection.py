"""`Selection`: some rows of another column."""

from collections.abc import Hashable, Iterable, Sequence
from typing import cast

from .._arrays.numpy_arrays import Gather, Host
from .._arrays.trees import Tree
from .._base.indices import Indices, Order, compose
from .._base.stored import Reduced, reduced, stored
from .._collate.protocol import Column, Side, Widened


@stored("selection")
class Selection(Column):
    """Row `i` is row `picks[i]` of `column`."""

    def __init__(self, column: Column, picks: Order) -> None:
        self.column = column
        self.picks = picks
        self.size = len(picks)
        self.row_bytes = column.row_bytes
        self.layout = column.layout
        self.batch_type = column.batch_type

    def rows(self, order: Order) -> Iterable[Tree]:
        return self.column.rows(compose(self.picks, order))

    @property
    def gather_key(self) -> Hashable | None:
        key = self.column.gather_key
        if key is None:
            return None
        return self.picks if isinstance(self.picks, range) else id(self.picks), key

    def gatherer(self, columns: Sequence[Column], order: Order) -> Gather:
        inner = [each.column for each in cast("Sequence[Selection]", columns)]
        return self.column.gatherer(inner, compose(self.picks, order))

    def lengths(self, order: Order) -> Indices | None:
        return self.column.lengths(compose(self.picks, order))

    def items(self, order: Order) -> Host:
        return self.column.items(compose(self.picks, order))

    def widened(self, order: Order, side: Side) -> Widened:
        return self.column.widened(compose(self.picks, order), side)

    def excerpt(self, order: Order) -> Column | None:
        picks = compose(self.picks, order)
        return self.column.excerpt(picks) or Selection(self.column, picks)

    def __reduce__(self) -> Reduced:
        column, picks = self.column, self.picks
        if self.size < column.size:
            column, picks = _trimmed(column, picks)
        return reduced("selection", column=column, picks=picks)


def _trimmed(column: Column, picks: Order) -> tuple[Column, Order]:
    """The same rows from a column that has no others, unless it is lent from a file."""
    excerpt = column.excerpt(picks)
    if excerpt is None:
        return column, picks
    return excerpt, range(len(picks))
