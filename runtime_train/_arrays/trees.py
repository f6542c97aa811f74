"""Nested samples: take one apart, make another, walk it and copy it.

A node is a tuple, a named tuple, a mapping, a dataclass or an attrs record.
"""

import dataclasses
import inspect
from collections import defaultdict, deque
from collections.abc import Callable, Hashable, Mapping, Sequence
from contextlib import suppress
from copy import copy as shallow_copy
from copy import deepcopy
from functools import partial
from operator import is_not, itemgetter, methodcaller
from pathlib import PurePath
from typing import Any, TypeAlias, TypeVar

import attrs
import numpy as np
from toolz import concat

from .._base.attributes import in_dict
from .._base.libraries import Extensible, TypeTest, any_of, per_type
from .._base.refusal import Path, Refusal, deeper
from .frameworks import Host, framework_of_type

K = TypeVar("K", bound=Hashable)
T = TypeVar("T")
U = TypeVar("U")

Tree: TypeAlias = Any  # a sample or a batch: nodes with anything at their leaves
Assemble: TypeAlias = Callable[[Sequence[Tree]], Tree]

ATOMS = frozenset(
    {type(None), bool, int, float, complex, str, bytes, np.str_, np.bytes_}
)


is_shape_type = any_of("torch", "Size")  # a tuple of ints only, so a row of numbers

NOT_NODES: list[TypeTest] = [is_shape_type]  # other libraries add what looks like one


@per_type
def is_node_type(cls: type) -> bool:
    """Whether values of this type are nodes."""
    if any(test(cls) for test in NOT_NODES):
        return False
    return issubclass(cls, tuple | Mapping) or _record_fields(cls) is not None


@per_type
def _record_fields(cls: type) -> tuple[str, ...] | None:
    if dataclasses.is_dataclass(cls) and not issubclass(cls, Mapping):
        return tuple(field.name for field in dataclasses.fields(cls))
    if attrs.has(cls):
        return tuple(field.name for field in attrs.fields(cls))
    return None


def children(node: Tree) -> Mapping[Hashable, Tree]:
    """A node's children, by key, field name or position."""
    cls = type(node)
    if cls is dict:
        return node  # type: ignore[no-any-return]
    if isinstance(node, tuple):
        keys = getattr(cls, "_fields", range(len(node)))
        return dict(zip(keys, node, strict=True))
    declared = _record_fields(cls)
    if declared is None:
        return dict(node)
    if tuple(getattr(node, "__dict__", ())) == declared:  # the usual case, kept short
        return {name: getattr(node, name) for name in declared}
    names = *declared, *in_dict(node)  # what `__post_init__` sets is data too
    return {name: getattr(node, name) for name in names if hasattr(node, name)}


def rebuilt(node: Tree, fields: Mapping[K, Tree]) -> Tree:
    """A node of this one's type with these children."""
    return assembler(node, tuple(fields))(list(fields.values()))


def by_field(f: Callable[[T], U], fields: Mapping[K, T]) -> dict[K, U]:
    """`f` of each field. A refusal is told which field it is about."""
    results = {}
    for key, field in fields.items():
        try:
            results[key] = f(field)
        except Refusal as refusal:
            raise refusal.inside(key) from None
    return results


def assembler(node: Tree, keys: Sequence[Hashable]) -> Assemble:
    """A function from new children, in the order of `keys`, to a node of this type."""
    cls = type(node)
    if cls is tuple:
        return tuple
    if cls is dict:
        return lambda values: dict(zip(keys, values))  # noqa: B905 (a keyword is slow)
    if isinstance(node, tuple) and hasattr(cls, "_fields"):
        return partial(tuple.__new__, cls)
    if _record_fields(cls) is not None:
        return partial(_record, cls, keys)
    return custom_assembler(node, keys)


@Extensible
def custom_assembler(node: Tree, keys: Sequence[Hashable]) -> Assemble:
    """`assembler` for a tuple or a mapping of any other class."""
    return partial(_constructed, type(node), _constructor(node, keys), keys)


def _record(cls: type, names: Sequence[Hashable], values: Sequence[Tree]) -> Tree:
    """Skips `__init__`, whose converters and validators expect one sample."""
    record: Tree = object.__new__(cls)
    for name, value in zip(names, values, strict=True):
        object.__setattr__(record, str(name), value)
    return record


def _constructor(node: Tree, keys: Sequence[Hashable]) -> Callable[[Tree], Tree]:
    """How a custom tuple or mapping takes its contents, as its signature says."""
    cls = type(node)
    if isinstance(node, defaultdict):
        return lambda contents: cls(node.default_factory, contents)
    parameters = _parameters(cls)
    kinds = [parameter.kind for parameter in parameters.values()]
    if isinstance(node, tuple):
        if len(kinds) > 1 or kinds == [inspect.Parameter.VAR_POSITIONAL]:
            return lambda contents: cls(*contents.values())
        return lambda contents: cls(list(contents.values()))
    keywords_only = kinds == [inspect.Parameter.VAR_KEYWORD]
    if keywords_only or parameters.keys() >= set(keys):
        return lambda contents: cls(**contents)
    return cls


@per_type
def _parameters(cls: type) -> Mapping[str, inspect.Parameter]:
    """Those of a constructor written in Python. One in C takes its contents whole."""
    for method in (cls.__new__, cls.__init__):  # type: ignore[misc]
        if inspect.isfunction(method):
            _, *parameters = inspect.signature(method).parameters.items()
            return dict(parameters)
    return {}


def _constructed(
    cls: type,
    construct: Callable[[Tree], Tree],
    keys: Sequence[Hashable],
    values: Sequence[Tree],
) -> Tree:
    """A node made by its constructor, and checked to hold what it was given."""
    given = dict(zip(keys, values, strict=True))
    problem = f"a {cls.__name__}, whose constructor does not take its contents"
    refusal = Refusal([(None, problem)], "use a dict, a tuple or a dataclass")
    try:
        node = construct(dict(given))
    except (TypeError, ValueError) as error:
        raise refusal from error
    held = children(node)
    if held.keys() != given.keys():
        raise refusal
    if not all(_kept(held[key], given[key]) for key in given):
        raise refusal
    return node


def _kept(held: Tree, given: Tree) -> bool:
    """Whether a constructor kept a child. Some rewrap their lists and mappings."""
    if held is given:
        return True
    containers = list, tuple, Mapping
    rewrapped = isinstance(given, containers) and isinstance(held, containers)
    return rewrapped and len(held) == len(given)


def flatten(
    tree: Tree, is_node: TypeTest = is_node_type
) -> tuple[dict[Path, Tree], Assemble]:
    """The leaves by path, and a function from new leaves to the same structure.

    >>> leaves, assemble = flatten({"x": (1, 2), "y": 3})
    >>> leaves, assemble("abc")
    ({('x', 0): 1, ('x', 1): 2, ('y',): 3}, {'x': ('a', 'b'), 'y': 'c'})
    """
    leaves: dict[Path, Tree] = {}
    return leaves, _flatten(tree, is_node, (), leaves)


def _flatten(
    tree: Tree, is_node: TypeTest, path: Path, leaves: dict[Path, Tree]
) -> Assemble:
    if not is_node(type(tree)):
        leaves[path] = tree
        return itemgetter(len(leaves) - 1)
    deeper(len(path))
    fields = children(tree)
    assemble = assembler(tree, tuple(fields))
    parts = [_flatten(fields[key], is_node, (*path, key), leaves) for key in fields]
    if not path and not any(map(is_node, map(type, fields.values()))):
        return assemble
    return lambda values: assemble([part(values) for part in parts])


def structure(tree: Tree) -> object:
    """The node types and keys of a tree, to compare with `==`."""
    if not is_node_type(type(tree)):
        return None
    return type(tree), {key: structure(child) for key, child in children(tree).items()}


def map_leaves(
    f: Callable[[Tree], Tree], tree: Tree, copy: bool = False, depth: int = 0
) -> Tree:
    """`tree` with `f` applied to each leaf that is no atom, in nodes and lists alike.

    A container in which nothing changed is shared, unless `copy` is set.
    """
    cls = type(tree)
    assemble: Assemble
    if cls is list or cls is tuple:
        values, assemble = tree, cls
    elif not _is_container_type(cls):
        return tree if cls in ATOMS else f(tree)
    elif is_node_type(cls):
        fields = children(tree)
        values, assemble = fields.values(), assembler(tree, tuple(fields))
        if cls is not dict and isinstance(tree, Mapping):
            inner = partial(map_leaves, f, copy=copy, depth=depth + 1)
            assemble = partial(_with_state, tree, assemble, inner)
    else:
        values, assemble = tree, partial(_refilled, tree)
    if ATOMS.issuperset(map(type, values)):
        return assemble(list(values)) if copy else tree
    depth = deeper(depth)
    mapped = [x if type(x) in ATOMS else map_leaves(f, x, copy, depth) for x in values]
    return assemble(mapped) if copy or any(map(is_not, mapped, values)) else tree


@per_type
def _is_container_type(cls: type) -> bool:
    return is_node_type(cls) or issubclass(cls, list | deque)


def _with_state(
    old: Tree, assemble: Assemble, f: Callable[[Tree], Tree], values: Sequence[Tree]
) -> Tree:
    """A new mapping, with `f` of each attribute that is not its contents."""
    new = assemble(values)
    if custom_assembler.covers(type(old)):
        return new
    keys = set(old)
    for name, value in getattr(old, "__dict__", {}).items():
        made = new.__dict__.get(name)
        if name in keys or (isinstance(made, Mapping) and set(made) == keys):
            continue
        is_link = isinstance(value, type(old))  # such as to the mapping that holds it
        new.__dict__[name] = value if is_link else f(value)
    return new


def _refilled(sequence: list[Tree] | deque[Tree], values: Sequence[Tree]) -> Tree:
    sequence = shallow_copy(sequence)
    sequence.clear()
    sequence.extend(values)
    return sequence


def with_new_arrays(tree: Tree) -> Tree:
    """`tree` with new containers and arrays. Other objects are shared."""
    return map_leaves(copy_leaf, tree, copy=True)


def copy_leaf(leaf: Tree) -> Tree:
    """A copy of an array, or of what `copy_object` covers; or else itself."""
    framework = framework_of_type(type(leaf))
    return framework.copy(leaf) if framework else copy_object(leaf)


@Extensible
def copy_object(leaf: Tree) -> Tree:
    """A copy of data that is no array, such as a set. Any other object is shared."""
    return leaf


copy_object.register(any_of("builtins", "set", "bytearray"))(methodcaller("copy"))


def holds_containers(array: Host) -> bool:
    """Whether an array has Python objects with something in them to copy."""
    if array.dtype.kind not in "OV" or not array.dtype.hasobject:
        return False
    return not all(map(is_opaque_type, set(map(type, array.flat))))


@per_type
def is_opaque_type(cls: type) -> bool:
    """Whether `copy_leaf` shares values of this type, as it sees nothing to copy."""
    array = framework_of_type(cls) or copy_object.covers(cls)
    return not (array or _is_container_type(cls))


def copied(tree: Tree) -> Tree:
    """A deep copy, but for handles such as locks and open files, which are shared."""
    return map_leaves(_copied_leaf, tree, copy=True)


def with_lists_copied(batch: Tree) -> Tree:
    """A batch's arrays are new, but its lists may hold the dataset's own objects."""
    leaves, assemble = flatten(batch)
    lists = (leaf for leaf in leaves.values() if type(leaf) is list)
    if ATOMS.issuperset(map(type, concat(lists))):
        return batch
    return assemble([copied(x) if type(x) is list else x for x in leaves.values()])


def _copied_leaf(leaf: Tree) -> Tree:
    """An object that holds a handle is copied field by field."""
    framework = framework_of_type(type(leaf))
    if framework:
        return framework.copy(leaf)
    copy = _whole_or_shared(leaf)
    if copy is not leaf or not hasattr(leaf, "__dict__") or callable(leaf):
        return copy
    if hasattr(leaf, "__deepcopy__") or _is_shared_type(type(leaf)):
        return leaf
    with suppress(Exception):  # which may be any, as its class decides
        copy = shallow_copy(leaf)
        copy.__dict__.update(map_leaves(_whole_or_shared, vars(leaf), copy=True))
    return copy


def _whole_or_shared(leaf: Tree) -> Tree:
    if not is_opaque_type(type(leaf)):
        return copy_leaf(leaf)
    if not _is_shared_type(type(leaf)):
        with suppress(Exception):
            return deepcopy(leaf)
    return leaf


@per_type
def _is_shared_type(cls: type) -> bool:
    """It cannot change, or the `__del__` of a copy would close what it holds."""
    is_constant = cls is object or issubclass(cls, PurePath)
    return is_constant or inspect.isfunction(getattr(cls, "__del__", None))
