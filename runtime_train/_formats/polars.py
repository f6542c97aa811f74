"""The frames and series of Polars, which are lent as Arrow's columns."""

from .._arrays.conversion import array_of
from .._arrays.trees import Tree
from .._base.libraries import Foreign, any_of
from .._base.refusal import Refusal
from .._storage.columns import columns_in, columns_of
from .arrow import pyarrow, refuse_as_rows, refuse_unread

_is_frame = any_of("polars", "DataFrame")
_is_series = any_of("polars", "Series")

refuse_as_rows(_is_frame)
refuse_unread(any_of("polars", "LazyFrame"), "collect")
array_of.register(_is_series)(lambda series: array_of(_as_arrow(series)))


@columns_of.register(_is_frame)
def _columns(frame: Foreign, copy: bool) -> Tree:
    return columns_in({series.name: series for series in frame.get_columns()}, copy)


@columns_of.register(_is_series)
def _column(series: Foreign, copy: bool) -> Tree:
    return columns_of(_as_arrow(series), copy)


def _as_arrow(series: Foreign) -> Foreign:
    """A `ChunkedArray` over the same memory."""
    pa = pyarrow()
    if not series.dtype.is_object():  # which would be handed over as addresses
        try:
            return pa.chunked_array(series)
        except pa.ArrowInvalid:
            pass
    problem = f"dtype {series.dtype}, which Arrow does not have"
    raise Refusal([(None, problem)], "cast it, or pass its .to_list()")
