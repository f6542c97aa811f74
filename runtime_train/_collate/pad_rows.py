"""`pad_rows`: a short batch brought to full size."""

from collections.abc import Mapping, Sequence
from typing import TypeVar

import numpy as np

from .._arrays.frameworks import framework_of, moved_like
from .._arrays.libraries import is_sparse_type
from .._arrays.numpy_arrays import Array
from .._arrays.trees import Tree, flatten
from .._base.arguments import natural
from .._base.display import brief
from .._base.indices import Indices, Mask
from .._base.refusal import Path, Refusal, field_name
from ..result import Err, Ok, Result, tag_error

B = TypeVar("B")


def pad_rows(batch: B, size: int) -> Result[tuple[B, Array]]:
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
    fields = [_take(leaf, rows) for leaf in leaves.values()]
    real = count if mask is None else mask.sum()
    return Ok((assemble(fields), mask_like(np.arange(size) < real, fields)))


def mask_like(mask: Mask, fields: Sequence[Tree]) -> Array:
    """`mask` in the framework of the first array among `fields`."""
    return moved_like(mask, next(filter(framework_of, fields), None))


def _take(field: Tree, rows: Indices) -> Tree:
    framework = framework_of(field)
    if framework:
        return framework.take(field, rows)
    if is_sparse_type(type(field)):
        return field.tocsr()[rows]
    return [field[row] for row in rows]


def _row_count(leaves: Mapping[Path, Tree], allowed: Sequence[int]) -> int:
    """The number of rows that every field has."""
    counts: dict[int, str] = {}
    for path, leaf in leaves.items():
        is_list = isinstance(leaf, list) and not any(map(framework_of, leaf))
        is_array = framework_of(leaf) or is_sparse_type(type(leaf))
        if not is_list and not (is_array and leaf.ndim):
            problem = f"{brief(leaf)}, which is not a column of rows"
            repair = "use stack or pad, or hold fields in a tuple, not a list"
            raise Refusal([(None, problem)], repair).inside(*path)
        where = f" in {field_name(path)}" if path else ""
        count = len(leaf) if is_list else leaf.shape[0]
        counts.setdefault(count, f"{count} rows{where}")
    if len(counts) != 1 or min(counts) not in allowed:
        problem = " and ".join(counts.values()) or "no rows"
        repair = "every field needs one row for each sample, and at most `size`"
        raise Refusal([(None, problem)], repair)
    return min(counts)
