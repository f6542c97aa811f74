"""Padding: sequences to one width with `pad`, and a short batch to full size with `pad_rows`."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from functools import partial
from typing import Any, TypeAlias, TypeVar

import attrs
import numpy as np

from .arguments import natural
from .collate import collated, split, stack_field
from .conversion import concatenate, holds
from .display import brief
from .equality import ByValue
from .frameworks import TORCH, framework_of, framework_of_type, operations
from .refusal import Refusal, deeper, field_name
from .result import Err, Ok, Result, tag_error
from .trees import builder, flatten, is_node_type

B = TypeVar("B")

Number: TypeAlias = complex | np.number[Any] | np.bool_
Fill: TypeAlias = Number | Mapping[Any, "Fill"]


def pad(
    fill: Fill, *, length: int | None = None, multiple_of: int = 1, masks: Mapping[Any, Any] | None = None
) -> Callable[[Sequence[Any]], Result[Any]]:
    """A collate like `stack` that right-pads the first axis of the fields named in `fill`.

    `fill` maps keys or positions to fill values, or is one number for samples that are sequences.
    Each field is as wide as its longest sample, rounded up to `multiple_of`, or `length` wide.
    `masks` maps a padded field to the name of a new one that is true on its real items.

    >>> collate = pad({"ids": 0}, masks={"ids": "real"})
    >>> batch = collate([{"ids": [7, 8]}, {"ids": [9]}]).unwrap()
    >>> batch["ids"].tolist(), batch["real"].tolist()
    ([[7, 8], [9, 0]], [[True, True], [True, False]])
    """
    fill, multiple_of = _own_fill(fill), natural("multiple_of", multiple_of, 1)
    if length is not None and (length := natural("length", length)) % multiple_of:
        raise ValueError(f"length {length} is not a multiple of {multiple_of}; give only one of them")
    if not isinstance(masks, Mapping | None):
        raise TypeError(f"masks must map a padded field to its mask's name, not be {brief(masks)}")
    for key in (masks := dict(masks or {})):
        if not isinstance(fill, dict) or isinstance(fill.get(key, {}), dict):
            raise ValueError(f"masks names the field {brief(key)}, which is not padded; add it to fill")
    if len(set(masks.values())) < len(masks):
        raise ValueError(f"masks {brief(masks)} gives two masks one name; name each its own")
    return Pad(fill, length, multiple_of, masks)


def _own_fill(fill: Any, depth: int = 0) -> Any:
    if isinstance(fill, Mapping):
        return {key: _own_fill(inner, deeper(depth)) for key, inner in fill.items()}
    if not isinstance(fill, int | float | complex | np.number | np.bool_):
        raise TypeError(f"a fill must be a number, or a mapping of fields to numbers, not {brief(fill)}")
    return fill.item() if isinstance(fill, np.generic) else fill


@attrs.frozen(eq=False)
class Pad(ByValue):
    """The collate that `pad` makes: a record, so that it pickles and compares."""

    fill: Any
    length: int | None
    multiple_of: int
    masks: dict[Hashable, Hashable]

    def __call__(self, samples: Sequence[Any]) -> Result[Any]:
        return collated("pad", partial(self._field, self.fill, self.masks), samples)

    def _field(self, fill: Any, masks: Mapping[Hashable, Hashable], values: Sequence[Any]) -> Any:
        if not isinstance(fill, dict):
            return self._padded(values, fill)[0]
        first, types = values[0], set(map(type, values))
        if not any(map(is_node_type, types)):
            raise Refusal([(0, f"{brief(first)}, with no fields")], "give one number as its fill")
        if masks and not isinstance(first, Mapping):
            problem = f"type {type(first).__name__}, which has no room for a mask"
            raise Refusal([(0, problem)], "make the samples dicts")
        columns = split(values, types)
        fills = {_key(key, first, columns): inner for key, inner in fill.items()}
        fields, added = {}, {}
        for key, column in columns.items():
            try:
                if key in masks:
                    fields[key], mask = self._padded(column, fills[key])
                    added[masks[key]] = _beside(mask, fields[key])
                else:
                    fields[key] = self._field(fills[key], {}, column) if key in fills else stack_field(column)
            except Refusal as refusal:
                raise refusal.inside(key) from None
        if taken := [name for name in added if name in fields]:
            repair = "give the mask another name, or pad that field by adding it to fill"
            raise Refusal([(0, f"a field {brief(taken[0])} already")], repair)
        fields |= added
        return builder(first, tuple(fields))(list(fields.values()))

    def _padded(self, sequences: Sequence[Any], fill: Any) -> tuple[Any, Any]:
        lengths = _lengths(sequences)
        longest = int(lengths.max())
        width = longest + -longest % self.multiple_of if self.length is None else self.length
        if longest > width:
            problem = f"length {longest}, more than length={width}"
            raise Refusal([(int(lengths.argmax()), problem)], "raise length, or cut the sample yourself")
        items = _items(sequences, lengths, fill)
        if not holds(items, fill):
            problem = f"dtype {items.dtype}, which cannot hold the fill {brief(fill)} exactly"
            raise Refusal([(0, problem)], "choose a fill of that dtype, or cast the field to a wider one")
        mask = np.arange(width) < lengths[:, None]
        return operations(items).spread(items, mask, fill), mask


def _key(key: Hashable, node: Any, fields: Mapping[Hashable, Any]) -> Hashable:
    """The field that a key of `fill` names. A named tuple's can be named by position too."""
    if key in fields:
        return key
    if isinstance(node, tuple) and isinstance(key, int) and -len(node) <= key < len(node):
        return list(fields)[key]
    problem = f"no field {brief(key)}, only {brief(list(fields))}"
    raise Refusal([(0, problem)], "name its fields in fill")


def _lengths(sequences: Sequence[Any]) -> Any:
    types = set(map(type, sequences))
    if any(map(is_node_type, types)):
        for at, value in enumerate(sequences):
            if is_node_type(type(value)) and not (type(value) is tuple and all(map(np.isscalar, value))):
                repair = "name the fields to pad, as in pad({'ids': 0}) or pad({0: 0})"
                raise Refusal([(at, f"fields, in a {type(value).__name__}")], repair)
    try:
        tensors = set(map(framework_of_type, types)) == {TORCH}  # whose `len` is four times slower
        lengths = [x.shape[0] for x in sequences] if tensors else map(len, sequences)
        return np.fromiter(lengths, np.intp, len(sequences))
    except (TypeError, IndexError):
        at = next(at for at, value in enumerate(sequences) if not _has_length(value))
        problem = f"{brief(sequences[at])}, which is not a sequence"
        raise Refusal([(at, problem)], "pad only lists and arrays") from None


def _has_length(value: Any) -> bool:
    try:
        return len(value) >= 0
    except TypeError:
        return False


def _items(sequences: Sequence[Any], lengths: Any, fill: Any) -> Any:
    """The sequences end to end. An empty one has no say in the dtype unless all are empty."""
    kept: Sequence[int] = range(len(sequences))
    if not lengths.all():
        kept = lengths.nonzero()[0].tolist() or [at for at in kept if framework_of(sequences[at])][:1]
        if not kept:
            return np.full(0, fill)
        sequences = [sequences[at] for at in kept]
    try:
        items = concatenate(sequences)
    except Refusal as refusal:
        raise refusal.renumbered(kept.__getitem__) from None
    if items is None:
        problem = f"a {type(sequences[0]).__name__} that is no list or array of numbers"
        raise Refusal([(kept[0], problem)], "turn it into one, or leave it out of fill")
    return items


def _beside(host: Any, like: Any) -> Any:
    return operations(like).beside(host, like)


def pad_rows(batch: B, size: int) -> Result[tuple[B, Any]]:
    """The batch with its last row repeated up to `size`, and a mask that is true on the real rows.

    >>> x, mask = pad_rows(np.array([5, 6]), 4).unwrap()
    >>> x.tolist(), mask.tolist()
    ([5, 6, 6, 6], [True, True, False, False])
    """
    size = natural("size", size)
    try:
        leaves, assemble = flatten(batch)
        count = _row_count(leaves, size)
    except Refusal as refusal:
        return Err(tag_error("pad_rows", str(refusal)))
    rows = np.minimum(np.arange(size), count - 1)
    padded = [
        framework.take(leaf, rows) if (framework := framework_of(leaf)) else [leaf[row] for row in rows]
        for leaf in leaves.values()
    ]
    return Ok((assemble(padded), row_mask(count, size, padded)))


def row_mask(count: Any, size: int, fields: Sequence[Any]) -> Any:
    """True on the first `count` of `size` rows, in the framework of the first array among `fields`."""
    return _beside(np.arange(size) < count, next(filter(framework_of, fields), None))


def _row_count(leaves: Mapping[Any, Any], size: int) -> int:
    """The number of rows that every field has, from 1 to `size`."""
    counts: dict[int, str] = {}
    for path, leaf in leaves.items():
        listed = isinstance(leaf, list) and not any(map(framework_of, leaf))
        if not listed and not (framework_of(leaf) and leaf.ndim):
            problem = f"{brief(leaf)}, which is not a column of rows"
            raise Refusal(
                [(None, problem)], "use stack or pad, or hold fields in a tuple, not a list"
            ).inside(*path)
        counts.setdefault(len(leaf), f"{len(leaf)} rows{' in ' * bool(path)}{field_name(path)}")
    if len(counts) != 1 or not 0 < (count := min(counts)) <= size:
        problem = " and ".join(counts.values()) or "no rows"
        raise Refusal([(None, problem)], f"every field needs the same number, from 1 to size={size}")
    return count
