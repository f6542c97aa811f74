"""`pad` on whole columns, making no samples."""

import math
from collections.abc import Callable, Hashable, Mapping
from functools import cache, lru_cache
from typing import NamedTuple, TypeAlias, cast

import numpy as np

from .._arrays.conversion import holds
from .._arrays.frameworks import NUMPY
from .._arrays.numpy_arrays import Host
from .._arrays.runs import WIDTHS_KEPT, Runs, runs_of
from .._arrays.trees import Assemble, Tree, assembler, children, flatten
from .._base.indices import Indices, Order
from .._base.refusal import Path
from .protocol import Column, Group, Reader, Side, Table
from .stack import stack_field

Padder: TypeAlias = Callable[[slice], tuple[Host, Indices]]  # a field, and its lengths

_BOOL = np.dtype(bool)
_LONG_BYTES = 3072


class Padding(NamedTuple):
    """How one field is padded."""

    fill: complex
    width: Callable[[Indices], int]  # of a batch, from its rows' lengths
    side: Side

    def suits(self, column: Column) -> bool:
        """Whether the column gathers sequences, in a dtype that holds the fill."""
        if column.lengths(range(0)) is None:
            return False
        return holds(column.items(range(0)), self.fill)

    def padder(self, column: Column, order: Order) -> Padder:
        """From a cut of `order` to those rows at one width."""
        _, width_of, side = self
        every_length = cast(Indices, column.lengths(order))
        widened = column.widened(order, side)
        like = column.items(range(0))
        fill = np.array(self.fill, like.dtype)
        # Clearing bits takes half the time of a masked write, and tokens allow it.
        clears = self.fill == 0 and like.ndim == 1 and like.dtype.kind in "iu"
        over_items = (..., *[None] * (like.ndim - 1))
        masks = _masks(side, _BOOL)
        # From this width, a write for each row costs less than making a mask.
        long = _LONG_BYTES // max(like.itemsize * math.prod(like.shape[1:]), 1)

        def padded(cut: slice) -> tuple[Host, Indices]:
            lengths = every_length[cut]
            width = width_of(lengths)
            batch = widened(cut, width)
            if batch is None:
                items = column.items(order[cut])
                batch = NUMPY.scatter(items, masks(width)(lengths), self.fill)
            elif clears and width * batch.itemsize < _LONG_BYTES:
                batch &= _masks(side, batch.dtype)(width)(lengths)
                batch = batch.astype(like.dtype, copy=False)
            else:
                batch = batch.astype(like.dtype, copy=False)
                if width >= long and side == "right":
                    for row, length in enumerate(lengths.tolist()):
                        batch[row, length:] = fill
                else:
                    np.copyto(batch, fill, where=~masks(width)(lengths)[over_items])
            return batch, lengths

        return padded


@cache
def _masks(side: Side, dtype: np.dtype[np.generic]) -> Callable[[int], Runs]:
    """For a width, from lengths to rows with every bit set on items, none on fill."""

    @cache
    def edge(half: int) -> Host:
        zeros = np.zeros(half, dtype)
        halves = [zeros, np.invert(zeros)]
        return np.concatenate(halves if side == "left" else halves[::-1])

    @lru_cache(WIDTHS_KEPT)
    def of_width(width: int) -> Runs:
        half = 1 << width.bit_length()  # so that widths share their memory
        around_edge = edge(half)[half - width : half + width]
        return runs_of(around_edge, (width,), 1 if side == "left" else -1)

    return of_width


def padding_gatherer(
    table: Table,
    order: Order,
    paddings: Mapping[Path, Padding],
    masks: Mapping[Hashable, Hashable],
) -> Reader | None:
    """From a cut of `order` to its padded batch, which may raise `Refusal`."""
    columns = table.columns
    if not all(p in columns and paddings[p].suits(columns[p]) for p in paddings):
        return None
    names = {path: masks[path[0]] for path in columns if path and path[0] in masks}
    shape = _with_masks(table, list(names.values()))
    if shape is None:
        return None
    paths, assemble = shape
    places = {path: at for at, path in enumerate(paths)}
    others = {places[p]: column for p, column in columns.items() if p not in paddings}
    stacked = _stacker(others, len(paths), order)
    padders = []
    for path, padding in paddings.items():
        mask_at = places[(names[path],)] if path in names else None
        padder = padding.padder(columns[path], order)
        padders.append((places[path], padder, mask_at, _masks(padding.side, _BOOL)))

    def read(cut: slice) -> Tree:
        fields = stacked(cut)
        for at, padder, mask_at, of_width in padders:
            fields[at], lengths = padder(cut)
            if mask_at is not None:
                fields[mask_at] = of_width(fields[at].shape[1])(lengths)
        return assemble(fields)

    return read


def _stacker(
    columns: Mapping[int, Column], count: int, order: Order
) -> Callable[[slice], list[Tree]]:
    """From a cut to `count` fields, with `stack` of each column at its place."""
    if not columns:
        return lambda cut: [None] * count
    whole = {at: each for at, each in columns.items() if each.gather_key is not None}
    by_row = [(at, each) for at, each in columns.items() if at not in whole]
    gather = Group(list(whole.values())).gatherer(order)

    def stacked(cut: slice) -> list[Tree]:
        fields: list[Tree] = [None] * count
        for at, field in zip(whole, gather(cut), strict=True):
            fields[at] = field
        for at, column in by_row:
            fields[at] = stack_field(list(column.rows(order[cut])))
        return fields

    return stacked


def _with_masks(
    table: Table, names: list[Hashable]
) -> tuple[list[Path], Assemble] | None:
    """A batch's paths and assembler with these fields added, if there is room."""
    if not names:
        return list(table.columns), table.assemble
    if not isinstance(table.tree, Mapping) or any(name in table.tree for name in names):
        return None
    fields = {**children(table.tree), **dict.fromkeys(names)}
    tree = assembler(table.tree, tuple(fields))(list(fields.values()))
    leaves, assemble = flatten(tree)
    return list(leaves), assemble
