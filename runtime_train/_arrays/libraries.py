"""How to tell the objects of pandas, Arrow and Polars, without importing them."""

from typing import Any, TypeAlias

from .._base.indices import Indices
from .frameworks import derives

Foreign: TypeAlias = Any  # an object of a library that is not imported here


def is_pandas_type(cls: type) -> bool:
    """Whether this is a `Series` or a `DataFrame`, whose `[]` goes by label."""
    return hasattr(cls, "iloc")


def is_pandas_array(value: object) -> bool:
    """Whether this is a pandas `Series`, `DataFrame`, `Index` or extension array."""
    return hasattr(value, "isna") and hasattr(value, "to_numpy")


def is_table(value: object) -> bool:
    """Whether this has named columns."""
    return hasattr(type(value), "columns")


def has_equals(cls: type) -> bool:
    """Whether `equals` compares whole values, as `==` goes item by item."""
    return hasattr(cls, "equals")


def hugging_face_rows(source: Foreign, order: Indices) -> list[object] | None:
    """Those rows of a Hugging Face dataset as Arrow holds them, with no transform."""
    if not derives(type(source), "datasets", "Dataset"):
        return None
    table = source.with_format("arrow")
    return [table[index].to_pylist() for index in order.tolist()]
