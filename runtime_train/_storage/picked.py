"""`Picked`: some samples of a store as a store, for others to be built on."""

from collections.abc import Hashable, Iterable
from functools import cached_property
from typing import TypeVar

import numpy as np

from .._arrays.trees import Tree
from .._base.indices import Indices, Order, as_indices, compose, order_digest
from .._base.stored import Reduced, reduced, stored
from .._collate.protocol import Table
from .store import Store

T_co = TypeVar("T_co", covariant=True)


@stored("picked")
class Picked(Store[T_co]):
    """Sample `i` is sample `order[i]` of another store."""

    def __init__(
        self, store: Store[T_co], order: Order, digest: int | None = None
    ) -> None:
        self.store = store
        self.order = order
        self._digest = digest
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

    @cached_property
    def digest(self) -> int:
        """Of the order. An excerpt keeps that of the whole."""
        return order_digest(self.order) if self._digest is None else self._digest

    def evidence(self, order: Order, count: int) -> Iterable[Tree]:
        yield self.digest
        yield from self.store.evidence(self._inner(order), count)

    def excerpt(self, indices: Indices) -> Store[T_co]:
        order = as_indices(self._inner(indices))
        kept = Picked(self.store.excerpt(np.unique(order)), order, self.digest)
        return self.excerpted(kept, indices)

    def originals(self) -> Iterable[Hashable]:
        return self.store.originals()

    def origins(self, index: int) -> list[tuple[Hashable, int]]:
        return self.store.origins(int(self.order[index]))

    def __reduce__(self) -> Reduced:
        return reduced(
            "picked", store=self.store, order=self.order, digest=self._digest
        )
