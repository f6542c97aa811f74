"""Nested samples: take them apart, put them together, copy and compare them.

A node is a tuple, a named tuple, a mapping, a dataclass or an attrs record. All else is a leaf.
"""

import dataclasses
from collections import defaultdict
from collections.abc import Callable, Hashable, Mapping, Sequence
from operator import is_, itemgetter
from typing import Any, TypeAlias

import attrs
import numpy as np

from .frameworks import framework_of, framework_of_type, per_type
from .refusal import Path, Refusal, deeper

Assemble: TypeAlias = Callable[[Sequence[Any]], Any]

ATOMS = frozenset({type(None), bool, int, float, complex, str, bytes, np.str_, np.bytes_})


@per_type
def is_node_type(cls: type) -> bool:
    """Whether values of this type are nodes."""
    return issubclass(cls, tuple | Mapping) or _fields(cls) is not None


@per_type
def _fields(cls: type) -> tuple[str, ...] | None:
    if dataclasses.is_dataclass(cls) and not issubclass(cls, Mapping):
        return tuple(field.name for field in dataclasses.fields(cls))
    return tuple(field.name for field in attrs.fields(cls)) if attrs.has(cls) else None


def children(node: Any) -> Mapping[Any, Any]:
    """A node's children, by key, field name or position."""
    cls = type(node)
    if cls is dict:
        return node  # type: ignore[no-any-return]
    if isinstance(node, tuple):
        named = cls is not tuple and hasattr(cls, "_fields")
        return dict(zip(cls._fields, node, strict=True) if named else enumerate(node))
    if (names := _fields(cls)) is None:
        return dict(node)
    # What `__post_init__` sets is data too. Cached properties and dunders are not.
    extras = [n for n in getattr(node, "__dict__", ()) if n[:2] != "__" and not hasattr(cls, n)]
    return {name: getattr(node, name) for name in (*names, *extras) if hasattr(node, name)}


def builder(node: Any, keys: Sequence[Hashable]) -> Assemble:
    """A function from new children, in the order of `keys`, to a node of the same type."""
    cls = type(node)
    if cls is tuple:
        return tuple
    if cls is dict:
        return lambda values: dict(zip(keys, values, strict=False))
    if isinstance(node, tuple):
        return lambda values: (
            tuple.__new__(cls, values) if hasattr(cls, "_fields") else _call(cls, list(values))
        )
    if _fields(cls) is not None:
        return lambda values: _record(cls, keys, values)
    factory = (node.default_factory,) if isinstance(node, defaultdict) else ()
    return lambda values: _call(cls, *factory, dict(zip(keys, values, strict=True)))


def _record(cls: type, names: Sequence[Any], values: Sequence[Any]) -> Any:
    """Skips `__init__`: its converters and validators are written for one sample, not a batch."""
    record: Any = object.__new__(cls)
    for name, value in zip(names, values, strict=True):
        object.__setattr__(record, name, value)
    return record


def _call(cls: type, *arguments: Any) -> Any:
    """A custom tuple or mapping, made by its constructor and checked to hold what it was given."""
    contents = arguments[-1]
    attempts: list[Callable[[], Any]] = [
        lambda: cls(*arguments),
        lambda: cls(**contents),
        lambda: cls(*contents),
    ]
    for attempt in attempts[: 2 if isinstance(contents, dict) else 3]:
        try:
            node = attempt()
        except (TypeError, ValueError):
            continue
        if equal(list(node) if isinstance(node, tuple) else node, contents):
            return node
    problem = f"a {cls.__name__}, whose constructor does not take its contents"
    raise Refusal([(None, problem)], "use a dict, a tuple or a dataclass")


def flatten(tree: Any) -> tuple[dict[Path, Any], Assemble]:
    """The leaves by path, and a function from new leaves in that order to the same structure.

    >>> leaves, assemble = flatten({"x": (1, 2), "y": 3})
    >>> leaves, assemble("abc")
    ({('x', 0): 1, ('x', 1): 2, ('y',): 3}, {'x': ('a', 'b'), 'y': 'c'})
    """
    leaves: dict[Path, Any] = {}
    return leaves, _flatten(tree, (), leaves)


def _flatten(tree: Any, path: Path, leaves: dict[Path, Any]) -> Assemble:
    if not is_node_type(type(tree)):
        leaves[path] = tree
        return itemgetter(len(leaves) - 1)
    deeper(len(path))
    fields = children(tree)
    build = builder(tree, tuple(fields))
    parts = [_flatten(child, (*path, key), leaves) for key, child in fields.items()]
    if not path and not any(is_node_type(type(child)) for child in fields.values()):
        return build
    return lambda values: build([part(values) for part in parts])


def structure(tree: Any) -> Any:
    """The node types and keys of a tree that `flatten` accepts, to compare with `==`."""
    if not is_node_type(type(tree)):
        return None
    return type(tree), [(key, structure(child)) for key, child in children(tree).items()]


def map_arrays(f: Callable[[Any], Any], tree: Any, *, copy: bool = False, depth: int = 0) -> Any:
    """`tree` with `f` applied to each array, in nodes and lists alike.

    A container in which nothing changed is shared, unless `copy` is set.
    """
    cls = type(tree)
    if cls in ATOMS:
        return tree
    if framework_of_type(cls):
        return f(tree)
    build: Assemble
    if cls is list or cls is tuple:
        values, build = tree, cls
    elif is_node_type(cls):
        fields = children(tree)
        values, build = fields.values(), builder(tree, tuple(fields))
    else:
        return tree.copy() if copy and isinstance(tree, list | set | bytearray) else tree
    if not ATOMS.issuperset(map(type, values)):
        depth = deeper(depth)
        mapped = [map_arrays(f, value, copy=copy, depth=depth) for value in values]
        if not all(map(is_, mapped, values)):
            return build(mapped)
    return build(list(values)) if copy else tree


def copied(tree: Any) -> Any:
    """`tree` with new containers and arrays. Other objects are shared."""
    return map_arrays(_copy_array, tree, copy=True)


def _copy_array(array: Any) -> Any:
    return framework_of(array).copy(array)  # type: ignore[union-attr]


def equal(a: Any, b: Any, depth: int = 0) -> bool:
    """Equality by value, with arrays inside. NaN equals NaN, and an array equals its list.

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
    if any(isinstance(a, kind) and isinstance(b, kind) for kind in (list, tuple)):
        return len(a) == len(b) and all(equal(x, y, depth) for x, y in zip(a, b, strict=True))
    mappings = isinstance(a, Mapping) and isinstance(b, Mapping)
    if mappings or (type(a) is type(b) and is_node_type(type(a))):
        xs, ys = children(a), children(b)
        return xs.keys() == ys.keys() and all(equal(xs[key], ys[key], depth) for key in xs)
    if type(a) is type(b) and hasattr(a, "equals"):  # pandas and Arrow compare item by item
        return bool(a.equals(b))
    same = a == b
    return isinstance(same, bool | np.bool_) and bool(same)


def _equal_arrays(a: Any, b: Any, depth: int) -> bool:
    ours, theirs = framework_of(a), framework_of(b)
    if ours and theirs:
        if tuple(a.shape) != tuple(b.shape):
            return False
        times = all(getattr(x.dtype, "kind", "") in ("M", "m") for x in (a, b))
        plain = not (getattr(a.dtype, "hasobject", False) or getattr(a.dtype, "names", None))
        masked = isinstance(a, np.ma.MaskedArray) or isinstance(b, np.ma.MaskedArray)
        if times or (plain and not masked and ours.label(a) == theirs.label(b)):
            return bool(((a == b) | ((a != a) & (b != b))).all())
    # Python compares ints with floats exactly; the frameworks round one to the other.
    return equal(a.tolist() if ours else a, b.tolist() if theirs else b, depth)
