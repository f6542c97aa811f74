"""`lazy_map`: a function of each sample, computed when the sample is read."""

from collections.abc import Callable, Hashable, Iterable
from typing import TypeVar

from .._arrays.trees import Tree
from .._base.arguments import function
from .._base.indices import Indices, Order, as_ints
from .._base.refusal import explain
from .._base.stored import Reduced, reduced, stored
from .._storage.samples import view_of
from .._storage.store import Store
from .._storage.view import View
from ..dataset import Dataset, require_dataset

T = TypeVar("T")
U = TypeVar("U")
T_co = TypeVar("T_co", covariant=True)


def lazy_map(f: Callable[[T], U], dataset: Dataset[T]) -> Dataset[U]:
    """`f` of a copy of each sample, computed anew each time that it is read.

    >>> lazy_map(lambda n: 1 / n, Dataset([0, 1, 2]))[2]
    0.5
    """
    function("f", f, "str")
    view = view_of(require_dataset("dataset", dataset))
    return Dataset(View(Mapped(f, view.store), view.order))


@stored("mapped")
class Mapped(Store[T_co]):
    """Sample `i` is `f` of sample `i` of another store."""

    kind = "mapped"
    read_ahead = 1
    runs_user_code = True

    def __init__(self, f: Callable[[Tree], T_co], store: Store[object]) -> None:
        self.f = f
        self.store = store
        self.size = store.size
        self.in_memory = store.in_memory

    @property
    def identity(self) -> Hashable:
        return id(self.f), self.store.identity

    def read(self, order: Order) -> list[T_co]:
        results = []
        for index, sample in zip(as_ints(order), self.store.copies(order), strict=True):
            try:
                results.append(self.f(sample))
            except Exception as error:
                explain(error, f"in lazy_map, on sample {index} of the original data")
                raise
        return results

    def evidence(self, order: Order, count: int) -> Iterable[Tree]:
        return self.store.evidence(order, count)

    def excerpt(self, indices: Indices) -> Store[T_co]:
        return Mapped(self.f, self.store.excerpt(indices))

    def originals(self) -> Iterable[Hashable]:
        return self.store.originals()

    def origins(self, index: int) -> list[tuple[Hashable, int]]:
        return self.store.origins(index)

    def __reduce__(self) -> Reduced:
        return reduced("mapped", f=self.f, store=self.store)
