"""Nested samples: flatten them, map over them and copy them."""

from collections import deque
from collections.abc import Callable, Mapping, Sequence
from copy import copy as shallow_copy
from functools import partial
from operator import is_, itemgetter

import numpy as np

from .._base.refusal import Path, deeper
from .frameworks import framework_of_type, per_type
from .libraries import is_pandas_type, is_sparse_type, is_tensordict_type
from .nodes import Assemble, Tree, assembler, children, is_node_type
from .numpy_arrays import Host

ATOMS = frozenset(
    {type(None), bool, int, float, complex, str, bytes, np.str_, np.bytes_}
)


def flatten(tree: Tree) -> tuple[dict[Path, Tree], Assemble]:
    """The leaves by path, and a function from new leaves to the same structure.

    >>> leaves, assemble = flatten({"x": (1, 2), "y": 3})
    >>> leaves, assemble("abc")
    ({('x', 0): 1, ('x', 1): 2, ('y',): 3}, {'x': ('a', 'b'), 'y': 'c'})
    """
    leaves: dict[Path, Tree] = {}
    return leaves, _flatten(tree, (), leaves)


def _flatten(tree: Tree, path: Path, leaves: dict[Path, Tree]) -> Assemble:
    if not is_node_type(type(tree)):
        leaves[path] = tree
        return itemgetter(len(leaves) - 1)
    deeper(len(path))
    fields = children(tree)
    assemble = assembler(tree, tuple(fields))
    parts = [_flatten(child, (*path, key), leaves) for key, child in fields.items()]
    if not path and not any(is_node_type(type(child)) for child in fields.values()):
        return assemble
    return lambda values: assemble([part(values) for part in parts])


def structure(tree: Tree) -> object:
    """The node types and keys of a tree, to compare with `==`."""
    if not is_node_type(type(tree)):
        return None
    return type(tree), {key: structure(child) for key, child in children(tree).items()}


def map_leaves(
    f: Callable[[Tree], Tree], tree: Tree, *, copy: bool = False, depth: int = 0
) -> Tree:
    """`tree` with `f` applied to each leaf that is no atom, in nodes and lists alike.

    A container in which nothing changed is shared, unless `copy` is set.
    """
    cls = type(tree)
    if cls in ATOMS:
        return tree
    assemble: Assemble
    if cls is list or cls is tuple:
        values, assemble = tree, cls
    elif is_node_type(cls):
        fields = children(tree)
        values, assemble = fields.values(), assembler(tree, tuple(fields))
        if cls is not dict and isinstance(tree, Mapping):
            inner = partial(map_leaves, f, copy=copy, depth=depth + 1)
            assemble = partial(_with_state, tree, assemble, inner)
    elif isinstance(tree, (list, deque)):
        values, assemble = tree, partial(_refilled, tree)
    else:
        return f(tree)
    if not ATOMS.issuperset(map(type, values)):
        depth = deeper(depth)
        mapped = [map_leaves(f, value, copy=copy, depth=depth) for value in values]
        if not all(map(is_, mapped, values)):
            return assemble(mapped)
    if copy:
        return assemble(list(values))
    return tree


def _with_state(
    old: Tree, assemble: Assemble, f: Callable[[Tree], Tree], values: Sequence[Tree]
) -> Tree:
    """A new mapping, with `f` of each attribute that is not its contents."""
    new = assemble(values)
    if is_tensordict_type(type(old)):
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
    """A copy of an array, a set, or a pandas or SciPy object; or else itself."""
    framework = framework_of_type(type(leaf))
    if framework:
        return framework.copy(leaf)
    if is_opaque_type(type(leaf)):
        return leaf
    return leaf.copy()


def holds_containers(array: Host) -> bool:
    """Whether an array has Python objects with something in them to copy."""
    if array.dtype.kind not in "OV" or not array.dtype.hasobject:
        return False
    return not all(map(is_opaque_type, set(map(type, array.flat))))


@per_type
def is_opaque_type(cls: type) -> bool:
    """Whether `copy_leaf` shares values of this type, as it sees nothing to copy."""
    container = is_node_type(cls) or issubclass(cls, list | deque | set | bytearray)
    array = framework_of_type(cls) or is_pandas_type(cls) or is_sparse_type(cls)
    return not (container or array)
