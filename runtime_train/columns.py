"""Samples kept as columns, so that a batch is one gather for each field."""

from collections.abc import Sequence
from operator import itemgetter
from typing import Any

import numpy as np
from toolz import concat, groupby

from .frameworks import NUMPY, NumPy, Reader, framework_of
from .intake import as_column
from .memmaps import by_path, map_behind
from .orders import Order
from .refusal import Refusal, field_name
from .stores import Chain, Store
from .trees import ATOMS, copied, flatten, structure

_READ_AHEAD_BYTES = 2**20


class Columns(Store):
    """A structure of arrays of one length. A sample is the same structure with a row of each."""

    kind = "arrays"

    def __init__(self, tree: Any) -> None:
        leaves, self.assemble = flatten(tree)
        self.arrays = list(leaves.values())
        self.frameworks: list[NumPy] = [framework_of(array) or NUMPY for array in self.arrays]
        self.size = len(self.arrays[0])
        pairs = list(zip(self.frameworks, self.arrays, strict=True))
        self.groups = list(
            groupby(lambda at: self.frameworks[at].place(self.arrays[at]), range(len(pairs))).values()
        )
        # Columns of one layout can be joined, or compared, array by array.
        self.layout = structure(tree), [(f.label(a), a.dtype, a.shape[1:]) for f, a in pairs]
        # `stack` gives a list for a field of text.
        self.texts = [a.ndim == 1 and f is NUMPY and a.dtype.kind in "OUST" for f, a in pairs]
        # Other objects may hold arrays, to be copied and stacked one by one.
        self.objects = [
            f is NUMPY and a.dtype == object and not ATOMS.issuperset(map(type, a.flat)) for f, a in pairs
        ]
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

    def gather(self, order: Order) -> Sequence[Any]:
        """The rows of each column at these indices, for reading only."""
        whole = isinstance(order, range) and order == range(self.size)
        return self.arrays if whole else self.reader(order)(slice(None))

    def batch(self, fields: Sequence[Any]) -> Any:
        """Gathered columns as `stack` would give them."""
        return self.assemble([list(f) if text else f for f, text in zip(fields, self.texts, strict=True)])

    def read(self, order: Order) -> list[Any]:
        fields = [
            [copied(row) for row in framework.rows(array, order)] if objects else framework.rows(array, order)
            for framework, array, objects in zip(self.frameworks, self.arrays, self.objects, strict=True)
        ]
        return list(map(self.assemble, zip(*fields, strict=True)))

    def stacker(self, order: Order) -> Reader | None:
        if any(self.objects):
            return None
        read, finish = self.reader(order), self.batch if any(self.texts) else self.assemble
        return lambda cut: finish(read(cut))

    def merged(self, order: Order, other: Store, other_order: Order) -> Store | None:
        if not isinstance(other, Columns) or self.layout != other.layout:
            return None
        if any(map_behind(array) is not None for array in (*self.arrays, *other.arrays)):
            return None  # it may be larger than memory
        pairs = zip(self.frameworks, self.gather(order), other.gather(other_order), strict=True)
        return Columns(self.assemble([framework.concatenate(pair) for framework, *pair in pairs]))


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
            and not any(part.objects)
            for part in parts
        )

    def stacker(self, order: Order) -> Reader:
        first: Any = self.parts[0]

        def read(cut: slice) -> Any:
            picked = order[cut]
            batch = [np.empty((len(picked), *a.shape[1:]), a.dtype) for a in first.arrays]
            for part, positions, indices in self.groups(picked):
                for field, rows in zip(batch, part.gather(indices), strict=True):
                    field[positions] = rows
            return first.batch(batch)

        return read
