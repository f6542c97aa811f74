"""The copy of a sample that a user's function gets: no edit reaches the data."""

from contextlib import suppress
from copy import copy as shallow_copy
from copy import deepcopy
from inspect import isfunction
from operator import is_
from pathlib import PurePath

from .._base.refusal import deeper
from .frameworks import per_type
from .nodes import Tree, assembler, children, is_node_type
from .trees import ATOMS, copy_leaf, is_opaque_type, map_leaves


def copied(tree: Tree) -> Tree:
    """A deep copy, but for handles such as locks and open files, which are shared."""
    return map_leaves(_copied_leaf, tree, copy=True)


def with_lists_copied(batch: Tree, depth: int = 0) -> Tree:
    """A batch's arrays are new, but its lists may hold the dataset's own objects."""
    if type(batch) is list and not ATOMS.issuperset(map(type, batch)):
        return copied(batch)
    if not is_node_type(type(batch)):
        return batch
    fields = children(batch)
    copies = [with_lists_copied(field, deeper(depth)) for field in fields.values()]
    if all(map(is_, copies, fields.values())):
        return batch
    return assembler(batch, tuple(fields))(copies)


def _copied_leaf(leaf: Tree) -> Tree:
    """An object that holds a handle is copied field by field."""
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
    return is_constant or isfunction(getattr(cls, "__del__", None))
