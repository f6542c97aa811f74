"""The columns that keep an Arrow column or a Hugging Face dataset, by lending it."""

import math
from collections.abc import Hashable, Iterable, Sequence
from typing import cast

import numpy as np

from .._arrays.intake import as_objects
from .._arrays.libraries import Foreign, arrow, hugging_face
from .._arrays.libraries.arrow_numbers import Numbers, Span, numbers_of
from .._arrays.memmaps import Map
from .._arrays.numpy_arrays import Gather
from .._arrays.trees import Tree, flatten
from .._base.display import brief
from .._base.indices import Indices, Order, as_ints, bounds_of
from .._base.refusal import Path, Refusal
from .._base.stored import Reduced, reduced, stored
from .._collate.protocol import Column
from .chunked import Chunked
from .dense import Dense, column_of
from .joined import Joined
from .ragged import Ragged
from .reopening import probe, unchanged
from .selection import Selection


def of_arrow(column: Foreign, used: Order | None = None) -> Tree:
    """A column, or a dict of them for structs. Only `used` rows need be whole."""
    column = arrow.chunked(column)
    if used is None:
        used = range(len(column))
    fields = arrow.struct_fields(column)
    numbers = numbers_of(column)
    if fields is None and numbers is None:
        return Values(column)
    arrow.require_no_nulls(column, used)
    if numbers is not None:
        return _of_numbers(numbers)
    return _of_fields(cast(dict[str, Foreign], fields), used)


def _of_fields(fields: dict[str, Foreign], used: Order) -> dict[str, Tree]:
    columns = {}
    for name, field in fields.items():
        try:
            columns[name] = of_arrow(field, used)
        except Refusal as refusal:
            raise refusal.inside(name) from None
    return columns


def _of_numbers(numbers: Numbers) -> Column:
    spans, shape, lengths = numbers
    parts: list[Column]
    if lengths is None:
        parts = [_rows(span, shape) for span in spans]
    else:
        ends = np.cumsum([span.sizes.sum() for span in spans])
        each = zip(spans, np.split(lengths, ends[:-1]), strict=True)
        parts = [_ragged(span, own, shape) for span, own in each]
    return parts[0] if len(parts) == 1 else Joined(parts)


def _rows(span: Span, shape: tuple[int, ...]) -> Column:
    """One chunk is a plain array, which is gathered faster."""
    values, starts, sizes = span
    if len(sizes) != 1 or not math.prod(shape):
        return Chunked(values, starts, sizes, shape)
    rows = values[starts[0] :][: sizes[0] * math.prod(shape)]
    return Dense(rows.reshape(-1, *shape), Map(None))  # which no `append` copies


def _ragged(span: Span, lengths: Indices, shape: tuple[int, ...]) -> Ragged:
    starts = bounds_of(lengths)[:-1]
    starts *= math.prod(shape)
    shifts = span.starts - starts[bounds_of(span.sizes)[:-1]]
    starts += shifts.repeat(span.sizes)
    return Ragged(span.values, starts, lengths, shape)


class Values(Column):
    """What NumPy has no form for, such as text: each row is made a Python value."""

    def __init__(self, column: Foreign) -> None:
        arrow.require_python_holds(column.type)
        self._column = column
        self.size = len(column)
        self.row_bytes = column.get_total_buffer_size() // max(self.size, 1)
        self.batch_type = list if arrow.is_atomic(column.type) else object
        self.layout = Values, self.batch_type

    def rows(self, order: Order) -> Iterable[Tree]:
        column = self._column  # whose `take` would first join all of its chunks
        return [column[index].as_py() for index in as_ints(order)]

    @property
    def gather_key(self) -> Hashable | None:
        return Values if self.batch_type is list else None

    def gatherer(self, columns: Sequence[Column], order: Order) -> Gather:
        return lambda cut: [column.rows(order[cut]) for column in columns]

    def excerpt(self, order: Order) -> Dense:
        return column_of(as_objects(list(self.rows(order))))

    def __reduce__(self) -> Reduced:
        return self.excerpt(range(self.size)).__reduce__()


def of_hugging_face(dataset: Foreign) -> Tree:
    """A dict of the columns that it shows."""
    table, rows = dataset.data, hugging_face.shown_rows(dataset)
    names = hugging_face.shown_columns(dataset)
    leaves, assemble = flatten(_of_fields({n: table.column(n) for n in names}, rows))
    columns = list(leaves.values())
    if hugging_face.files_of(table):
        columns = [InFiles(column, table, path) for path, column in leaves.items()]
    if not isinstance(rows, range):
        columns = [Selection(column, rows) for column in columns]
    return assemble(columns)


class InFiles(Selection):
    """All of a field of a Hugging Face table that pickles as its files' names."""

    def __init__(self, column: Column, table: Foreign, path: Path) -> None:
        super().__init__(column, range(column.size))
        self._table = table
        self._path = path

    def excerpt(self, order: Order) -> None:
        return None

    def __reduce__(self) -> Reduced:
        where = {"table": self._table, "path": self._path}
        return reduced("hugging face column", **where, pickled=probe(self))


@stored("hugging face column")
def _reopened(table: Foreign, path: Path, pickled: tuple[int, ...]) -> Column:
    name = path[0]
    leaves, _ = flatten({name: of_arrow(table.column(name), range(0))})
    files = brief(hugging_face.files_of(table))
    return unchanged(InFiles(leaves[path], table, path), pickled, files)
