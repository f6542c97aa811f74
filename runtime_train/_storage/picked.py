"""`Picked`: some samples of a store as a store, for others to be built on."""

from collections.abc import Iterable
from typing import TypeVar

import numpy as np

from .._arrays.nodes import Tree
from .._base.indices import Indices, Order, as_indices, compose, order_digest
from .._base.stored import Reduced, reduced, stored
from .._collate.protocol import Table
from .store import Store

T_co = TypeVar("T_co", covariant=True)


@stored("picked")
class Picked(Store[T_co]):
    """Sample `i` is sample `order[i]` of another store."""

    def __init__(self, store: Store[T_co], order: Order) -> None:
        self.store = store
        self.order = order
        self.size = len(order)
        self.kind = store.kind
        self.read_ahead = store.read_ahead
        self.runs_user_code = store.runs_user_code
        self.in_memory = store.in_memory

    def _inner(self, order: Order) -> Order:
        return compose(self.order, order)

    def read(self, order: Order) -> list[T_co]:
        return self.store.read(self._inner(order))

    def columns(self, order: Order) -> tuple[Table, Order] | None:
        return self.store.columns(self._inner(order))

    def evidence(self, order: Indices) -> Tree:
        inner = self.store.evidence(as_indices(self._inner(order)))
        return [order_digest(self.order), inner]

    def excerpt(self, indices: Indices) -> "Picked[T_co]":
        store = self.store.excerpt(np.unique(self._inner(indices)))
        return Picked(store, self.order)

    def originals(self) -> Iterable[Store[object]]:
        return self.store.originals()

    def origins(self, index: int) -> list[tuple[Store[object], int]]:
        return self.store.origins(int(self.order[index]))

    def __reduce__(self) -> Reduced:
        return reduced("picked", store=self.store, order=self.order)
