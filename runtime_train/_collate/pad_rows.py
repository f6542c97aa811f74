"""`pad_rows`: a short batch brought to full size."""

from collections.abc import Mapping, Sequence
from typing import Any, TypeVar, TypeVarTuple, overload

import numpy as np

from .._arrays.frameworks import Array, Host, Tensor, framework_of, moved_like
from .._arrays.trees import Tree, flatten
from .._base.arguments import natural
from .._base.display import brief
from .._base.indices import Indices, Mask
from .._base.libraries import Extensible
from .._base.refusal import Path, Refusal, field_name
from ..result import Err, Ok, Result, tag_error

B = TypeVar("B")
K = TypeVar("K")
A = TypeVar("A", bound=Tensor)
OnHost = TypeVar("OnHost", bound=Host | tuple[Host, ...] | Mapping[Any, Host])
Rest = TypeVarTuple("Rest")


@overload
def pad_rows(batch: OnHost, size: int) -> Result[tuple[OnHost, Mask]]: ...
@overload
def pad_rows(batch: A, size: int) -> Result[tuple[A, A]]: ...
@overload
def pad_rows(
    batch: tuple[A, *Rest], size: int
) -> Result[tuple[tuple[A, *Rest], A]]: ...
@overload
def pad_rows(batch: dict[K, A], size: int) -> Result[tuple[dict[K, A], A]]: ...
@overload
def pad_rows(batch: B, size: int) -> Result[tuple[B, Array]]: ...
def pad_rows(batch: Tree, size: int) -> Result[tuple[Tree, Array]]:
    """The batch with its last row repeated up to `size`, and a mask of the real rows.

    >>> x, mask = pad_rows(np.array([5, 6]), 4).unwrap()
    >>> x.tolist(), mask.tolist()
    ([5, 6, 6, 6], [True, True, False, False])
    """
    return resized(batch, natural("size", size), None)


def resized(batch: B, size: int, mask: Mask | None) -> Result[tuple[B, Array]]:
    """`pad_rows` of a batch that has a row for each item of `mask`, if one is given.

    Its real rows come first, and any fillers past `size` are left out.
    """
    try:
        leaves, assemble = flatten(batch)
        allowed = range(1, size + 1) if mask is None else [len(mask)]
        count = _row_count(leaves, allowed)
    except Refusal as refusal:
        return Err(tag_error("pad_rows", str(refusal)))
    rows = np.minimum(np.arange(size), count - 1)
    fields = [take_rows(leaf, rows) for leaf in leaves.values()]
    real = count if mask is None else mask.sum()
    return Ok((assemble(fields), mask_like(np.arange(size) < real, fields)))


def mask_like(mask: Mask, fields: Sequence[Tree]) -> Array:
    """`mask` in the framework of the first array among `fields`."""
    return moved_like(mask, next(filter(framework_of, fields), None))


@Extensible
def take_rows(field: Tree, rows: Indices) -> Tree:
    """A new field of a batch, with these of its rows."""
    framework = framework_of(field)
    return framework.take(field, rows) if framework else [field[row] for row in rows]


def _row_count(leaves: Mapping[Path, Tree], allowed: Sequence[int]) -> int:
    """The number of rows that every field has."""
    paths: dict[int, Path] = {}
    for path, leaf in leaves.items():
        if (framework_of(leaf) or take_rows.covers(type(leaf))) and leaf.ndim:
            paths.setdefault(leaf.shape[0], path)
        elif isinstance(leaf, list) and not any(map(framework_of, leaf)):
            paths.setdefault(len(leaf), path)
        else:
            problem = f"{brief(leaf)}, which is not a column of rows"
            repair = "use stack or pad, or hold fields in a tuple, not a list"
            raise Refusal([(None, problem)], repair).inside(*path)
    if len(paths) != 1 or min(paths) not in allowed:
        facts = [
            f"{count} rows in {field_name(path)}" if path else f"{count} rows"
            for count, path in paths.items()
        ]
        repair = "every field needs one row for each sample, and at most `size`"
        raise Refusal([(None, " and ".join(facts) or "no rows")], repair)
    return min(paths)
