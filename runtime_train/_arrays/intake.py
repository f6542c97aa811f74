"""What `Dataset.of_arrays` makes of each thing it is given: an array to keep."""

from collections.abc import Sequence
from contextlib import suppress
from typing import cast

import numpy as np

from .._base.display import brief
from .._base.refusal import Refusal, UnequalLengths
from .conversion import Kind, convert, kind_of
from .frameworks import NUMPY, TORCH, framework_of
from .libraries import is_arrow_column, is_pandas_array
from .libraries.arrow import flat_values
from .libraries.frames import from_pandas
from .memmaps import map_behind
from .nodes import Tree
from .numpy_arrays import Array, Host, is_host_numbers
from .sequences import Sequences, end_to_end, lengths_of
from .trees import copied


def as_array(given: Tree, copy: bool) -> Array:
    """`kept`, for values that may not be sequences of unequal length."""
    held = kept(given, copy)
    if isinstance(held, Sequences):
        problem = "sequences of unequal length"
        raise UnequalLengths([(None, problem)], "give it a field of its own")
    return held


def kept(given: Tree, copy: bool) -> Array | Sequences:
    """`given` with a row for each sample. Text and the like go in an object array."""
    if kind_of(type(given)) is Kind.MASKED:
        convert([given])  # refuses it
    if is_arrow_column(given):
        given = flat_values(given)
    if hasattr(given, "typecode"):  # an `array.array` has a dtype of its own
        given = np.asarray(given)
    elif isinstance(given, Sequence) and not isinstance(given, str | bytes | bytearray):
        values = list(given)
        return _as_sequences(values) or _from_values(values, copy)
    elif is_pandas_array(given):
        given = from_pandas(given, lambda column: as_array(column, copy=False))
    elif not framework_of(given) and hasattr(given, "__array__"):
        given = np.asarray(given)
    framework = framework_of(given)
    if framework is None or not given.ndim:
        repair = (
            "give a dense array or a list with a row for each sample, "
            "or use Dataset.of_source"
        )
        problem = f"{brief(given)}, which is not an array of rows"
        raise Refusal([(None, problem)], repair)
    if framework is TORCH and (given.is_nested or str(given.layout) != "torch.strided"):
        repair = "pass x.to_dense() if it is sparse, or list(x.unbind()) if nested"
        raise Refusal([(None, "a sparse or nested tensor")], repair)
    if framework is NUMPY and given.dtype == object:
        values = given.tolist()
        if list in map(type, values):  # which stay lists, as `+` on arrays would add
            return _from_values(values, copy)
        return _as_sequences(values) or _from_values(values, copy)
    mapped = map_behind(given)
    if not copy or (mapped is not None and mapped.mode == "r"):
        return framework.lent_column(given)
    return framework.owned_column(given)


def _from_values(values: list[Tree], copy: bool) -> Array | Sequences:
    """Numbers of one shape as one array; anything else as it is."""
    try:
        array = convert(values)
    except UnequalLengths:
        array = None
    if array is None:
        return as_objects(copied(values) if copy else values)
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
    if not set(map(kind_of, set(map(type, values)))) <= {Kind.ROW, NUMPY}:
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
