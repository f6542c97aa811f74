"""The one checked conversion from Python values to arrays. It changes no value silently."""

from bisect import bisect_right
from collections.abc import Sequence
from enum import Enum
from itertools import accumulate
from typing import Any

import numpy as np
from toolz import concat

from .display import brief
from .frameworks import NUMPY, Framework, framework_of, framework_of_type, operations, per_type
from .refusal import Ragged, Refusal, deeper, require_alike
from .trees import is_shape_type

_PAD = "for unequal lengths, name the field in a pad(...) collate, on samples from of_list or of_source"
_ONE_TYPE = "give the field one type in every sample, and fill in or drop missing values"
_TUPLE = "and hold unlike things in a tuple, not a list"
_WIDEST_FIRST = complex, float, int
_DTYPES: dict[type, np.dtype[Any]] = {  # for the types whose values all have one
    cls: np.dtype(np.int64 if cls is int else cls)
    for cls in (*_WIDEST_FIRST, bool, np.bool_, np.uint8, np.int32, np.int64, np.float32, np.float64)
}


class Kind(Enum):
    """What a value that is not an array is to the conversion."""

    NUMBER = "a number"
    ROW = "a list"
    MASKED = "a masked array"
    OBJECT = "an object"


_NUMBER, _ROW, _MASKED, _OBJECT = Kind


@per_type
def kind_of(cls: type) -> Kind | Framework:
    """The kind of a type's values: for arrays, their framework."""
    if issubclass(cls, np.ma.MaskedArray):
        return _MASKED
    if framework := framework_of_type(cls):
        return framework
    if issubclass(cls, int | float | complex):
        return _NUMBER
    return _ROW if issubclass(cls, list | range) or cls is tuple or is_shape_type(cls) else _OBJECT


def convert(values: Sequence[Any], types: set[type] | None = None, *, in_row: bool = False) -> Any:
    """One array with `values` along its first axis, or `None` if they hold no numbers.

    `types` are those of the values, for a caller that has them already.

    >>> convert([[1, 0.5], [2, 3]]).tolist(), convert(["a", None])
    ([[1.0, 0.5], [2.0, 3.0]], None)
    """
    types = types or set(map(type, values))
    if len(types) == 1:  # the usual case, kept short
        (cls,) = types
        if cls in _DTYPES:
            try:
                return np.fromiter(values, _DTYPES[cls], len(values))
            except OverflowError:
                return _exactly(values, _DTYPES[cls])
        if isinstance(kind := kind_of(cls), Framework):
            return _join(kind, values, new_axis=True)
    elif in_row and all(map(_is_scalar, types)) and any(map(framework_of_type, types)):
        return convert([x.item() if isinstance(x, np.generic) else x for x in values])
    kinds = set(map(kind_of, types))
    if kinds <= {_NUMBER}:
        widest = (base for base in _WIDEST_FIRST if any(issubclass(cls, base) for cls in types))
        return _exactly(values, _DTYPES[next(widest, float)])
    if kinds == {_OBJECT}:
        return None
    if kinds == {_ROW}:
        return _rows(values)
    arrays = _as_arrays(values)
    return None if arrays is None else _join(operations(arrays[0]), arrays, new_axis=True)


def concatenate(sequences: Sequence[Any]) -> Any:
    """One array of the sequences end to end, or `None` if they hold no numbers."""
    kind, *others = {kind_of(cls) for cls in set(map(type, sequences))}
    if not others and kind is _ROW:
        return _items(sequences)
    arrays = sequences if not others and isinstance(kind, Framework) else _as_arrays(sequences)
    return None if arrays is None else _join(operations(arrays[0]), arrays, new_axis=False)


def holds(like: Any, number: Any) -> bool:
    """Whether the dtype of the array `like` has exactly this Python number."""
    try:
        with np.errstate(all="ignore"):
            held = operations(like).scalar(number, like)
    except (OverflowError, ValueError, TypeError, RuntimeError):
        return False
    return bool(held == number or (held != held and number != number))


def _is_scalar(cls: type) -> bool:
    numeric = issubclass(cls, int | float | complex | np.number | np.bool_)
    return numeric and not issubclass(cls, np.timedelta64 | np.longdouble | np.clongdouble)


def _exactly(numbers: Sequence[Any], dtype: Any) -> Any:
    try:
        with np.errstate(all="ignore"):
            array = np.array(numbers, dtype)
        held = array.tolist()
    except (OverflowError, ValueError, TypeError):
        array, held = None, [None] * len(numbers)
    if held != list(numbers):
        like = np.empty(0, dtype)
        for at, (number, became) in enumerate(zip(numbers, held, strict=True)):
            if number != became and not holds(like, number):
                problem = f"{brief(number)}, which {like.dtype} cannot hold exactly"
                raise Refusal([(at, problem)], "cast the field yourself to the dtype that you want")
    return array


def _rows(rows: Sequence[Any]) -> Any:
    items = _items(rows)
    if items is None:
        return None
    if len(set(map(len, rows))) > 1:
        require_alike(rows, lambda row: f"length {len(row)}", _PAD, Ragged)
    return items.reshape(len(rows), len(rows[0]), *items.shape[1:])


def _items(rows: Sequence[Any]) -> Any:
    """The items of all the rows, converted as one run."""
    for at, row in enumerate(rows):
        if _first_leaf(row, at):  # going depth first meets a cycle before flattening multiplies it
            break
    try:
        return convert(list(concat(rows)), in_row=True)
    except Refusal as refusal:
        ends = list(accumulate(map(len, rows)))
        raise refusal.renumbered(lambda at: bisect_right(ends, at)) from None


def _first_leaf(value: Any, sample: int, depth: int = 0) -> Kind | Framework | None:
    """The kind of the first value inside the lists; `None` if they are all empty."""
    if (kind := kind_of(type(value))) is not _ROW:
        return kind
    depth = deeper(depth, sample)
    return next(filter(None, (_first_leaf(item, sample, depth) for item in value)), None)


def _as_arrays(values: Sequence[Any]) -> list[Any] | None:
    """Values of mixed kinds as arrays of one framework; Python's take the dtype of the rest."""
    leaves = [_first_leaf(value, at) for at, value in enumerate(values)]
    if _MASKED in leaves:
        facts: list[tuple[int | None, str]] = [(leaves.index(_MASKED), "a masked array")]
        raise Refusal(facts, "call .filled(value) on it, and keep the mask as another field")
    if set(leaves) <= {_OBJECT, None}:
        return None
    if _OBJECT in leaves:
        pair = (leaves.index(_OBJECT), next(i for i, x in enumerate(leaves) if x not in (_OBJECT, None)))
        raise Refusal([(at, _describe(values[at])) for at in sorted(pair)], _ONE_TYPE)
    like = next((value for value in values if framework_of(value)), None)
    arrays = [x if framework_of(x) else _as_array(x, at, like) for at, x in enumerate(values)]
    if len(set(map(framework_of, arrays))) > 1:
        require_alike(arrays, _label, f"keep the field in one framework, {_TUPLE}")
    return arrays


def _as_array(value: Any, sample: int, like: Any) -> Any:
    try:
        array = convert([value])[0, ...]
        if (
            framework_of(like) is NUMPY
            and like.dtype.kind not in "Mm"
            and _first_leaf(value, sample) in (_NUMBER, None)
        ):
            return _exactly(array.ravel().tolist(), like.dtype).reshape(array.shape)
        return array
    except Refusal as refusal:
        raise refusal.renumbered(lambda _: sample) from None


def _join(framework: Framework, arrays: Sequence[Any], *, new_axis: bool) -> Any:
    """Arrays of one framework, joined once they agree in dtype, device and shape."""
    if len({array.dtype for array in arrays}) > 1:
        require_alike(arrays, _label, "cast the field to one dtype in every sample")
    try:
        return framework.stack(arrays) if new_axis else framework.concatenate(arrays)
    except (ValueError, TypeError, RuntimeError):
        require_alike(arrays, _label, "keep the field on one device in every sample")
        if new_axis:
            axes = f"give the field the same axes throughout, {_TUPLE}"
            require_alike(arrays, lambda array: f"{array.ndim} axes", axes)
            require_alike(arrays, lambda array: f"shape {tuple(array.shape)}", _PAD, Ragged)
        first_axis = "only the first axis is padded, so resize the others to match"
        require_alike(arrays, lambda array: f"items of shape {tuple(array.shape[1:])}", first_axis)
        raise


def _label(array: Any) -> str:
    return operations(array).label(array)


def _describe(value: Any) -> str:
    return f"{brief(value)} ({type(value).__name__})"
