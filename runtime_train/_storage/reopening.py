"""For columns that pickle as a file's name: notice that the file has changed."""

from .._base.indices import evenly_spaced
from .._checkpoint.fingerprint import Fingerprint, fingerprint
from .._collate.protocol import Column
from .store import Items
from .view import View

_ROWS = 16


def probe(column: Column) -> tuple[int, ...]:
    """A few ints from its size and some of its rows."""
    rows = column.rows(evenly_spaced(column.size, _ROWS))
    return tuple(fingerprint(View.of(Items((column.size, *rows)))))


def unchanged(column: Column, pickled: tuple[int, ...], name: str) -> Column:
    """The column, if its `probe` is the one that was pickled."""
    if Fingerprint(*pickled).difference(Fingerprint(*probe(column))):
        raise ValueError(
            f"{name} has changed since the dataset was pickled; "
            "restore it, or build the dataset again"
        )
    return column
