"""What `Dataset.of_arrays` makes of each thing it is given: an array to keep."""

from collections.abc import Sequence

import numpy as np

from .._base.display import brief
from .._base.refusal import Refusal, UnequalLengths
from .conversion import Kind, convert, kind_of
from .foreign import exported
from .frameworks import NUMPY, TORCH, framework_of
from .memmaps import map_behind
from .nodes import Tree
from .numpy_arrays import Array
from .trees import copied


def as_array(given: Tree, copy: bool) -> Array:
    """`given` with a row for each sample. Text and the like go in an object array."""
    if kind_of(type(given)) is Kind.MASKED:
        convert([given])  # refuses it
    if isinstance(given, Sequence) and not isinstance(given, str | bytes | bytearray):
        given = _from_sequence(given)
    elif not framework_of(given) and hasattr(given, "__array__"):
        given = exported(given, lambda column: as_array(column, copy=False))
    framework = framework_of(given)
    if framework is None or not given.ndim:
        repair = (
            "give a dense array or a list with a row for each sample, "
            "or use Dataset.of_source"
        )
        problem = f"{brief(given)}, which is not an array of rows"
        raise Refusal([(None, problem)], repair)
    if framework is TORCH and (given.is_nested or str(given.layout) != "torch.strided"):
        repair = "make it dense, or use Dataset.of_source"
        raise Refusal([(None, "a sparse or nested tensor")], repair)
    if framework is NUMPY and given.dtype == object:
        return _from_objects(given.tolist(), copy)
    mapped = map_behind(given)
    if not copy or (mapped is not None and mapped.mode == "r"):
        return framework.lent_column(given)
    return framework.owned_column(given)


def _from_sequence(values: Sequence[Tree]) -> Array:
    if hasattr(values, "typecode"):  # an `array.array` has a dtype of its own
        return np.asarray(values)
    values = list(values)
    array = convert(values)
    if array is None:
        return np.fromiter(values, object, len(values))
    return array


def _from_objects(values: list[Tree], copy: bool) -> Array:
    """An object array's contents: dense if numbers of one shape, else as they are."""
    try:
        array = convert(values)
    except UnequalLengths:
        array = None
    if array is None:
        return np.fromiter(copied(values) if copy else values, object, len(values))
    if getattr(array.dtype, "kind", "") == "O":
        return array
    return as_array(array, copy=False)
