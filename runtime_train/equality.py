"""Equality by value, for data with arrays inside."""

from collections import deque
from collections.abc import Mapping
from types import SimpleNamespace
from typing import Any

import numpy as np

from .frameworks import framework_of
from .refusal import deeper
from .trees import ATOMS, children, is_node_type


class ByValue:
    """Gives an attrs record `==` by `equal`."""

    __slots__ = ()

    def __eq__(self, other: object) -> bool:
        return equal(self, other) if type(other) is type(self) else NotImplemented


def equal(a: Any, b: Any, depth: int = 0) -> bool:
    """Whether two values hold the same data. NaN equals NaN, and an array equals its list.

    >>> equal({"x": np.array([1.0, np.nan])}, {"x": [1, float("nan")]})
    True
    """
    if a is b:
        return True
    if type(a) in ATOMS and type(b) in ATOMS:
        return bool(a == b or (a != a and b != b))
    depth = deeper(depth)
    if framework_of(a) or framework_of(b):
        return _equal_arrays(a, b, depth)
    if any(isinstance(a, kind) and isinstance(b, kind) for kind in (list, tuple, deque)):
        return len(a) == len(b) and all(equal(x, y, depth) for x, y in zip(a, b, strict=True))
    alike = type(a) is type(b)
    if (isinstance(a, Mapping) and isinstance(b, Mapping)) or (alike and is_node_type(type(a))):
        xs, ys = children(a), children(b)
        return xs.keys() == ys.keys() and all(equal(xs[key], ys[key], depth) for key in xs)
    if alike and isinstance(a, SimpleNamespace):
        return equal(vars(a), vars(b), depth)
    if alike and hasattr(type(a), "equals"):  # pandas, whose `==` goes item by item
        return bool(a.equals(b))
    same = a == b
    return isinstance(same, bool | np.bool_) and bool(same)


def _equal_arrays(a: Any, b: Any, depth: int) -> bool:
    ours, theirs = framework_of(a), framework_of(b)
    if ours and theirs:
        if tuple(a.shape) != tuple(b.shape) or _time_kind(a) != _time_kind(b):
            return False
        plain = not (getattr(a.dtype, "hasobject", False) or getattr(a.dtype, "names", None))
        masked = isinstance(a, np.ma.MaskedArray) or isinstance(b, np.ma.MaskedArray)
        if _time_kind(a) or (plain and not masked and ours.label(a) == theirs.label(b)):
            return bool(((a == b) | ((a != a) & (b != b))).all())
    # Python compares ints with floats exactly; the frameworks round one to the other.
    return equal(a.tolist() if ours else a, b.tolist() if theirs else b, depth)


def _time_kind(array: Any) -> str:
    kind: str = getattr(array.dtype, "kind", "")
    return kind if kind in ("M", "m") else ""
