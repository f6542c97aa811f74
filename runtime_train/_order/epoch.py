"""`Epoch`: an order with its cuts. Every batch is one cut of one of these."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

from .._base.indices import (
    Indices,
    Order,
    as_indices,
    as_ints,
    evenly_spaced,
    order_digest,
)
from .cuts import Cuts, Uneven

_BLOCK = 2**14  # computing this many indices costs little more for each than a million
_PROBED = 1024


class Computed:
    """An order that is a function of the position, worked out a block at a time.

    The latest block is one tuple, replaced whole, so threads can only repeat work.
    """

    def __init__(self, size: int, at: Callable[[Indices], Indices]) -> None:
        self.size = size
        self.at = at
        self._block: tuple[int, Order] = (0, range(0))

    def __len__(self) -> int:
        return self.size

    def __iter__(self) -> Iterator[int]:
        for start in range(0, self.size, _BLOCK):
            yield from as_ints(self[start : start + _BLOCK])

    def __getitem__(self, cut: slice) -> Order:
        start, stop, _ = cut.indices(self.size)
        first, block = self._block
        if start < first or stop > first + len(block):
            first = start
            end = min(max(stop, start + _BLOCK), self.size)
            block = self.at(as_indices(range(first, end)))
            self._block = first, block
        return block[start - first : stop - first]


class Epoch(NamedTuple):
    """Indices into a dataset, dropped ones included, and where they are cut."""

    order: Order | Computed
    cuts: Cuts


def digest(epoch: Epoch) -> int:
    """31 bits that tell epochs apart. A computed order is probed, not read through."""
    order, cuts = epoch
    if isinstance(order, Computed):
        order = order.at(evenly_spaced(len(order), _PROBED))
    if isinstance(cuts, Uneven):
        return order_digest(order, order_digest(cuts.bounds))
    return order_digest(order)
