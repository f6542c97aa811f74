"""What `Dataset.of_arrays` makes of each thing it is given: an array that the dataset can keep."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from .conversion import Kind, convert, holds, kind_of
from .display import brief
from .equality import equal
from .frameworks import NUMPY, TORCH, framework_of
from .memmaps import map_behind
from .refusal import Ragged, Refusal
from .trees import copied, holds_containers

_MISSING = "fill in or drop the missing values first"


def as_column(given: Any, copy: bool) -> Any:
    """`given` as an array with a row for each sample. Strings and the like go in an object array."""
    if kind_of(type(given)) is Kind.MASKED:
        convert([given])  # refuses it
    if hasattr(given, "isna") and hasattr(given, "to_numpy"):  # pandas
        given = _frame(given) if given.ndim == 2 else _series(given)
    elif isinstance(given, Sequence) and not isinstance(given, str | bytes | bytearray):
        given = np.asarray(given) if hasattr(given, "typecode") else _converted(list(given))
    elif not framework_of(given) and hasattr(given, "__array__"):
        given = _exported(given)
    framework = framework_of(given)
    if framework is None or not given.ndim:
        repair = "give a dense array or a list with a row for each sample, or use Dataset.of_source"
        raise Refusal([(None, f"{brief(given)}, which is not an array of rows")], repair)
    if framework is TORCH and (given.is_nested or str(given.layout) != "torch.strided"):
        raise Refusal([(None, "a sparse or nested tensor")], "make it dense, or use Dataset.of_source")
    if framework is NUMPY and given.dtype == object:
        return _objects(given.tolist(), copy)
    mapped = map_behind(given)
    return framework.hold(given, copy and not (mapped is not None and mapped.mode == "r"))


def _converted(values: list[Any]) -> Any:
    array = convert(values)
    return np.fromiter(values, object, len(values)) if array is None else array


def _objects(values: list[Any], copy: bool) -> Any:
    """An object array's contents: dense if they are numbers of one shape, else as they are."""
    try:
        array = convert(values)
    except Ragged:
        array = None
    if array is None:
        return np.fromiter(copied(values) if copy else values, object, len(values))
    return as_column(array, copy=False) if getattr(array.dtype, "kind", "") != "O" else array


def _series(series: Any) -> Any:
    """By position. pandas would turn a nullable column with gaps into floats, so that is refused."""
    if not isinstance(series.dtype, np.dtype) and (missing := np.asarray(series.isna())).any():
        raise Refusal([(int(missing.argmax()), "a missing value")], _MISSING)
    array = series.to_numpy()
    return array if isinstance(series.dtype, np.dtype) else _faithful(array, series.tolist)


def _exported(given: Any) -> Any:
    """Another library's array. Arrow and Polars turn gaps into NaN, and round a table to one dtype."""
    if hasattr(given, "columns"):
        raise Refusal([(None, f"a {type(given).__name__} of columns")], "pass a dict of its columns")
    nulls = getattr(given, "null_count", 0)
    if nulls := nulls() if callable(nulls) else nulls:
        raise Refusal([(None, f"{nulls} nulls")], _MISSING)
    array = np.asarray(given)
    return _faithful(array, given.to_pylist) if hasattr(given, "to_pylist") else array


def _faithful(array: Any, values: Callable[[], list[Any]]) -> Any:
    """`array`, unless exporting it changed something inside its nested values."""
    if holds_containers(array):
        for at, (exported, value) in enumerate(zip(array, values(), strict=True)):
            if not equal(exported, value):
                raise Refusal([(at, f"{brief(value)}, which NumPy would change")], _MISSING)
    return array


def _frame(frame: Any) -> Any:
    """One matrix, in a dtype that holds every column exactly."""
    columns = []
    for name, series in frame.items():
        try:
            columns.append(as_column(series, copy=False))
        except Refusal as refusal:
            raise refusal.inside(name) from None
    dtypes = {column.dtype for column in columns}
    odd = [column.ndim > 1 or (len(dtypes) > 1 and column.dtype.kind not in "biufc") for column in columns]
    if any(odd) or not columns:
        name = brief(frame.columns[odd.index(True)]) if columns else "none"
        problem = f"columns that do not make one matrix of numbers ({name})"
        raise Refusal([(None, problem)], "pass dict(frame) to keep a field for each column")
    matrix = np.stack(columns, axis=1)
    for name, column, held in zip(frame.columns, columns, matrix.T, strict=True):
        if column.dtype.kind in "iu" and held.dtype.kind not in "iu":
            for at in np.flatnonzero(abs(held) >= 2**53).tolist():  # smaller integers are all exact
                if not holds(held, number := column[at].item()):
                    problem = f"{number}, which the frame's {held.dtype} cannot hold exactly"
                    repair = "pass dict(frame) to keep each column's dtype"
                    raise Refusal([(at, problem)], repair).inside(name)
    return matrix
