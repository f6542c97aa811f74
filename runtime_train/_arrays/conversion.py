"""The one checked conversion from Python values to arrays. It changes no value.

`convert` serves `stack`, `end_to_end` serves `pad`, and `kept` serves `of_arrays`.
"""

from bisect import bisect_right
from collections.abc import Sequence, Sized
from contextlib import suppress
from itertools import accumulate
from typing import NamedTuple, cast

import numpy as np
from numpy.typing import DTypeLike
from toolz import concat

from .._base.display import brief
from .._base.indices import Indices
from .._base.libraries import Extensible, per_type
from .._base.refusal import Refusal, UnequalLengths, deeper, located, require_alike
from .frameworks import (
    NUMPY,
    TORCH,
    Array,
    Framework,
    Host,
    framework_of,
    framework_of_type,
    is_host_numbers,
    operations,
)
from .memory import is_memmap
from .trees import Tree, is_node_type, is_shape_type, with_new_arrays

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


# What a value that is no array is to the conversion.
_NUMBER, _ROW, _MASKED, _OBJECT = "number", "row", "masked", "object"


@per_type
def _kind_of(cls: type) -> str | Framework:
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
        if isinstance(_kind_of(cls), Framework):
            return _join(values, new_axis=True)
    kinds = set(map(_kind_of, types))
    if kinds <= {_NUMBER}:
        return _exactly(values, _DTYPES[_widest(types)])
    if kinds == {_OBJECT}:
        return None
    if kinds == {_ROW}:
        return _rows(values)
    arrays = _as_arrays(values)
    return arrays and _join(arrays, new_axis=True)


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


def _first_leaf(value: Tree, sample: int, depth: int = 0) -> str | Framework | None:
    """The kind of the first value inside the lists; `None` if they are all empty."""
    kind = _kind_of(type(value))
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
        pair = [(at, values[at]) for at in sorted([leaves.index(_OBJECT), numeric[0]])]
        facts = [(at, f"{brief(x)} ({type(x).__name__})") for at, x in pair]
        raise Refusal(facts, _ONE_TYPE)
    like = next(filter(framework_of, values), None)
    arrays = [_as_array(value, at, like) for at, value in enumerate(values)]
    if len(set(map(framework_of, arrays))) > 1:
        require_alike(arrays, _label, f"keep the field in one framework, {_TUPLE}")
    return arrays


def _as_array(value: Tree, sample: int, like: Array) -> Array:
    if framework_of(value):
        return value
    has_dtype = framework_of(like) is NUMPY and like.dtype.kind not in "Mm"
    with located((), lambda _: sample):
        batch_of_one: Array = convert([value])
        array = batch_of_one[0, ...]
        if has_dtype and _first_leaf(value, sample) in (_NUMBER, None):
            return _exactly(array.ravel().tolist(), like.dtype).reshape(array.shape)
    return array


def _join(arrays: Sequence[Array], *, new_axis: bool) -> Array:
    """Arrays of one framework, joined once they agree in dtype, device and shape."""
    if getattr(arrays[0], "is_nested", False):  # some would join, on the wrong axis
        _require_regular(arrays)
    if len({array.dtype for array in arrays}) > 1:
        require_alike(arrays, _label, "cast the field to one dtype in every sample")
    framework = operations(arrays[0])
    try:
        return framework.stack(arrays) if new_axis else framework.concatenate(arrays)
    except (ValueError, TypeError, RuntimeError):
        _require_regular(arrays)
        require_alike(arrays, _label, "keep the field on one device in every sample")
        if new_axis:
            repair = f"give the field the same axes throughout, {_TUPLE}"
            require_alike(arrays, lambda array: f"{array.ndim} axes", repair)
            require_alike(arrays, _shape, _PAD, UnequalLengths)
        repair = "only the first axis is padded, so resize the others to match"
        require_alike(arrays, lambda x: f"items of shape {tuple(x.shape[1:])}", repair)
        raise


def _require_regular(values: Sequence[Tree]) -> None:
    """Refuse a nested or sparse tensor among these values."""
    for at, value in enumerate(values):
        operations(value).require_regular(value, at)


def _label(array: Array) -> str:
    return operations(array).label(array)


def _shape(array: Array) -> str:
    return f"shape {tuple(array.shape)}"


def lengths_of(sequences: Sequence[Tree]) -> Indices:
    """The length of each. Anything but a sequence is refused."""
    types = set(map(type, sequences))
    for at, value in enumerate(sequences if any(map(is_node_type, types)) else ()):
        is_row = type(value) is tuple and all(map(np.isscalar, value))
        if is_node_type(type(value)) and not is_row:
            repair = "name the fields in fill, as in {'ids': 0} or {0: 0}"
            raise Refusal([(at, f"fields, in a {type(value).__name__}")], repair)
    try:
        if set(map(framework_of_type, types)) == {TORCH}:  # whose `len` is slow
            return np.array([tensor.shape[0] for tensor in sequences], np.intp)
        return np.fromiter(map(len, sequences), np.intp, len(sequences))
    except (TypeError, IndexError, RuntimeError):
        _require_regular(sequences)
        at = next(at for at, value in enumerate(sequences) if not _has_length(value))
        problem = f"{brief(sequences[at])}, which is not a sequence"
        raise Refusal([(at, problem)], "pad only lists and arrays") from None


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
    kind, *others = set(map(_kind_of, set(map(type, sequences))))
    with located((), deciding.__getitem__):
        _require_regular(sequences[:1])
        if not others and kind is _ROW:
            return _items(sequences)
        is_arrays = not others and isinstance(kind, Framework)
        arrays = sequences if is_arrays else _as_arrays(sequences)
        return arrays and _join(arrays, new_axis=False)


def _deciding_dtype(sequences: Sequence[Tree], lengths: Indices) -> Sequence[int]:
    """An empty sequence has no say, unless all are: then the array of most axes has."""
    if lengths.all():
        return range(len(sequences))
    if lengths.any():
        return lengths.nonzero()[0].tolist()
    arrays = [at for at, value in enumerate(sequences) if framework_of(value)]
    return sorted(arrays, key=lambda at: -sequences[at].ndim)[:1]


class Sequences(NamedTuple):
    """Sequence `i` is the next `lengths[i]` of `values`."""

    values: Host
    lengths: Indices
    as_lists: bool = False  # whether each is read as a list, not as an array


@Extensible
def array_of(given: Tree) -> Tree:
    """Another library's array as a NumPy array or a list; anything else as it is."""
    if hasattr(given, "typecode"):  # an `array.array` has a dtype of its own
        return np.asarray(given)
    is_known = framework_of(given) or isinstance(given, Sequence)
    return np.asarray(given) if hasattr(given, "__array__") and not is_known else given


def as_array(given: Tree, copy: bool) -> Array:
    """`kept`, for values that must make one array, such as a sampler's weights."""
    held = kept(given, copy)
    if isinstance(held, Sequences):
        problem = "sequences of unequal length"
        raise UnequalLengths([(None, problem)], "give it a field of its own")
    return held


def kept(given: Tree, copy: bool) -> Array | Sequences:
    """`given` with a row for each sample. Text and the like go in an object array."""
    if _kind_of(type(given)) is _MASKED:
        convert([given])  # refuses it
    given = array_of(given)
    if isinstance(given, Sequence) and not isinstance(given, str | bytes | bytearray):
        values = list(given)
        has_arrays = any(issubclass(cls, np.ndarray) for cls in set(map(type, values)))
        if has_arrays and any(map(is_memmap, values)):
            return np.fromiter(values, object, len(values))
        return _as_sequences(values) or _from_values(values, copy)
    framework = framework_of(given)
    if framework is None or not given.ndim:
        repair = (
            "give a dense array, a table or a list with a row for each sample, "
            "or use Dataset.of_source if it reads its samples by index"
        )
        problem = f"{brief(given)}, which is not an array of rows"
        raise Refusal([(None, problem)], repair)
    framework.require_regular(given)
    if framework is NUMPY and given.dtype == object:
        return _from_objects(given.tolist(), copy)
    return framework.column(given, copy)


def _from_objects(values: list[Tree], copy: bool) -> Array | Sequences:
    """An object array's contents. Its lists stay lists, as `+` on arrays would add."""
    types = set(map(type, values))
    sequences = None
    if types == {np.ndarray}:
        values = list(map(_unwrapped, values))
        sequences = _as_sequences(values)
    elif types == {list} and _is_plain(next(filter(None, values), [])):
        sequences = _as_sequences(values)
        sequences = sequences and sequences._replace(as_lists=True)
    return sequences or _from_values(values, copy)


def _unwrapped(row: Host) -> Tree:
    """pandas has a list of lists from Arrow as an object array of arrays."""
    if row.dtype == object and row.size and type(row.flat[0]) is np.ndarray:
        return row.tolist()
    return row


def _is_plain(row: list[Tree], depth: int = 0) -> bool:
    """Whether it starts with one of Python's numbers, in lists alone."""
    first = row[0] if row else None
    if type(first) is list:
        return _is_plain(first, deeper(depth))
    return type(first) in (bool, int, float)


def _from_values(values: list[Tree], copy: bool) -> Array | Sequences:
    """Numbers of one shape as one array; anything else as it is."""
    try:
        array = convert(values)
    except UnequalLengths:
        array = None
    if array is None:
        return as_objects(with_new_arrays(values) if copy else values)
    if getattr(array.dtype, "kind", "") == "O":
        return array
    return kept(array, copy)


def as_objects(values: list[Tree]) -> Host:
    """A 1-D array of these values. Text is packed, with no Python object for each."""
    if set(map(type, values)) - {type(None)} == {str}:
        with suppress(UnicodeEncodeError):  # a lone surrogate
            return np.array(values, np.dtypes.StringDType(na_object=None))
    return np.fromiter(values, object, len(values))


def _as_sequences(values: list[Tree]) -> Sequences | None:
    """Lists and NumPy arrays that differ in length alone."""
    if not set(map(_kind_of, set(map(type, values)))) <= {_ROW, NUMPY}:
        return None
    try:
        lengths = lengths_of(values)
        if (lengths == lengths[:1]).all():
            return None
        items = end_to_end(values, lengths)
    except Refusal:  # `convert` says why, unless they are to be kept as objects
        return None
    return Sequences(cast(Host, items), lengths) if is_host_numbers(items) else None
