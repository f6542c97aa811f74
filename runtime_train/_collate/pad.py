"""`pad`: a collate that brings sequences to one width."""

import math
from collections.abc import Callable, Hashable, Mapping, Sequence
from functools import cache, lru_cache
from typing import Any, TypeAlias, get_args

import attrs
import numpy as np

from .._arrays.conversion import end_to_end, holds, lengths_of
from .._arrays.equality import ByValue
from .._arrays.frameworks import (
    NUMPY,
    WIDTHS_KEPT,
    Array,
    Host,
    Stretches,
    moved_like,
    operations,
    stretches_of,
)
from .._arrays.trees import Tree, children, flatten, is_node_type, rebuilt
from .._base.arguments import natural
from .._base.display import brief
from .._base.indices import Indices, Mask, Order
from .._base.refusal import Path, Refusal, deeper
from .._base.stored import stored
from .protocol import Column, Group, Reader, Side, Table
from .stack import Fields, Stacking, split_fields, stack_field

Fill: TypeAlias = complex | np.number[Any] | np.bool_ | Mapping[Any, "Fill"]
OwnFill: TypeAlias = complex | dict[Hashable, "OwnFill"]
Masks: TypeAlias = Mapping[Hashable, Hashable]

_BOOL = np.dtype(bool)
_LONG_BYTES = 3072  # from so wide a row, a write for each costs less than a mask


def pad(
    fill: Fill,
    *,
    length: int | None = None,
    multiple_of: int = 1,
    masks: Mapping[Any, Hashable] | None = None,
    side: Side = "right",
) -> "Pad":
    """A collate like `stack` that pads the first axis of the fields named in `fill`.

    `fill` maps keys or positions to fill values, or is one number for samples that
    are sequences. Each field is as wide as its longest sample, rounded up to
    `multiple_of`, or `length` wide. `masks` maps a padded field to the name of a new
    one that is true on its real items. The fill goes on this `side` of them.

    >>> collate = pad({"ids": 0}, masks={"ids": "real"})
    >>> batch = collate([{"ids": [7, 8]}, {"ids": [9]}]).unwrap()
    >>> batch["ids"].tolist(), batch["real"].tolist()
    ([[7, 8], [9, 0]], [[True, True], [True, False]])
    """
    if isinstance(fill, list):  # as the samples are, if `pad` itself is the collate
        raise TypeError(
            f"pad takes a fill and makes a collate, but was given {brief(fill)}; "
            "pass pad(0) or pad({'ids': 0}) as the collate, not pad"
        )
    fills = own_fill(fill)
    multiple_of = natural("multiple_of", multiple_of, 1)
    if length is not None:
        length = natural("length", length)
        if length % multiple_of:
            raise ValueError(
                f"length {length} is not a multiple of {multiple_of}; "
                "give only one of them"
            )
    if side not in get_args(Side):
        raise ValueError(f"side must be 'left' or 'right', not {brief(side)}")
    return Pad(fills, length, multiple_of, _own_masks(masks, fills), side)


def own_fill(fill: Fill, depth: int = 0) -> OwnFill:
    """A private copy of a `fill` argument, in dicts and Python's numbers."""
    if isinstance(fill, Mapping):
        return {key: own_fill(inner, deeper(depth)) for key, inner in fill.items()}
    if isinstance(fill, np.number | np.bool_):
        number: complex = fill.item()
        return number
    if not isinstance(fill, int | float | complex):
        raise TypeError(
            "a fill must be a number, or a mapping of fields to numbers, "
            f"not {brief(fill)}"
        )
    return fill


def _own_masks(masks: Masks | None, fill: OwnFill) -> Masks:
    if masks is None:
        return {}
    if not isinstance(masks, Mapping):
        raise TypeError(
            f"masks must map a padded field to its mask's name, not be {brief(masks)}"
        )
    for key in masks:
        if not isinstance(fill, dict) or isinstance(fill.get(key, {}), dict):
            raise ValueError(
                f"masks names the field {brief(key)}, which is not padded; "
                "add it to fill"
            )
    if len(set(masks.values())) < len(masks):
        raise ValueError(
            f"masks {brief(masks)} gives two masks one name; name each its own"
        )
    return dict(masks)


@stored("pad")
@attrs.frozen(eq=False)
class Pad(ByValue, Stacking):
    """The collate that `pad` makes: a record, so that it pickles and compares."""

    fill: OwnFill
    length: int | None
    multiple_of: int
    masks: Masks
    side: Side = "right"

    tag = "pad"

    def _batch(self, samples: Sequence[Tree]) -> Tree:
        return self._field(self.fill, self.masks, samples)

    def gatherer(self, table: Table, order: Order) -> Reader | None:
        """One gather for each column. Whatever is refused is left to the samples."""
        try:
            fills = _by_path(self.fill, table.tree)
        except Refusal:
            return None
        if not all(_can_pad(table.columns.get(path), fills[path]) for path in fills):
            return None
        tree, leaves, assemble = table.tree, table.columns, table.assemble
        if self.masks:
            if not isinstance(tree, Mapping) or set(tree) & {*self.masks.values()}:
                return None
            added = dict.fromkeys(self.masks[key] for key in tree if key in self.masks)
            leaves, assemble = flatten(rebuilt(tree, {**tree, **added}))
        places = {path: at for at, path in enumerate(leaves)}
        others = {places[p]: c for p, c in table.columns.items() if p not in fills}
        whole = {at: c for at, c in others.items() if c.gather_key is not None}
        by_row = [(at, c) for at, c in others.items() if at not in whole]
        gather = Group(list(whole.values())).gatherer(order)
        padders = [
            (places[path], self._padder(table.columns[path], order, fill))
            for path, fill in fills.items()
        ]
        mask_places = {places[key,]: places[name,] for key, name in self.masks.items()}
        masks = _masks(self.side, _BOOL)

        def read(cut: slice) -> Tree:
            fields: list[Tree] = [None] * len(places)
            if whole:
                for at, field in zip(whole, gather(cut), strict=True):
                    fields[at] = field
            try:
                for at, column in by_row:
                    fields[at] = stack_field(column.rows(order[cut]))
                for at, padder in padders:
                    fields[at], lengths = padder(cut)
                    if at in mask_places:
                        fields[mask_places[at]] = masks(fields[at].shape[1])(lengths)
            except Refusal:
                return self(table.rows(order[cut]))
            return assemble(fields)

        return read

    def _padder(
        self, column: Column, order: Order, fill: complex
    ) -> Callable[[slice], tuple[Host, Indices]]:
        """From a cut of `order` to those rows at one width, and their lengths."""
        side, width_of = self.side, self._width
        every_length = column.lengths(order)
        widened = column.widened(order, side)
        like = column.no_items()
        filler = np.array(fill, like.dtype)
        # Clearing bits takes half the time of a masked write, and tokens allow it.
        clears = fill == 0 and like.ndim == 1 and like.dtype.kind in "iu"
        over_items = (..., *[None] * (like.ndim - 1))
        masks = _masks(side, _BOOL)
        long = _LONG_BYTES // max(like.itemsize * math.prod(like.shape[1:]), 1)

        def padded(cut: slice) -> tuple[Host, Indices]:
            lengths = every_length[cut]
            width = width_of(lengths)
            batch = widened(cut, width)
            if batch is None:
                items = column.items(order[cut], None, lengths)
                return NUMPY.scatter(items, masks(width)(lengths), fill), lengths
            if clears and width * batch.itemsize < _LONG_BYTES:
                batch &= _masks(side, batch.dtype)(width)(lengths)
                return batch.astype(like.dtype, copy=False), lengths
            batch = batch.astype(like.dtype, copy=False)
            if width >= long and side == "right":
                for row, length in enumerate(lengths.tolist()):
                    batch[row, length:] = filler
            else:
                np.copyto(batch, filler, where=~masks(width)(lengths)[over_items])
            return batch, lengths

        return padded

    def _field(self, fill: OwnFill, masks: Masks, values: Sequence[Tree]) -> Tree:
        if not isinstance(fill, dict):
            return self._padded(values, fill)[0]
        first = values[0]
        columns = _split(values)
        if masks and not isinstance(first, Mapping):
            problem = f"type {type(first).__name__}, which has no room for a mask"
            raise Refusal([(0, problem)], "make the samples dicts")
        fills = {_key(key, first, columns): inner for key, inner in fill.items()}
        fields, added = {}, {}
        for key, column in columns.items():
            inner = fills.get(key)
            try:
                if inner is None:
                    fields[key] = stack_field(column)
                elif key in masks and not isinstance(inner, dict):
                    fields[key], mask = self._padded(column, inner)
                    added[masks[key]] = moved_like(mask, fields[key])
                else:
                    fields[key] = self._field(inner, {}, column)
            except Refusal as refusal:
                raise refusal.inside(key) from None
        for name in added.keys() & fields.keys():
            repair = "give the mask another name, or pad that field by naming it"
            raise Refusal([(0, f"a field {brief(name)} already")], repair)
        return rebuilt(first, fields | added)

    def _padded(self, sequences: Sequence[Tree], fill: complex) -> tuple[Array, Mask]:
        lengths = lengths_of(sequences)
        width = self._width(lengths)
        items = items_of(sequences, lengths, fill)
        mask = _masks(self.side, _BOOL)(width)(lengths)
        return operations(items).scatter(items, mask, fill), mask

    def _width(self, lengths: Indices) -> int:
        """How wide a field is whose samples have these lengths."""
        at = int(lengths.argmax())
        longest: int = lengths.item(at)
        if self.length is None:
            return longest + -longest % self.multiple_of
        if longest > self.length:
            problem = f"length {longest}, more than length={self.length}"
            raise Refusal([(at, problem)], "raise length, or cut the sample yourself")
        return self.length


def _can_pad(column: Column | None, fill: complex) -> bool:
    return column is not None and column.has_lengths and holds(column.no_items(), fill)


@cache
def _masks(side: Side, dtype: np.dtype[np.generic]) -> Callable[[int], Stretches]:
    """For a width, from lengths to rows with every bit set on items, none on fill."""

    @cache
    def edge(half: int) -> Host:
        zeros = np.zeros(half, dtype)
        halves = [zeros, np.invert(zeros)]
        return np.concatenate(halves if side == "left" else halves[::-1])

    @lru_cache(WIDTHS_KEPT)
    def of_width(width: int) -> Stretches:
        half = 1 << width.bit_length()  # so that widths share their memory
        around_edge = edge(half)[half - width : half + width]
        return stretches_of(around_edge, (width,), 1 if side == "left" else -1)

    return of_width


def _by_path(fill: OwnFill, tree: Tree, path: Path = ()) -> dict[Path, complex]:
    """The fill of each field of `tree` that has one."""
    if not isinstance(fill, dict):
        return {path: fill}
    fields = _split([tree])
    named = {_key(key, tree, fields): inner for key, inner in fill.items()}
    fills: dict[Path, complex] = {}
    for key, inner in named.items():
        fills |= _by_path(inner, children(tree)[key], (*path, key))
    return fills


def _split(values: Sequence[Tree]) -> Fields:
    types = set(map(type, values))
    if not any(map(is_node_type, types)):
        problem = f"{brief(values[0])}, with no fields"
        raise Refusal([(0, problem)], "give one number as its fill")
    return split_fields(values, types)


def _key(key: Hashable, node: Tree, fields: Fields) -> Hashable:
    """The field that a key of `fill` names. A named tuple's go by position too."""
    if key in fields:
        return key
    by_position = isinstance(node, tuple) and isinstance(key, int)
    if by_position and key in range(-len(node), len(node)):
        return list(fields)[key]  # type: ignore[call-overload, no-any-return]
    problem = f"no field {brief(key)}, only {brief(list(fields))}"
    raise Refusal([(0, problem)], "name its fields in fill")


def items_of(sequences: Sequence[Tree], lengths: Indices, fill: complex) -> Array:
    """The sequences end to end, in a dtype that holds `fill`."""
    items = end_to_end(sequences, lengths)
    if items is None and not lengths.any():
        return np.full(0, fill)
    if items is None:
        at = int(lengths.nonzero()[0][0])
        name = type(sequences[at]).__name__
        problem = f"a {name} that is no list or array of numbers"
        raise Refusal([(at, problem)], "turn it into one, or leave it out of fill")
    require_holds_fill(items, fill)
    return items


def require_holds_fill(items: Array, fill: complex) -> None:
    """Refuse a fill that the dtype of `items` would change."""
    if not holds(items, fill):
        problem = f"dtype {items.dtype}, which cannot hold the fill {brief(fill)}"
        repair = "choose a fill of that dtype, or cast the field to a wider one"
        raise Refusal([(0, problem)], repair)
