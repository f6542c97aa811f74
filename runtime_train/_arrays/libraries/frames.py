"""The data of pandas as NumPy arrays, exactly or not at all."""

from collections.abc import Callable

import numpy as np

from ..._base.display import brief
from ..._base.refusal import Refusal, UnequalLengths
from ..conversion import holds
from ..equality import equal
from ..numpy_arrays import Host
from ..trees import Tree, holds_containers
from . import Foreign
from .arrow import MISSING


def from_pandas(given: Foreign, as_array: Callable[[Foreign], Host]) -> Host:
    """A series or a frame, by position. `as_array` takes in each column of a frame."""
    return _frame(given, as_array) if given.ndim == 2 else _series(given)


def _series(series: Foreign) -> Host:
    """By position. pandas would turn a nullable column with gaps into floats."""
    array: Host = series.to_numpy()
    if not isinstance(series.dtype, np.dtype):
        missing = np.asarray(series.isna())
        if missing.any():
            raise Refusal([(int(missing.argmax()), "a missing value")], MISSING)
        _require_unchanged(array, series.tolist)
    return array


def _require_unchanged(array: Host, values: Callable[[], list[Tree]]) -> None:
    """Refuse an array if exporting it changed something inside its nested values."""
    if holds_containers(array):
        for at, (became, value) in enumerate(zip(array, values(), strict=True)):
            if not equal(became, value):
                problem = f"{brief(value)}, which NumPy would change"
                raise Refusal([(at, problem)], MISSING)


def _frame(frame: Foreign, as_array: Callable[[Foreign], Host]) -> Host:
    """One matrix, in a dtype that holds every column exactly."""
    repair = "pass dict(frame) to keep a field for each column"
    columns = []
    for name, series in frame.items():
        try:
            columns.append(as_array(series))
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
