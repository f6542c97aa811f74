"""The data of pandas as NumPy arrays: by position, and exactly or not at all."""

import numpy as np

from .._arrays.conversion import array_of, as_array, holds
from .._arrays.equality import equal
from .._arrays.frameworks import Host
from .._arrays.trees import copy_object, holds_containers
from .._base.display import brief
from .._base.libraries import Foreign, any_of, refuse
from .._base.refusal import MISSING, Refusal, UnequalLengths
from .._checkpoint.fingerprint import plain_data
from .._collate.protocol import Column
from .._storage.columns import columns_of
from .._storage.source import require_map_style
from .._storage.view import items_of

_is_frame = any_of("pandas", "DataFrame")


def _is_labelled(cls: type) -> bool:
    """A `Series` or a `DataFrame`, of pandas or of a library that imitates it."""
    return hasattr(cls, "iloc")


def _is_array(cls: type) -> bool:
    """The same, an `Index` or an extension array."""
    return hasattr(cls, "isna") and hasattr(cls, "to_numpy")


copy_object.register(_is_labelled)(lambda value: value.copy())
plain_data.register(_is_labelled)(np.asarray)
refuse(_is_frame, "is iterated by column, not by row; use Dataset.of_arrays", items_of)
refuse(
    _is_labelled,
    "is indexed by label, not position; use Dataset.of_arrays",
    require_map_style,
)


@columns_of.register(_is_frame)
def _named_column(frame: Foreign, copy: bool) -> Column:
    column: Column = columns_of.default(frame, copy)
    if list(frame.columns) != list(range(frame.shape[1])):  # which are no names
        column.names = tuple(frame.columns.tolist())
    return column


@array_of.register(_is_array)
def _array(given: Foreign) -> Host:
    return _frame(given) if given.ndim == 2 else _series(given)


def _series(series: Foreign) -> Host:
    """pandas would turn a nullable column with gaps into floats, even within lists."""
    array: Host = series.to_numpy()
    if isinstance(series.dtype, np.dtype):
        return array
    missing = np.asarray(series.isna())
    if missing.any():
        raise Refusal([(int(missing.argmax()), "a missing value")], MISSING)
    if holds_containers(array):
        for at, (became, value) in enumerate(zip(array, series.tolist(), strict=True)):
            if not equal(became, value):
                problem = f"{brief(value)}, which NumPy would change"
                raise Refusal([(at, problem)], MISSING)
    return array


def _frame(frame: Foreign) -> Host:
    """One matrix, in a dtype that holds every column exactly."""
    repair = "pass dict(frame) to keep a field for each column"
    columns = []
    for name, series in frame.items():
        try:
            columns.append(as_array(series, copy=False))
        except UnequalLengths as refusal:
            raise Refusal(refusal.facts, repair).inside(name) from None
        except Refusal as refusal:
            raise refusal.inside(name) from None
    if not columns:
        raise Refusal([(None, "no columns")], repair)
    mixed = len({column.dtype for column in columns}) > 1
    for name, column in zip(frame.columns, columns, strict=True):
        if column.ndim > 1 or (mixed and column.dtype.kind not in "biufc"):
            problem = f"columns that do not make one matrix of numbers ({brief(name)})"
            raise Refusal([(None, problem)], repair)
    matrix = np.stack(columns, axis=1)
    for name, column, held in zip(frame.columns, columns, matrix.T, strict=True):
        if column.dtype.kind not in "iu" or held.dtype.kind in "iu":
            continue
        for at in np.flatnonzero(abs(held) >= 2**53).tolist():  # the rest are exact
            number = column[at].item()
            if not holds(held, number):
                problem = f"{number}, which the frame's {held.dtype} cannot hold"
                raise Refusal([(at, problem)], repair).inside(name)
    return matrix
