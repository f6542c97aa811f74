"""Arrow's tables and columns, which are lent: numbers as NumPy views of its buffers."""

import math
from collections.abc import Iterator, Sequence
from importlib import import_module
from itertools import groupby
from typing import NamedTuple, Self, TypeAlias, cast

import numpy as np

from .._arrays.conversion import array_of, as_objects
from .._arrays.frameworks import Gather, Host, stretches_of
from .._arrays.memory import Map
from .._arrays.trees import Tree, by_field
from .._base.display import brief
from .._base.indices import Indices, Mask, Order, as_indices, as_ints, bounds_of
from .._base.libraries import Foreign, TypeTest, any_of, refuse
from .._base.refusal import MISSING, Refusal
from .._base.stored import Reduced
from .._collate.protocol import Column
from .._storage.chain import Joined
from .._storage.columns import Dense, Ragged, Uniform, column_of, columns_of
from .._storage.source import require_map_style
from .._storage.view import items_of

Dtype: TypeAlias = np.dtype[np.generic]

_STARTS_AT_ONCE = 2**16

_is_column = any_of("pyarrow", "Array", "ChunkedArray")
_is_table = any_of("pyarrow", "Table", "RecordBatch")


def pyarrow() -> Foreign:
    """The module, which only a table or a column of one calls for."""
    try:
        return import_module("pyarrow")
    except ModuleNotFoundError as error:
        error.add_note("tables are read through it: install runtime_train[arrow]")
        raise


def refuse_as_rows(is_table: TypeTest) -> None:
    """Keep these tables out of `of_list` and `of_source`."""
    why = "is read by column, not by row; use Dataset.of_arrays"
    refuse(is_table, why, items_of, require_map_style)


def refuse_unread(is_unread: TypeTest, method: str) -> None:
    """Name the method that gives a table, for what only says where one is."""
    why = f"has not been read; pass its .{method}() to Dataset.of_arrays"
    refuse(is_unread, why, columns_of, require_map_style)


refuse_as_rows(_is_table)
refuse_unread(any_of("pyarrow.dataset", "Dataset", "Scanner", "Fragment"), "to_table")
refuse_unread(any_of("pyarrow.parquet", "ParquetFile", "ParquetDataset"), "read")
refuse_unread(any_of("pyarrow", "RecordBatchReader"), "read_all")


@columns_of.register(_is_table)
def of_table(table: Foreign, copy: bool) -> dict[str, Tree]:
    """Its columns by name."""
    return _by_name(table.column_names, table.columns, range(table.num_rows))


@columns_of.register(_is_column)
def _of_column(column: Foreign, copy: bool) -> Tree:
    return of_arrow(column, range(len(column)))


@array_of.register(_is_column)
def _flat(column: Foreign) -> Host | list[object]:
    """One array if it holds plain numbers, or else Python's values."""
    types = pyarrow().types
    is_number = types.is_integer(column.type) or types.is_floating(column.type)
    if is_number and not column.null_count:
        return np.asarray(column.to_numpy())
    return list(column.to_pylist())


def of_arrow(column: Foreign, used: Order) -> Tree:
    """A column, or a dict of them for structs. Only the `used` rows need be whole."""
    pa = pyarrow()
    if isinstance(column, pa.Array):
        column = pa.chunked_array([column])
    if pa.types.is_struct(column.type) and column.type.num_fields:
        _require_no_nulls(column, used)
        return _by_name([field.name for field in column.type], column.flatten(), used)
    numbers = _of_numbers(column)
    if numbers is None:
        return Values(column)
    _require_no_nulls(column, used)
    return numbers


def _by_name(names: list[str], columns: list[Foreign], used: Order) -> dict[str, Tree]:
    if len(set(names)) < len(names):
        problem = f"a repeated name in {brief(names)}"
        raise Refusal([(None, problem)], "give each column a name of its own")
    fields = dict(zip(names, columns, strict=True))
    return by_field(lambda column: of_arrow(column, used), fields)


def _require_no_nulls(column: Foreign, rows: Order) -> None:
    """Refuse a column with a null in one of these rows, or in a list there."""
    masks = [_has_null(chunk) for chunk in column.chunks]
    if all(mask is None for mask in masks):
        return
    every = [
        np.zeros(len(chunk), bool) if mask is None else mask
        for chunk, mask in zip(column.chunks, masks, strict=True)
    ]
    missing = np.concatenate(every)[as_indices(rows)]
    if missing.any():
        raise Refusal([(int(missing.argmax()), "a missing value")], MISSING)


def _has_null(array: Foreign) -> Mask | None:
    """Which values are or hold a null. `None` if Arrow's counts say that none does."""
    array = getattr(array, "storage", array)
    if pyarrow().types.is_dictionary(array.type) and array.dictionary.null_count:
        array = array.dictionary_decode()
    inner = None
    if _is_list(array.type):
        items, lengths = _unnested(array)
        inner = _has_null(items)
    if inner is None and not array.null_count:
        return None
    mask: Mask = array.is_null().to_numpy(zero_copy_only=False).copy()
    if inner is not None:
        mask[lengths.cumsum().searchsorted(np.flatnonzero(inner), "right")] = True
    return mask


def _unnested(lists: Foreign) -> tuple[Foreign, Host]:
    """An array of lists as their items end to end, with none read, and its lengths."""
    if hasattr(lists.type, "list_size"):
        size = lists.type.list_size
        items = lists.values.slice(lists.offset * size, len(lists) * size)
        return items, np.broadcast_to(np.intp(size), len(lists))
    if not len(lists):  # which need have no offsets
        return lists.values.slice(0, 0), np.zeros(0, np.intp)
    offsets = lists.offsets.to_numpy()
    items = lists.values.slice(offsets[0], offsets[-1] - offsets[0])
    return items, np.diff(offsets)


def _is_list(kind: Foreign) -> bool:
    """Whether this type's values are lists that lie end to end."""
    pa, kind = pyarrow(), getattr(kind, "storage_type", kind)
    return type(kind) in (pa.ListType, pa.LargeListType, pa.FixedSizeListType)


class Values(Column):
    """What NumPy has no form for, such as text: each row is made a Python value."""

    def __init__(self, column: Foreign) -> None:
        kinds = list(_types_within(column.type))
        if pyarrow().time64("ns") in kinds:
            problem = "times of day in nanoseconds, which Python would round"
            raise Refusal([(None, problem)], "cast them to int64")
        self._column = column
        self.size = len(column)
        self.row_bytes = column.get_total_buffer_size() // max(self.size, 1)
        if not any(kind.num_fields or hasattr(kind, "storage_type") for kind in kinds):
            self.batch_type, self.gather_key = list, Values
        self.layout = Values, self.batch_type

    def rows(self, order: Order) -> list[Tree]:
        column = self._column  # whose `take` would first join all of its chunks
        return [column[index].as_py() for index in as_ints(order)]

    batch = rows

    def excerpt(self, order: Order) -> Dense:
        return column_of(as_objects(self.rows(order)))

    def __reduce__(self) -> Reduced:
        return self.excerpt(range(self.size)).__reduce__()


def _types_within(kind: Foreign) -> Iterator[Foreign]:
    yield kind
    inner = [kind.field(at).type for at in range(kind.num_fields)]
    if pyarrow().types.is_dictionary(kind):
        inner = [kind.value_type]
    for each in inner:
        yield from _types_within(each)


class Span(NamedTuple):
    """Consecutive chunks that lie in one buffer, as those of a mapped file do."""

    values: Host  # all of the buffer, flat
    starts: Indices  # where each chunk's numbers begin in it
    sizes: Indices  # how many rows each chunk has


def _of_numbers(column: Foreign) -> Column | None:
    """`None` unless its rows are numbers that differ in their first axis at most.

    Only offsets are read, unless NumPy has the numbers in another form than Arrow.
    """
    dtype = _dtype_within(column.type)
    if dtype is None:
        return None
    chunks = [chunk for chunk in column.chunks if len(chunk)]
    chunks = chunks or [pyarrow().nulls(0, column.type)]
    sizes = np.array([len(chunk) for chunk in chunks], np.intp)
    shape: tuple[int, ...] = ()
    lengths = None
    while _is_list(chunks[0].type):
        kind = chunks[0].type
        levels = [_unnested(getattr(chunk, "storage", chunk)) for chunk in chunks]
        chunks = [items for items, _ in levels]
        axes = _axes(kind, [each for _, each in levels])
        if axes is not None:
            shape += axes
        elif shape or lengths is not None:
            return None
        else:
            lengths = np.concatenate([each for _, each in levels], dtype=np.intp)
    spans = _spans(_as_numpy_has(chunks), dtype, sizes)
    parts: list[Column]
    if lengths is None:
        parts = [_uniform(span, shape) for span in spans]
    else:
        ends = np.cumsum([span.sizes.sum() for span in spans])
        each = zip(spans, np.split(lengths, ends[:-1]), strict=True)
        parts = [_ragged(span, own, shape) for span, own in each]
    return parts[0] if len(parts) == 1 else Joined(parts)


def _dtype_within(kind: Foreign) -> Dtype | None:
    """The dtype of the values inside any lists, if NumPy has one that means as much."""
    types = pyarrow().types
    while _is_list(kind):
        kind = cast(Foreign, getattr(kind, "storage_type", kind)).value_type
    if types.is_dictionary(kind):
        kind = kind.value_type
    is_number = types.is_integer(kind) or types.is_floating(kind)
    is_zoneless = types.is_timestamp(kind) and kind.tz is None
    is_time = is_zoneless or types.is_date(kind) or types.is_duration(kind)
    if not (is_number or is_time or types.is_boolean(kind)):
        return None
    dtype: Dtype = pyarrow().nulls(0, kind).to_numpy(zero_copy_only=False).dtype
    return dtype


def _axes(kind: Foreign, lengths: list[Host]) -> tuple[int, ...] | None:
    """The axes that lists of this type and these lengths make, if they are equal."""
    if isinstance(kind, pyarrow().FixedShapeTensorType):
        if kind.permutation and kind.permutation != sorted(kind.permutation):
            problem = "tensors with permuted axes"
            raise Refusal([(None, problem)], "pass its .to_numpy_ndarray()")
        return tuple(kind.shape)
    if hasattr(kind, "list_size"):
        return (kind.list_size,)
    ends = {int(end(each)) for each in lengths if len(each) for end in (np.min, np.max)}
    return None if len(ends) > 1 else (max(ends, default=0),)


def _as_numpy_has(chunks: list[Foreign]) -> list[Foreign]:
    """Dictionaries decoded, bits as bytes and days in 64 bits; the rest as it is."""
    pa = pyarrow()
    kind = chunks[0].type
    if pa.types.is_dictionary(kind):
        whole = pa.concat_arrays([chunk.dictionary_decode() for chunk in chunks])
    elif pa.types.is_boolean(kind):
        whole = pa.concat_arrays(chunks).cast(pa.uint8())
    elif pa.types.is_date32(kind):
        whole = pa.concat_arrays(chunks).view(pa.int32()).cast(pa.int64())
    else:
        return chunks
    starts = bounds_of(map(len, chunks)).tolist()
    slices = map(whole.slice, starts, map(len, chunks))
    return _as_numpy_has(list(slices))


def _spans(chunks: list[Foreign], dtype: Dtype, sizes: Indices) -> list[Span]:
    def view_key(at: int) -> tuple[int, int, int]:
        return memories[at].address, memories[at].size, starts[at] % dtype.itemsize

    memories, offsets = zip(*map(_place, chunks), strict=True)
    starts = np.array(offsets)
    spans = []
    for (_, end, skip), group in groupby(range(len(chunks)), view_key):
        ats = list(group)
        count = (end - skip) // dtype.itemsize
        values = np.frombuffer(memories[ats[0]], dtype, count, skip)
        spans.append(Span(values, starts[ats] // dtype.itemsize, sizes[ats]))
    return spans


def _place(chunk: Foreign) -> tuple[Foreign, int]:
    """The outermost buffer that holds its numbers, and at which byte they start."""
    if not len(chunk):  # which need have no buffer
        return pyarrow().py_buffer(b""), 0
    memory = own = chunk.buffers()[1]
    while memory.parent is not None:
        memory = memory.parent
    return memory, own.address - memory.address + chunk.offset * chunk.type.byte_width


def _uniform(span: Span, shape: tuple[int, ...]) -> Column:
    """One chunk is a plain array, which is gathered faster."""
    values, starts, sizes = span
    if len(sizes) != 1 or not math.prod(shape):
        return Chunked(span, shape)
    rows = values[starts[0] :][: sizes[0] * math.prod(shape)]
    return Dense(rows.reshape(-1, *shape), Map(None))  # which no `append` copies


def _ragged(span: Span, lengths: Indices, shape: tuple[int, ...]) -> Ragged:
    starts = bounds_of(lengths)[:-1]
    starts *= math.prod(shape)
    shifts = span.starts - starts[bounds_of(span.sizes)[:-1]]
    starts += shifts.repeat(span.sizes)
    return Ragged(span.values, starts, lengths, shape)


class Chunked(Uniform):
    """Rows of one shape, in the chunks of a span."""

    def __init__(self, span: Span, shape: tuple[int, ...]) -> None:
        values, starts, sizes = span
        bounds = bounds_of(sizes)
        super().__init__(int(bounds[-1]), shape, values)
        self.gather_key = Chunked
        self._stride = math.prod(shape)
        self._ends = bounds[1:]
        self._shifts = starts - bounds[:-1] * self._stride
        is_even = sizes.max() == sizes[0] and (sizes[:-1] == sizes[0]).all()
        self._even_size = sizes.item(0) if is_even else 0
        self._stretches = stretches_of(values, shape)

    def _starts(self, order: Order) -> Indices:
        indices = as_indices(order)
        if self._even_size:  # a division is ten times as fast as a search
            chunks = indices // self._even_size
        else:
            chunks = self._ends.searchsorted(indices, "right")
        starts: Indices = self._shifts.take(chunks)
        starts += indices * self._stride
        return starts

    def gatherer(self, columns: Sequence[Self], order: Order) -> Gather:
        if len(order) > _STARTS_AT_ONCE:  # as an epoch's starts may outweigh the column
            return super().gatherer(columns, order)
        reads = [(each._stretches, each._starts(order)) for each in columns]
        return lambda cut: [stretches(starts[cut]) for stretches, starts in reads]

    def batch(self, order: Order) -> Host:
        return self._stretches(self._starts(order))

    def excerpt(self, order: Order) -> Dense:
        return Dense(self.batch(order))

    def __reduce__(self) -> Reduced:
        return self.excerpt(range(self.size)).__reduce__()
