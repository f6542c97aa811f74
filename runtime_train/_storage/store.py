"""Where samples are kept. A store never changes; a `View` picks from one by index."""

from abc import ABC, abstractmethod
from collections.abc import Hashable, Iterable
from functools import cached_property
from operator import itemgetter
from typing import Generic, TypeVar

from toolz import unique

from .._arrays.trees import Tree, copied
from .._base.indices import Indices, Order, as_indices, as_slice
from .._base.stored import Reduced, reduced, stored
from .._collate.protocol import Table
from .evidence import spread

T_co = TypeVar("T_co", covariant=True)


class Store(ABC, Generic[T_co]):
    """Samples that can be read by index."""

    kind: str  # for reprs
    size: int
    read_ahead: int  # how many samples iteration may read at once
    runs_user_code = False  # whether reading does
    in_memory = True  # whether a pickle holds any of its samples

    @abstractmethod
    def read(self, order: Order) -> list[T_co]:
        """A new list of the samples at these indices."""

    def copies(self, order: Order) -> list[T_co]:
        """The same, for code that may edit them."""
        return list(map(copied, self.read(order)))

    def columns(self, order: Order) -> tuple[Table, Order] | None:
        """Whole columns that hold these samples, and at which rows, if there are."""
        return None

    @abstractmethod
    def evidence(self, order: Order, count: int) -> Iterable[Tree]:
        """Plain data that tells these samples from others, by no code of a user's.

        It is about `count` of them, and whatever else says which they are.
        """

    def excerpt(self, indices: Indices) -> "Store[T_co]":
        """A store of this size that need hold only these distinct, sorted indices."""
        return self

    def excerpted(self, kept: "Store[T_co]", indices: Indices) -> "Store[T_co]":
        """The `excerpt` whose samples are those of `kept`."""
        return Excerpt(kept, indices, self.size, self._token)

    @cached_property
    def _token(self) -> object:
        """Shared by its excerpts, so that within a pickle they stay one original."""
        return object()

    @cached_property
    def original_numbers(self) -> dict[Hashable, int]:
        """The number of each distinct one of `originals`."""
        return {key: number for number, key in enumerate(unique(self.originals()))}

    def originals(self) -> Iterable[Hashable]:
        """The identities of the stores that hold its data, which may repeat."""
        return (self.identity,)

    def origins(self, index: int) -> list[tuple[Hashable, int]]:
        """The samples of `originals` that a sample is made of."""
        return [(self.identity, index)]

    def merged(
        self, order: Order, other: "Store[T_co]", other_order: Order
    ) -> "Store[T_co] | None":
        """A copy of these samples and then the other's, if they can be kept as one."""
        return None

    @property
    def parts(self) -> tuple["Store[T_co]", ...]:
        """The stores that this one lays end to end."""
        return (self,)

    @property
    def identity(self) -> Hashable:
        """The same for two stores only if they give the same sample at every index."""
        return id(self)


@stored("excerpt")
class Excerpt(Store[T_co]):
    """Some samples of a store under the indices that they had there, for pickles."""

    def __init__(
        self, kept: Store[T_co], indices: Indices, size: int, token: object
    ) -> None:
        self.kept = kept
        self.token = token
        self.indices = indices
        self.size = size
        self.kind = kept.kind
        self.read_ahead = kept.read_ahead
        self.runs_user_code = kept.runs_user_code

    def _rows(self, order: Order) -> Indices:
        return self.indices.searchsorted(as_indices(order))

    def read(self, order: Order) -> list[T_co]:
        return self.kept.read(self._rows(order))

    def columns(self, order: Order) -> tuple[Table, Order] | None:
        return self.kept.columns(self._rows(order))

    def evidence(self, order: Order, count: int) -> Iterable[Tree]:
        return self.kept.evidence(self._rows(order), count)

    def excerpt(self, indices: Indices) -> Store[T_co]:
        smaller = self.kept.excerpt(self._rows(indices))
        if not isinstance(smaller, Excerpt):
            return self
        return Excerpt(smaller.kept, indices, self.size, self.token)

    @cached_property
    def _is_original(self) -> bool:
        return list(self.kept.originals()) == [self.kept.identity]

    def originals(self) -> Iterable[Hashable]:
        return (self.token,) if self._is_original else self.kept.originals()

    def origins(self, index: int) -> list[tuple[Hashable, int]]:
        if self._is_original:
            return [(self.token, index)]
        return self.kept.origins(int(self.indices.searchsorted(index)))

    def __reduce__(self) -> Reduced:
        return reduced(
            "excerpt",
            kept=self.kept,
            indices=self.indices,
            size=self.size,
            token=self.token,
        )


@stored("list")
class Items(Store[T_co]):
    """Python objects in a tuple."""

    kind = "list"
    read_ahead = 2**16

    def __init__(self, items: tuple[T_co, ...]) -> None:
        self.items = items
        self.size = len(items)

    def read(self, order: Order) -> list[T_co]:
        if isinstance(order, range):
            return list(self.items[as_slice(order)])
        indices = order.tolist()
        if len(indices) < 2:
            return [self.items[index] for index in indices]
        return list(itemgetter(*indices)(self.items))

    def evidence(self, order: Order, count: int) -> Iterable[Tree]:
        return self.read(spread(order, count))

    def excerpt(self, indices: Indices) -> Store[T_co]:
        return self.excerpted(Items(tuple(self.read(indices))), indices)

    def merged(
        self, order: Order, other: Store[T_co], other_order: Order
    ) -> Store[T_co] | None:
        if not isinstance(other, Items):
            return None
        return Items((*self.read(order), *other.read(other_order)))

    def __reduce__(self) -> Reduced:
        return reduced("list", items=self.items)
