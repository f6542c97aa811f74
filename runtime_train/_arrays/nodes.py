"""The containers that give a sample its fields: take one apart, and make another.

A node is a tuple, a named tuple, a mapping, a dataclass or an attrs record.
"""

import dataclasses
import inspect
from collections import defaultdict
from collections.abc import Callable, Hashable, Mapping, Sequence
from functools import partial
from typing import Any, TypeAlias

import attrs

from .._base.refusal import Refusal
from .frameworks import per_type
from .libraries import is_sparse_type, is_tensordict_type, is_zarr_type
from .libraries.tensordicts import tensordict_assembler

Tree: TypeAlias = Any  # a sample or a batch: nodes with anything at their leaves
Assemble: TypeAlias = Callable[[Sequence[Tree]], Tree]


def is_shape_type(cls: type) -> bool:
    """Whether this is `torch.Size`: a tuple of ints only, so a row of numbers."""
    return (cls.__module__, cls.__name__) == ("torch", "Size")


@per_type
def is_node_type(cls: type) -> bool:
    """Whether values of this type are nodes."""
    # A Zarr array is a dataclass, and one form of sparse matrix is a dict.
    if is_shape_type(cls) or is_zarr_type(cls) or is_sparse_type(cls):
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
    # What `__post_init__` sets is data too. Cached properties and dunders are not.
    added = [
        name
        for name in getattr(node, "__dict__", ())
        if name[:2] != "__" and not hasattr(getattr(cls, name, None), "__get__")
    ]
    names = [name for name in (*declared, *added) if hasattr(node, name)]
    return {name: getattr(node, name) for name in names}


def assembler(node: Tree, keys: Sequence[Hashable]) -> Assemble:
    """A function from new children, in the order of `keys`, to a node of this type."""
    cls = type(node)
    if cls is tuple:
        return tuple
    if cls is dict:
        return lambda values: dict(zip(keys, values))  # noqa: B905 (a keyword is slow)
    if isinstance(node, tuple) and hasattr(cls, "_fields"):
        return partial(tuple.__new__, cls)
    if is_tensordict_type(cls):
        return tensordict_assembler(node, keys)
    if _record_fields(cls) is not None:
        return partial(_record, cls, keys)
    return partial(_constructed, cls, _constructor(node, keys), keys)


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
