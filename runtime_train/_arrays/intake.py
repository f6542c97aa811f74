"""What `Dataset.of_arrays` makes of each thing it is given: an array to keep."""

from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple, cast

import numpy as np

from .._base.display import brief
from .._base.indices import Indices
from .._base.libraries import Extensible
from .._base.refusal import Refusal, UnequalLengths, deeper
from .conversion import ValueKind, convert, end_to_end, kind_of, lengths_of
from .frameworks import NUMPY, Array, Host, framework_of, is_host_numbers
from .memory import is_memmap
from .trees import Tree, with_new_arrays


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
    if kind_of(type(given)) is ValueKind.MASKED:
        convert([given])  # refuses it
    given = array_of(given)
    if isinstance(given, Sequence) and not isinstance(given, str | bytes | bytearray):
        values = list(given)
        if _has_memmaps(values):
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
    refusal = framework.refusal(given)
    if refusal:
        raise Refusal([(None, refusal[0])], refusal[1])
    if framework is NUMPY and given.dtype == object:
        return _from_objects(given.tolist(), copy)
    if copy:
        return framework.owned_column(given)
    return framework.lent_column(given)


def _has_memmaps(values: list[Tree]) -> bool:
    has_arrays = any(issubclass(cls, np.ndarray) for cls in set(map(type, values)))
    return has_arrays and any(map(is_memmap, values))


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
    if not set(map(kind_of, set(map(type, values)))) <= {ValueKind.ROW, NUMPY}:
        return None
    try:
        lengths = lengths_of(values)
        if (lengths == lengths[:1]).all():
            return None
        items = end_to_end(values, lengths)
    except Refusal:  # `convert` says why, unless they are to be kept as objects
        return None
    if not is_host_numbers(items):
        return None
    return Sequences(cast(Host, items), lengths)
