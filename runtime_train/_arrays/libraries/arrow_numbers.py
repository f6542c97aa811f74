"""An Arrow column of numbers, or of lists of them, as NumPy views of its buffers."""

from itertools import groupby
from typing import NamedTuple, TypeAlias

import numpy as np

from ..._base.indices import Indices, bounds_of
from ..._base.refusal import Refusal
from ..numpy_arrays import Host
from . import Foreign
from .arrow import is_list, pyarrow, unnested

Dtype: TypeAlias = np.dtype[np.generic]


class Span(NamedTuple):
    """Consecutive chunks that lie in one buffer, as those of a mapped file do."""

    values: Host  # all of the buffer, flat
    starts: Indices  # where each chunk's numbers begin in it
    sizes: Indices  # how many rows each chunk has


class Numbers(NamedTuple):
    """Each row has this `shape`, or if there are `lengths`, that many such items."""

    spans: list[Span]
    shape: tuple[int, ...]
    lengths: Indices | None


def numbers_of(column: Foreign) -> Numbers | None:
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
    while is_list(_storage(chunks[0].type)):
        kind = chunks[0].type
        levels = [unnested(getattr(chunk, "storage", chunk)) for chunk in chunks]
        chunks = [items for items, _ in levels]
        axes = _axes(kind, [each for _, each in levels])
        if axes is not None:
            shape += axes
        elif shape or lengths is not None:
            return None
        else:
            lengths = np.concatenate([each for _, each in levels], dtype=np.intp)
    return Numbers(_spans(_as_numpy_has(chunks), dtype, sizes), shape, lengths)


def _storage(kind: Foreign) -> Foreign:
    return getattr(kind, "storage_type", kind)


def _dtype_within(kind: Foreign) -> Dtype | None:
    """The dtype of the values inside any lists, if NumPy has one that means as much."""
    types = pyarrow().types
    while is_list(_storage(kind)):
        kind = _storage(kind).value_type
    if types.is_dictionary(kind):
        kind = kind.value_type
    if types.is_date32(kind):
        return np.dtype("M8[D]")
    if types.is_date64(kind):
        return np.dtype("M8[ms]")
    if types.is_timestamp(kind) and kind.tz is None:
        return np.dtype(f"M8[{kind.unit}]")
    if types.is_duration(kind):
        return np.dtype(f"m8[{kind.unit}]")
    if types.is_integer(kind) or types.is_floating(kind) or types.is_boolean(kind):
        dtype: Dtype = np.dtype(kind.to_pandas_dtype())
        return dtype
    return None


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
    if len(ends) > 1:
        return None
    return (max(ends, default=0),)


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


class _Place(NamedTuple):
    memory: Foreign  # a buffer that is part of no other
    start: int  # in bytes
    size: int  # in rows


def _spans(chunks: list[Foreign], dtype: Dtype, sizes: Indices) -> list[Span]:
    def view_key(place: _Place) -> tuple[int, int, int]:
        return place.memory.address, place.memory.size, place.start % dtype.itemsize

    spans = []
    for (_, end, skip), group in groupby(map(_place, chunks, sizes), view_key):
        memories, starts, rows = zip(*group, strict=True)
        count = (end - skip) // dtype.itemsize
        values = np.frombuffer(memories[0], dtype, count, skip)
        spans.append(Span(values, np.array(starts) // dtype.itemsize, np.array(rows)))
    return spans


def _place(chunk: Foreign, size: int) -> _Place:
    if not len(chunk):  # which need have no buffer
        return _Place(pyarrow().py_buffer(b""), 0, size)
    memory = own = chunk.buffers()[1]
    while memory.parent is not None:
        memory = memory.parent
    start = own.address - memory.address + chunk.offset * chunk.type.byte_width
    return _Place(memory, start, size)
