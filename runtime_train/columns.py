"""Samples kept as columns, so that a batch is one gather for each field."""

from collections.abc import Sequence
from operator import itemgetter
from typing import Any

import numpy as np
from toolz import concat, groupby

from .frameworks import NUMPY, Reader, operations
from .intake import as_column
from .memmaps import by_path, map_behind
from .orders import Order
from .refusal import Path, Refusal, field_name
from .stores import Chain, Store
from .trees import copied, flatten, holds_containers, structure

_READ_AHEAD_BYTES = 2**20


class Columns(Store):
    """A structure of arrays of one length. A sample is the same structure with a row of each."""

    kind = "arrays"

    def __init__(self, tree: Any) -> None:
        leaves, self.assemble = flatten(tree)
        self.paths, self.arrays = list(leaves), list(leaves.values())
        self.frameworks = [operations(array) for array in self.arrays]
        self.size = len(self.arrays[0])
        pairs = list(zip(self.frameworks, self.arrays, strict=True))
        places = [framework.place(array) for framework, array in pairs]
        self.groups = list(groupby(places.__getitem__, range(len(places))).values())
        # Columns of one layout can be joined, or compared, array by array.
        self.layout = structure(tree), {p: (operations(a).label(a), a.shape[1:]) for p, a in leaves.items()}
        # `stack` gives a list for a field of text or other objects.
        self.listed = [a.ndim == 1 and f is NUMPY and a.dtype.kind in "OUST" for f, a in pairs]
        # Objects that hold arrays or containers must be copied and stacked one by one.
        self.nested = [f is NUMPY and holds_containers(a) for f, a in pairs]
        row_bytes = sum(array.nbytes for array in self.arrays) // max(self.size, 1)
        self.read_ahead = min(_READ_AHEAD_BYTES // max(row_bytes, 1) + 2, 4096)

    @staticmethod
    def of(tree: Any, copy: bool) -> "Columns":
        """Check, convert and copy a user's arrays. Raises `Refusal`."""
        leaves, assemble = flatten(tree)
        arrays = []
        lengths: dict[int, str] = {}
        for path, leaf in leaves.items():
            try:
                arrays.append(as_column(leaf, copy))
            except Refusal as refusal:
                if type(tree) is list:
                    refusal.add_note("a list holds rows; for several fields, pass (X, y), not [X, y]")
                raise refusal.inside(*path) from None
            lengths.setdefault(len(arrays[-1]), f"{len(arrays[-1])} rows in field {field_name(path)}")
        if len(lengths) != 1:
            problem = " but ".join(lengths.values()) or "no arrays"
            raise Refusal([(None, problem)], "give arrays with one row for each sample")
        return Columns(assemble(arrays))

    def __reduce__(self) -> tuple[Any, ...]:
        return Columns, (self.assemble([by_path(array) for array in self.arrays]),)

    def reader(self, order: Order) -> Reader:
        """A function from a slice of `order` to those rows of each column."""
        readers = [
            self.frameworks[group[0]].reader([self.arrays[at] for at in group], order)
            for group in self.groups
        ]
        if len(readers) == 1:
            return readers[0]
        regroup = itemgetter(*np.argsort(list(concat(self.groups))).tolist())
        return lambda cut: regroup([rows for read in readers for rows in read(cut)])

    def gather(self, order: Order) -> dict[Path, Any]:
        """The rows of each column at these indices, by its path, for reading only."""
        whole = isinstance(order, range) and order == range(self.size)
        return dict(zip(self.paths, self.arrays if whole else self.reader(order)(slice(None)), strict=True))

    def batch(self, fields: Sequence[Any]) -> Any:
        """Gathered columns as `stack` would give them."""
        return self.assemble(
            [list(f) if listed else f for f, listed in zip(fields, self.listed, strict=True)]
        )

    def read(self, order: Order) -> list[Any]:
        fields = [
            [copied(row) for row in framework.rows(array, order)] if nested else framework.rows(array, order)
            for framework, array, nested in zip(self.frameworks, self.arrays, self.nested, strict=True)
        ]
        return list(map(self.assemble, zip(*fields, strict=True)))

    def stacker(self, order: Order) -> Reader | None:
        if any(self.nested):
            return None
        read, finish = self.reader(order), self.batch if any(self.listed) else self.assemble
        return lambda cut: finish(read(cut))

    def merged(self, order: Order, other: Store, other_order: Order) -> Store | None:
        if not isinstance(other, Columns) or self.layout != other.layout:
            return None
        if any(map_behind(array) is not None for array in (*self.arrays, *other.arrays)):
            return None  # it may be larger than memory
        ours, theirs = self.gather(order), other.gather(other_order)
        return Columns(
            self.assemble([operations(a).concatenate([a, theirs[path]]) for path, a in ours.items()])
        )


class ColumnChain(Chain):
    """A chain of NumPy columns of one layout, such as a memory map in several files."""

    @staticmethod
    def fits(parts: Sequence[Store]) -> bool:
        """Whether these stores can be gathered into the same arrays."""
        first = parts[0]
        return isinstance(first, Columns) and all(
            isinstance(part, Columns)
            and part.layout == first.layout
            and set(part.frameworks) == {NUMPY}
            and not any(part.nested)
            for part in parts
        )

    def stacker(self, order: Order) -> Reader:
        parts: Any = self.parts
        first, samples = parts[0], [part.gather(range(0)) for part in parts]
        # The parts' strings may differ in width.
        dtypes = [np.result_type(*(sample[path] for sample in samples)) for path in first.paths]

        def read(cut: slice) -> Any:
            picked = order[cut]
            batch = [
                np.empty((len(picked), *a.shape[1:]), d) for a, d in zip(first.arrays, dtypes, strict=True)
            ]
            for part, positions, indices in self.groups(picked):
                rows = part.gather(indices)
                for path, field in zip(first.paths, batch, strict=True):
                    field[positions] = rows[path]
            return first.batch(batch)

        return read
