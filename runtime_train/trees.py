"""Nested samples: take them apart, put them together and copy them.

A node is a tuple, a named tuple, a mapping, a dataclass or an attrs record. All else is a leaf.
"""

import dataclasses
from collections import defaultdict, deque
from collections.abc import Callable, Hashable, Mapping, Sequence
from copy import copy as shallow_copy
from functools import partial
from operator import is_, itemgetter
from typing import Any, TypeAlias

import attrs
import numpy as np

from .frameworks import framework_of_type, per_type
from .refusal import Path, Refusal, deeper

Assemble: TypeAlias = Callable[[Sequence[Any]], Any]

ATOMS = frozenset({type(None), bool, int, float, complex, str, bytes, np.str_, np.bytes_})


def is_shape_type(cls: type) -> bool:
    """Whether this is `torch.Size`: a tuple that can hold only ints, and so is a row of numbers."""
    return (cls.__module__, cls.__name__) == ("torch", "Size")


@per_type
def is_node_type(cls: type) -> bool:
    """Whether values of this type are nodes."""
    if is_shape_type(cls):
        return False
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
    extras = [
        n
        for n in getattr(node, "__dict__", ())
        if n[:2] != "__" and not hasattr(getattr(cls, n, None), "__get__")
    ]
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
    given = contents if isinstance(contents, dict) else dict(enumerate(contents))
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
        held = children(node)
        if held.keys() == given.keys() and all(_kept(held[key], given[key]) for key in given):
            return node
    problem = f"a {cls.__name__}, whose constructor does not take its contents"
    raise Refusal([(None, problem)], "use a dict, a tuple or a dataclass")


def _kept(held: Any, given: Any) -> bool:
    """Whether a constructor kept a child. Some rewrap the lists and mappings that they are given."""
    rewrapped = isinstance(given, list | tuple | Mapping) and isinstance(held, list | tuple | Mapping)
    return held is given or (rewrapped and len(held) == len(given))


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
    return type(tree), {key: structure(child) for key, child in children(tree).items()}


def map_leaves(f: Callable[[Any], Any], tree: Any, *, copy: bool = False, depth: int = 0) -> Any:
    """`tree` with `f` applied to each leaf that is not an atom, in nodes and lists alike.

    A container in which nothing changed is shared, unless `copy` is set.
    """
    cls = type(tree)
    if cls in ATOMS:
        return tree
    build: Assemble
    if cls is list or cls is tuple:
        values, build = tree, cls
    elif is_node_type(cls):
        fields = children(tree)
        values, build = fields.values(), builder(tree, tuple(fields))
    elif isinstance(tree, (list, deque)):
        values, build = tree, partial(_refilled, tree)
    else:
        return f(tree)
    if not ATOMS.issuperset(map(type, values)):
        depth = deeper(depth)
        mapped = [map_leaves(f, value, copy=copy, depth=depth) for value in values]
        if not all(map(is_, mapped, values)):
            return build(mapped)
    return build(list(values)) if copy else tree


def _refilled(sequence: Any, values: Sequence[Any]) -> Any:
    sequence = shallow_copy(sequence)
    sequence.clear()
    sequence.extend(values)
    return sequence


def copied(tree: Any) -> Any:
    """`tree` with new containers and arrays. Other objects are shared."""
    return map_leaves(copy_leaf, tree, copy=True)


def copy_leaf(leaf: Any) -> Any:
    """A copy of an array, a set or a pandas object. Anything else is itself."""
    if framework := framework_of_type(type(leaf)):
        return framework.copy(leaf)
    return leaf if is_opaque_type(type(leaf)) else leaf.copy()


def holds_containers(array: Any) -> bool:
    """Whether an array has Python objects with something in them to copy."""
    objects = array.dtype.kind in "OV" and array.dtype.hasobject
    return bool(objects) and not all(map(is_opaque_type, set(map(type, array.flat))))


@per_type
def is_opaque_type(cls: type) -> bool:
    """Whether `copied` shares values of this type, as it can see nothing to copy in them."""
    container = is_node_type(cls) or issubclass(cls, list | deque | set | bytearray)
    return not (container or framework_of_type(cls) or hasattr(cls, "iloc"))
