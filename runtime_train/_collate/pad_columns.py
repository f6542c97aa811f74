"""`pad` on whole columns, making no samples."""

from collections.abc import Callable, Hashable, Mapping
from functools import lru_cache
from typing import Literal, NamedTuple, TypeAlias, cast

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from .._arrays.conversion import holds
from .._arrays.frameworks import NUMPY
from .._arrays.nodes import Assemble, Tree, assembler, children
from .._arrays.numpy_arrays import Host
from .._arrays.trees import flatten
from .._base.indices import Indices, Mask, Order
from .._base.refusal import Path
from .protocol import Column, Group, Reader, Table
from .stack import stack_field

Side: TypeAlias = Literal["left", "right"]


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

    def padded(self, column: Column, rows: Order) -> tuple[Host, Mask]:
        """These rows at one width, and a mask that is true on the fill."""
        lengths = cast(Indices, column.lengths(rows))
        width = self.width(lengths)
        missing = width - lengths
        if self.side == "left":
            gaps = _masks(width, True)[lengths]
            batch = column.windows(rows, width, missing)
        else:
            gaps = _masks(width, False)[missing]
            batch = column.windows(rows, width, None)
        if batch is None:
            return NUMPY.scatter(column.items(rows), ~gaps, self.fill), gaps
        batch[gaps] = self.fill
        return batch, gaps


def _masks(width: int, first: bool) -> Mask:
    """Row `i` has `width - i` of `first`, and then `i` of its opposite."""
    widest = 1 << width.bit_length()  # so that few tables are kept
    start = widest - width
    return _mask_table(widest, first)[start:, :width]


@lru_cache(maxsize=32)
def _mask_table(width: int, first: bool) -> Mask:
    return sliding_window_view(np.repeat([first, not first], width), width)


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
    names = {(key,): (masks[key],) for key, *_ in filter(None, columns) if key in masks}
    shape = _with_masks(table, [name for (name,) in names.values()])
    if shape is None:
        return None
    paths, assemble = shape
    others = [path for path in columns if path not in paddings]
    by_row = [path for path in others if columns[path].gather_key is None]
    whole = [path for path in others if columns[path].gather_key is not None]
    gather = Group([columns[path] for path in whole]).gatherer(order)

    def read(cut: slice) -> Tree:
        rows = order[cut]
        fields = dict(zip(whole, gather(cut), strict=True))
        for path in by_row:
            fields[path] = stack_field(list(columns[path].rows(rows)))
        for path, padding in paddings.items():
            fields[path], gaps = padding.padded(columns[path], rows)
            if path in names:
                fields[names[path]] = ~gaps
        return assemble([fields[path] for path in paths])

    return read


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
