"""`Origins`: which rows of the original data some samples are made of."""

from bisect import bisect_right
from collections.abc import Hashable, Sequence
from typing import NamedTuple

import numpy as np

from .._base.indices import (
    Indices,
    Order,
    as_ints,
    bounds_of,
    compose,
    concatenated,
    groups_at,
    renumbered,
)
from .._base.stored import Reduced


class Origins(NamedTuple):
    """It holds no sample, so a copy of some samples can keep theirs."""

    originals: dict[Hashable, range]  # the rows of each, end to end as they were joined
    rows: Order
    bounds: Indices | None = None  # of each sample's rows, unless each has just one

    @staticmethod
    def of(size: int, given: "Origins | None") -> "Origins":
        """Those that a store is given, or else those of a new original."""
        if given is None:
            return Origins({object(): range(size)}, range(size))
        return Origins(*given)

    @staticmethod
    def joined(parts: Sequence["Origins"]) -> "Origins":
        """Those of one or more parts end to end."""
        originals = dict(parts[0].originals)
        orders = [parts[0].rows]
        for part in parts[1:]:
            sizes = [(key, len(span)) for key, span in part.originals.items()]
            orders.append(renumbered(part.rows, sizes, originals))
        if all(part.bounds is None for part in parts):
            return Origins(originals, concatenated(orders))
        counts = np.concatenate([part._counts() for part in parts])
        return Origins(originals, concatenated(orders), bounds_of(counts))

    def _counts(self) -> Indices:
        if self.bounds is None:
            return np.ones(len(self.rows), np.intp)
        return np.diff(self.bounds)

    def pick(self, order: Order) -> "Origins":
        """Those of these samples."""
        if self.bounds is None:
            return Origins(self.originals, compose(self.rows, order))
        places, counts = groups_at(self.bounds, order)
        return Origins(self.originals, compose(self.rows, places), bounds_of(counts))

    def grouped(self, bounds: Indices) -> "Origins":
        """Those of samples that are each made of all the samples between two bounds."""
        if self.bounds is not None:
            bounds = self.bounds[bounds]
        return Origins(self.originals, self.rows, bounds)

    def pairs(self) -> list[tuple[Hashable, int]]:
        """Each of `rows` as the key of its original, and its row there."""
        keys = list(self.originals)
        starts = [span.start for span in self.originals.values()]
        found = [(bisect_right(starts, row) - 1, row) for row in as_ints(self.rows)]
        return [(keys[at], row - starts[at]) for at, row in found]

    def __reduce__(self) -> Reduced:
        return tuple, (list(self),)
