"""The one checked conversion from Python values to arrays. It changes no value."""

from bisect import bisect_right
from collections.abc import Sequence, Sized
from enum import Enum
from itertools import accumulate

import numpy as np
from numpy.typing import DTypeLike
from toolz import concat

from .._base.display import brief
from .._base.indices import Indices
from .._base.libraries import per_type
from .._base.refusal import Refusal, UnequalLengths, deeper, require_alike
from .frameworks import (
    NUMPY,
    TORCH,
    Array,
    Framework,
    Host,
    framework_of,
    framework_of_type,
    operations,
)
from .trees import Tree, is_node_type, is_shape_type

_PAD = "for unequal lengths, name the field in a pad(...) collate"
_ONE_TYPE = (
    "give the field one type in every sample, and fill in or drop missing values"
)
_TUPLE = "and hold unlike things in a tuple, not a list"
_WIDEST_FIRST = complex, float, int
_USUAL_SCALARS = bool, np.bool_, np.uint8, np.int32, np.int64, np.float32, np.float64
_DTYPES: dict[type, np.dtype[np.generic]] = {  # for types whose values all have one
    int: np.dtype(np.int64),
    **{cls: np.dtype(cls) for cls in (complex, float, *_USUAL_SCALARS)},
}


class ValueKind(Enum):
    """What a value that is not an array is to the conversion."""

    NUMBER = "a number"
    ROW = "a list"
    MASKED = "a masked array"
    OBJECT = "an object"


_NUMBER, _ROW, _MASKED, _OBJECT = ValueKind


@per_type
def kind_of(cls: type) -> ValueKind | Framework:
    """The kind of a type's values: for arrays, their framework."""
    if issubclass(cls, np.ma.MaskedArray):
        return _MASKED
    framework = framework_of_type(cls)
    if framework:
        return framework
    if issubclass(cls, int | float | complex):
        return _NUMBER
    if issubclass(cls, list | range) or cls is tuple or is_shape_type(cls):
        return _ROW
    return _OBJECT


def convert(values: Sequence[Tree], types: set[type] | None = None) -> Array | None:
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
        kind = kind_of(cls)
        if isinstance(kind, Framework):
            return _join(kind, values, new_axis=True)
    kinds = set(map(kind_of, types))
    if kinds <= {_NUMBER}:
        return _exactly(values, _DTYPES[_widest(types)])
    if kinds == {_OBJECT}:
        return None
    if kinds == {_ROW}:
        return _rows(values)
    arrays = _as_arrays(values)
    if arrays is None:
        return None
    return _join(operations(arrays[0]), arrays, new_axis=True)


def _concatenate(sequences: Sequence[Tree]) -> Array | None:
    """One array of the sequences end to end, or `None` if they hold no numbers."""
    kind, *others = {kind_of(cls) for cls in set(map(type, sequences))}
    if not others and kind is _ROW:
        return _items(sequences)
    if not others and isinstance(kind, Framework):
        return _join(kind, sequences, new_axis=False)
    arrays = _as_arrays(sequences)
    if arrays is None:
        return None
    return _join(operations(arrays[0]), arrays, new_axis=False)


def holds(like: Array, number: complex) -> bool:
    """Whether the dtype of the array `like` has exactly this Python number."""
    try:
        with np.errstate(all="ignore"):
            held = operations(like).scalar(number, like)
    except (OverflowError, ValueError, TypeError, RuntimeError):
        return False
    return bool(held == number or (held != held and number != number))


def _widest(types: set[type]) -> type:
    for base in _WIDEST_FIRST:
        if any(issubclass(cls, base) for cls in types):
            return base
    return float  # as NumPy has it, for no numbers at all


def _is_scalar(cls: type) -> bool:
    """Whether Python has a number for every value of this type."""
    if issubclass(cls, np.timedelta64 | np.longdouble | np.clongdouble):
        return False
    return issubclass(cls, int | float | complex | np.number | np.bool_)


def _exactly(numbers: Sequence[complex], dtype: DTypeLike) -> Host:
    array: Array = None
    held = [None] * len(numbers)
    try:
        with np.errstate(all="ignore"):
            array = np.array(numbers, dtype)
        held = array.tolist()
    except (OverflowError, ValueError, TypeError):
        pass  # the number to blame is found below
    if held != list(numbers):
        like = np.empty(0, dtype)
        for at, (number, became) in enumerate(zip(numbers, held, strict=True)):
            if number != became and not holds(like, number):
                problem = f"{brief(number)}, which {like.dtype} cannot hold exactly"
                repair = "cast the field yourself to the dtype that you want"
                raise Refusal([(at, problem)], repair)
    return np.asarray(array)


def _rows(rows: Sequence[Tree]) -> Array | None:
    items = _items(rows)
    if items is None:
        return None
    if len(set(map(len, rows))) > 1:
        require_alike(rows, lambda row: f"length {len(row)}", _PAD, UnequalLengths)
    return items.reshape(len(rows), len(rows[0]), *items.shape[1:])


def _items(rows: Sequence[Tree]) -> Array | None:
    """The items of all the rows, converted as one run."""
    # Going depth first meets a cycle before flattening multiplies it.
    for at, row in enumerate(rows):
        if _first_leaf(row, at):
            break
    items = list(concat(rows))
    types = set(map(type, items))
    if len(types) > 1 and all(map(_is_scalar, types)):  # widened as Python's would be
        items = [x.item() if isinstance(x, np.generic) else x for x in items]
        types = set(map(type, items))
    try:
        return convert(items, types)
    except Refusal as refusal:
        ends = list(accumulate(map(len, rows)))
        raise refusal.renumbered(lambda at: bisect_right(ends, at)) from None


def _first_leaf(
    value: Tree, sample: int, depth: int = 0
) -> ValueKind | Framework | None:
    """The kind of the first value inside the lists; `None` if they are all empty."""
    kind = kind_of(type(value))
    if kind is not _ROW:
        return kind
    depth = deeper(depth, sample)
    for item in value:
        leaf = _first_leaf(item, sample, depth)
        if leaf:
            return leaf
    return None


def _as_arrays(values: Sequence[Tree]) -> list[Array] | None:
    """Mixed values as arrays of one framework. Python's take the dtype of the rest."""
    leaves = [_first_leaf(value, at) for at, value in enumerate(values)]
    if _MASKED in leaves:
        repair = "call .filled(value) on it, and keep the mask as another field"
        raise Refusal([(leaves.index(_MASKED), "a masked array")], repair)
    numeric = [at for at, leaf in enumerate(leaves) if leaf not in (_OBJECT, None)]
    if not numeric:
        return None
    if _OBJECT in leaves:
        pair = sorted([leaves.index(_OBJECT), numeric[0]])
        raise Refusal([(at, _describe(values[at])) for at in pair], _ONE_TYPE)
    like = next(filter(framework_of, values), None)
    arrays = [_as_array(value, at, like) for at, value in enumerate(values)]
    if len(set(map(framework_of, arrays))) > 1:
        require_alike(arrays, _label, f"keep the field in one framework, {_TUPLE}")
    return arrays


def _as_array(value: Tree, sample: int, like: Array) -> Array:
    if framework_of(value):
        return value
    has_dtype = framework_of(like) is NUMPY and like.dtype.kind not in "Mm"
    try:
        batch_of_one: Array = convert([value])
        array = batch_of_one[0, ...]
        if has_dtype and _first_leaf(value, sample) in (_NUMBER, None):
            return _exactly(array.ravel().tolist(), like.dtype).reshape(array.shape)
    except Refusal as refusal:
        raise refusal.renumbered(lambda _: sample) from None
    return array


def _join(framework: Framework, arrays: Sequence[Array], *, new_axis: bool) -> Array:
    """Arrays of one framework, joined once they agree in dtype, device and shape."""
    if getattr(arrays[0], "is_nested", False):  # some would join, on the wrong axis
        _require_regular(arrays)
    if len({array.dtype for array in arrays}) > 1:
        require_alike(arrays, _label, "cast the field to one dtype in every sample")
    try:
        if new_axis:
            return framework.stack(arrays)
        return framework.concatenate(arrays)
    except (ValueError, TypeError, RuntimeError):
        _require_regular(arrays)
        require_alike(arrays, _label, "keep the field on one device in every sample")
        if new_axis:
            repair = f"give the field the same axes throughout, {_TUPLE}"
            require_alike(arrays, lambda array: f"{array.ndim} axes", repair)
            require_alike(arrays, _shape, _PAD, UnequalLengths)
        repair = "only the first axis is padded, so resize the others to match"
        require_alike(arrays, _item_shape, repair)
        raise


def _require_regular(values: Sequence[Tree]) -> None:
    """Refuse a nested or sparse tensor among these values."""
    for at, value in enumerate(values):
        refusal = operations(value).refusal(value)
        if refusal:
            raise Refusal([(at, refusal[0])], refusal[1])


def _label(array: Array) -> str:
    return operations(array).label(array)


def _shape(array: Array) -> str:
    return f"shape {tuple(array.shape)}"


def _item_shape(array: Array) -> str:
    return f"items of shape {tuple(array.shape[1:])}"


def _describe(value: object) -> str:
    return f"{brief(value)} ({type(value).__name__})"


def lengths_of(sequences: Sequence[Tree]) -> Indices:
    """The length of each. Anything but a sequence is refused."""
    types = set(map(type, sequences))
    if any(map(is_node_type, types)):
        _refuse_fields(sequences)
    try:
        if set(map(framework_of_type, types)) == {TORCH}:  # whose `len` is slow
            return np.array([tensor.shape[0] for tensor in sequences], np.intp)
        return np.fromiter(map(len, sequences), np.intp, len(sequences))
    except (TypeError, IndexError, RuntimeError):
        _require_regular(sequences)
        at = next(at for at, value in enumerate(sequences) if not _has_length(value))
        problem = f"{brief(sequences[at])}, which is not a sequence"
        raise Refusal([(at, problem)], "pad only lists and arrays") from None


def _refuse_fields(sequences: Sequence[Tree]) -> None:
    for at, value in enumerate(sequences):
        is_row = type(value) is tuple and all(map(np.isscalar, value))
        if is_node_type(type(value)) and not is_row:
            repair = "name the fields in fill, as in {'ids': 0} or {0: 0}"
            raise Refusal([(at, f"fields, in a {type(value).__name__}")], repair)


def _has_length(value: Sized) -> bool:
    try:
        return len(value) >= 0
    except TypeError:
        return False


def end_to_end(sequences: Sequence[Tree], lengths: Indices) -> Array | None:
    """The sequences' items in one array, or `None` if they show no dtype."""
    deciding = _deciding_dtype(sequences, lengths)
    if not deciding:
        return None
    if len(deciding) < len(sequences):
        sequences = [sequences[at] for at in deciding]
    try:
        _require_regular(sequences[:1])
        return _concatenate(sequences)
    except Refusal as refusal:
        raise refusal.renumbered(deciding.__getitem__) from None


def _deciding_dtype(sequences: Sequence[Tree], lengths: Indices) -> Sequence[int]:
    """An empty sequence has no say, unless all are: then the array of most axes has."""
    if lengths.all():
        return range(len(sequences))
    if lengths.any():
        return lengths.nonzero()[0].tolist()
    arrays = [at for at, value in enumerate(sequences) if framework_of(value)]
    return sorted(arrays, key=lambda at: -sequences[at].ndim)[:1]
