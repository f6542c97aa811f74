"""The tables and columns of Arrow and Polars, and what of them can be held exactly."""

from collections.abc import Iterator
from importlib import import_module

import numpy as np

from ..._base.display import brief
from ..._base.indices import Mask, Order, as_indices
from ..._base.refusal import Refusal
from ..numpy_arrays import Host
from . import Foreign

MISSING = "fill in or drop the missing values first"


def pyarrow() -> Foreign:
    """The module, which only a table or a column of one calls for."""
    try:
        return import_module("pyarrow")
    except ModuleNotFoundError as error:
        error.add_note("tables are read through it: install runtime_train[arrow]")
        raise


def named_columns(table: Foreign) -> dict[str, Foreign]:
    """A table's columns by name."""
    if hasattr(table, "get_columns"):
        return {series.name: series for series in table.get_columns()}
    return _by_name(table.column_names, table.columns)


def struct_fields(column: Foreign) -> dict[str, Foreign] | None:
    """The fields of a column of structs by name; `None` for any other column."""
    if not pyarrow().types.is_struct(column.type) or not column.type.num_fields:
        return None
    return _by_name([field.name for field in column.type], column.flatten())


def _by_name(names: list[str], columns: list[Foreign]) -> dict[str, Foreign]:
    if len(set(names)) < len(names):
        problem = f"a repeated name in {brief(names)}"
        raise Refusal([(None, problem)], "give each column a name of its own")
    return dict(zip(names, columns, strict=True))


def chunked(column: Foreign) -> Foreign:
    """A column of Arrow or Polars as a `ChunkedArray` over the same memory."""
    pa = pyarrow()
    if isinstance(column, pa.Array):
        return pa.chunked_array([column])
    if isinstance(column, pa.ChunkedArray):
        return column
    if not column.dtype.is_object():  # which would be handed over as addresses
        try:
            return pa.chunked_array(column)
        except pa.ArrowInvalid:
            pass
    problem = f"dtype {column.dtype}, which Arrow does not have"
    raise Refusal([(None, problem)], "cast it, or pass its .to_list()")


def flat_values(column: Foreign) -> Host | list[object]:
    """A column as one array if it holds plain numbers, or else as Python's values."""
    column = chunked(column)
    types = pyarrow().types
    is_number = types.is_integer(column.type) or types.is_floating(column.type)
    if is_number and not column.null_count:
        return np.asarray(column.to_numpy())
    return list(column.to_pylist())


def is_list(kind: Foreign) -> bool:
    """Whether this type's values are lists that lie end to end."""
    pa = pyarrow()
    return type(kind) in (pa.ListType, pa.LargeListType, pa.FixedSizeListType)


def is_atomic(kind: Foreign) -> bool:
    """Whether this type's values have nothing inside, as text has not."""
    if pyarrow().types.is_dictionary(kind):
        kind = kind.value_type
    return not kind.num_fields and not hasattr(kind, "storage_type")


def require_python_holds(kind: Foreign) -> None:
    """Refuse a type whose values would lose something as Python's objects."""
    if pyarrow().time64("ns") in _types_within(kind):
        problem = "times of day in nanoseconds, which Python would round"
        raise Refusal([(None, problem)], "cast them to int64")


def _types_within(kind: Foreign) -> Iterator[Foreign]:
    yield kind
    inner = [kind.field(at).type for at in range(kind.num_fields)]
    if pyarrow().types.is_dictionary(kind):
        inner = [kind.value_type]
    for each in inner:
        yield from _types_within(each)


def require_no_nulls(column: Foreign, rows: Order) -> None:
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
    if is_list(array.type):
        items, lengths = unnested(array)
        inner = _has_null(items)
    if inner is None and not array.null_count:
        return None
    mask: Mask = array.is_null().to_numpy(zero_copy_only=False).copy()
    if inner is not None:
        mask[lengths.cumsum().searchsorted(np.flatnonzero(inner), "right")] = True
    return mask


def unnested(lists: Foreign) -> tuple[Foreign, Host]:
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
