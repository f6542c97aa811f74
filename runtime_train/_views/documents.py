"""`Documents`: the fields that `pack` packs, read from any dataset."""

from collections.abc import Hashable, Mapping

import numpy as np

from .._arrays.numpy_arrays import Array
from .._arrays.sequences import lengths_of
from .._arrays.trees import Tree, children, is_node_type
from .._base.display import brief
from .._base.indices import Indices, Order
from .._base.refusal import Path, Refusal, field_name
from .._collate.pad import items_of
from .._collate.protocol import Column
from .._storage.view import View

_READ_AT_ONCE = 1024


class Documents:
    """From whole columns where the dataset has them, and else sample by sample."""

    def __init__(self, view: View[Tree], fills: Mapping[Path, complex]) -> None:
        self.view = view
        self.fills = fills

    def lengths(self) -> Indices:
        """Of every document. Its fields must agree."""
        everything = range(self.view.size)
        if self._columns(everything[:0]):
            return self._lengths(everything)
        starts = everything[::_READ_AT_ONCE]
        blocks = [everything[start : start + _READ_AT_ONCE] for start in starts]
        return np.concatenate([np.empty(0, np.intp), *map(self._lengths, blocks)])

    def items(self, picks: Indices, lengths: Indices) -> list[Array]:
        """For each field, these documents end to end. They still have these lengths."""
        columns = self._columns(picks)
        if columns:
            return [column.items(order) for column, order in columns.values()]
        fields = []
        for path, values in self._values(picks).items():
            try:
                changed = np.flatnonzero(lengths_of(values) != lengths)
                for at in changed.tolist():
                    problem = f"length {len(values[at])}, but had {lengths[at]}"
                    raise Refusal(
                        [(at, problem)], "pack only samples that never change"
                    )
                fields.append(items_of(values, lengths, self.fills[path]))
            except Refusal as refusal:
                raise refusal.renumbered(picks.item).inside(*path) from None
        return fields

    def _lengths(self, picks: range) -> Indices:
        found: dict[Path, Tree] = {}
        columns = self._columns(picks)
        for path, (column, order) in columns.items():
            found[path] = column.lengths(order)
        for path, values in ({} if columns else self._values(picks)).items():
            try:
                found[path] = lengths_of(values)
                if isinstance(values[0], str):
                    raise Refusal([(0, "text")], "tokenize it first")
            except Refusal as refusal:
                raise refusal.renumbered(picks.__getitem__).inside(*path) from None
        (first, lengths), *others = found.items()
        for path, other in others:
            for at in np.flatnonzero(lengths != other).tolist():
                facts = [
                    (picks[at], f"length {lengths[at]} in {field_name(first)}"),
                    (picks[at], f"length {other[at]} in {field_name(path)}"),
                ]
                raise Refusal(facts, "pack only fields that are equally long")
        return np.asarray(lengths)

    def _columns(self, picks: Order) -> dict[Path, tuple[Column, Order]]:
        """Each field's column and rows, or nothing if one must be read by sample."""
        picked = self.view.pick(picks)
        found = picked.store.columns(picked.order)
        if found is None:
            return {}
        table, order = found
        for path in self.fills:
            if (
                path not in table.columns
                or table.columns[path].lengths(range(0)) is None
            ):
                return {}
        return {path: (table.columns[path], order) for path in self.fills}

    def _values(self, picks: Order) -> dict[Path, list[Tree]]:
        samples = list(zip(picks, self.view.pick(picks).read(), strict=True))
        return {
            path: [_field(sample, path, int(at)) for at, sample in samples]
            for path in self.fills
        }


def _field(sample: Tree, path: Path, at: int) -> Tree:
    for key in path:
        fields: Mapping[Hashable, Tree] = {}
        if is_node_type(type(sample)):
            fields = children(sample)
        if key not in fields:
            problem = f"no field {brief(key)}, only {brief(list(fields))}"
            raise Refusal(
                [(at, problem)], "name its fields in fill, or give one number"
            )
        sample = fields[key]
    return sample
