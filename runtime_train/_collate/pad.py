"""`pad`: a collate that brings sequences to one width."""

from collections.abc import Hashable, Mapping, Sequence, Sized
from functools import partial
from typing import Any, TypeAlias

import attrs
import numpy as np

from .._arrays.conversion import concatenate, holds
from .._arrays.equality import ByValue
from .._arrays.frameworks import (
    TORCH,
    framework_of,
    framework_of_type,
    moved_like,
    operations,
)
from .._arrays.nodes import Tree, assembler, is_node_type
from .._arrays.numpy_arrays import Array
from .._base.arguments import natural
from .._base.display import brief
from .._base.indices import Indices, Mask
from .._base.refusal import Refusal, deeper
from .._base.stored import stored
from ..result import Result
from .stack import Fields, collated, split_fields, stack_field

Fill: TypeAlias = complex | np.number[Any] | np.bool_ | Mapping[Any, "Fill"]
OwnFill: TypeAlias = complex | dict[Hashable, "OwnFill"]
Masks: TypeAlias = Mapping[Hashable, Hashable]


def pad(
    fill: Fill,
    *,
    length: int | None = None,
    multiple_of: int = 1,
    masks: Mapping[Any, Hashable] | None = None,
) -> "Pad":
    """A collate like `stack` that pads the first axis of the fields named in `fill`.

    `fill` maps keys or positions to fill values, or is one number for samples that
    are sequences. Each field is as wide as its longest sample, rounded up to
    `multiple_of`, or `length` wide. `masks` maps a padded field to the name of a new
    one that is true on its real items.

    >>> collate = pad({"ids": 0}, masks={"ids": "real"})
    >>> batch = collate([{"ids": [7, 8]}, {"ids": [9]}]).unwrap()
    >>> batch["ids"].tolist(), batch["real"].tolist()
    ([[7, 8], [9, 0]], [[True, True], [True, False]])
    """
    fills = own_fill(fill)
    multiple_of = natural("multiple_of", multiple_of, 1)
    if length is not None:
        length = natural("length", length)
        if length % multiple_of:
            raise ValueError(
                f"length {length} is not a multiple of {multiple_of}; "
                "give only one of them"
            )
    return Pad(fills, length, multiple_of, _own_masks(masks, fills))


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
class Pad(ByValue):
    """The collate that `pad` makes: a record, so that it pickles and compares."""

    fill: OwnFill
    length: int | None
    multiple_of: int
    masks: Masks

    def __call__(self, samples: Sequence[object]) -> Result[Tree]:
        return collated("pad", partial(self._field, self.fill, self.masks), samples)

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
        fields |= added
        return assembler(first, tuple(fields))(list(fields.values()))

    def _padded(self, sequences: Sequence[Tree], fill: complex) -> tuple[Array, Mask]:
        lengths = lengths_of(sequences)
        longest = int(lengths.max())
        width = self.width(longest)
        if longest > width:
            problem = f"length {longest}, more than length={width}"
            repair = "raise length, or cut the sample yourself"
            raise Refusal([(int(lengths.argmax()), problem)], repair)
        items = items_of(sequences, lengths, fill)
        mask = np.arange(width) < lengths[:, None]
        return operations(items).scatter(items, mask, fill), mask

    def width(self, longest: int) -> int:
        """How wide a field is whose longest sample has this length."""
        if self.length is not None:
            return self.length
        return longest + -longest % self.multiple_of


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


def lengths_of(sequences: Sequence[Tree]) -> Indices:
    """The length of each. Anything but a sequence is refused."""
    types = set(map(type, sequences))
    if any(map(is_node_type, types)):
        _refuse_fields(sequences)
    try:
        if set(map(framework_of_type, types)) == {TORCH}:  # whose `len` is slow
            return np.array([tensor.shape[0] for tensor in sequences], np.intp)
        return np.fromiter(map(len, sequences), np.intp, len(sequences))
    except (TypeError, IndexError):
        at = next(at for at, value in enumerate(sequences) if not _has_length(value))
        problem = f"{brief(sequences[at])}, which is not a sequence"
        raise Refusal([(at, problem)], "pad only lists and arrays") from None


def _refuse_fields(sequences: Sequence[Tree]) -> None:
    for at, value in enumerate(sequences):
        is_row = type(value) is tuple and all(map(np.isscalar, value))
        if is_node_type(type(value)) and not is_row:
            repair = "name the fields to pad, as in pad({'ids': 0}) or pad({0: 0})"
            raise Refusal([(at, f"fields, in a {type(value).__name__}")], repair)


def _has_length(value: Sized) -> bool:
    try:
        return len(value) >= 0
    except TypeError:
        return False


def items_of(sequences: Sequence[Tree], lengths: Indices, fill: complex) -> Array:
    """The sequences end to end, in a dtype that holds `fill`."""
    kept = _deciding_dtype(sequences, lengths)
    if not kept:
        return np.full(0, fill)
    if len(kept) < len(sequences):
        sequences = [sequences[at] for at in kept]
    try:
        items = concatenate(sequences)
    except Refusal as refusal:
        raise refusal.renumbered(kept.__getitem__) from None
    if items is None:
        problem = f"a {type(sequences[0]).__name__} that is no list or array of numbers"
        repair = "turn it into one, or leave it out of fill"
        raise Refusal([(kept[0], problem)], repair)
    if not holds(items, fill):
        problem = f"dtype {items.dtype}, which cannot hold the fill {brief(fill)}"
        repair = "choose a fill of that dtype, or cast the field to a wider one"
        raise Refusal([(0, problem)], repair)
    return items


def _deciding_dtype(sequences: Sequence[Tree], lengths: Indices) -> Sequence[int]:
    """An empty sequence has no say, unless all are empty: then the first array has."""
    if lengths.all():
        return range(len(sequences))
    if lengths.any():
        return lengths.nonzero()[0].tolist()
    return [at for at, value in enumerate(sequences) if framework_of(value)][:1]
