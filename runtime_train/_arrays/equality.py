"""Equality by value, for data with arrays inside."""

from collections import deque
from collections.abc import Mapping
from types import SimpleNamespace

import numpy as np

from .._base.libraries import Extensible
from .._base.refusal import deeper
from .frameworks import Array, framework_of, operations
from .trees import ATOMS, Tree, children, is_node_type


class ByValue:
    """Gives an attrs record `==` by `equal`."""

    __slots__ = ()

    def __eq__(self, other: object) -> bool:
        if type(other) is not type(self):
            return NotImplemented
        return equal(self, other)


def equal(a: Tree, b: Tree, depth: int = 0) -> bool:
    """Whether two values hold the same data. NaN equals NaN, and an array its list.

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
    if any(_both(kind, a, b) for kind in (list, tuple, deque)):
        pairs = zip(a, b, strict=True)
        return len(a) == len(b) and all(equal(x, y, depth) for x, y in pairs)
    alike = type(a) is type(b)
    if _both(Mapping, a, b) or (alike and is_node_type(type(a))):
        xs, ys = children(a), children(b)
        return xs.keys() == ys.keys() and all(equal(xs[k], ys[k], depth) for k in xs)
    has_own_form = comparable.covers(type(a)), comparable.covers(type(b))
    if any(has_own_form):
        return all(has_own_form) and equal(comparable(a), comparable(b), depth)
    if alike and isinstance(a, SimpleNamespace):
        return equal(vars(a), vars(b), depth)
    if alike and hasattr(type(a), "equals"):  # as a table's `==` goes item by item
        return bool(a.equals(b))
    same = a == b
    return isinstance(same, bool | np.bool_) and bool(same)


@Extensible
def comparable(value: object) -> object:
    """What to compare in place of a value whose `==` says nothing of the whole."""
    return value


def _both(kind: type, a: object, b: object) -> bool:
    return isinstance(a, kind) and isinstance(b, kind)


def _equal_arrays(a: Tree, b: Tree, depth: int) -> bool:
    if framework_of(a) and framework_of(b):
        if tuple(a.shape) != tuple(b.shape) or _time_kind(a) != _time_kind(b):
            return False
        hosts = operations(a).on_host(a), operations(b).on_host(b)
        if hosts[0] is not None and hosts[1] is not None:  # JAX may compare 32 bits
            a, b = hosts
        one_dtype = operations(a).label(a) == operations(b).label(b)
        if _time_kind(a) or (one_dtype and _is_plain(a) and _is_plain(b)):
            return bool(((a == b) | ((a != a) & (b != b))).all())
    # Python compares ints with floats exactly; the frameworks round one to the other.
    a, b = (each.tolist() if framework_of(each) else each for each in (a, b))
    return equal(a, b, depth)


def _is_plain(array: Array) -> bool:
    """Whether its own `==` compares it item by item, as `equal` would."""
    has_objects = getattr(array.dtype, "hasobject", False)
    has_fields = getattr(array.dtype, "names", None)
    return not (has_objects or has_fields or isinstance(array, np.ma.MaskedArray))


def _time_kind(array: Array) -> str | None:
    kind: str = getattr(array.dtype, "kind", "")
    return kind if kind in ("M", "m") else None
