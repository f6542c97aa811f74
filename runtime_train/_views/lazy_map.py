"""`lazy_map`: a function of each sample, computed when the sample is read."""

from collections.abc import Callable, Hashable
from typing import TypeVar

from .._arrays.trees import Tree, copied
from .._base.arguments import function
from .._base.indices import Indices, Order, as_ints
from .._base.refusal import explain
from .._base.stored import stored
from .._storage.store import Picked, Store
from .._storage.view import View, view_of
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
class Mapped(Picked[T_co]):
    """Sample `i` is `f` of sample `i` of another store."""

    kind = "mapped"
    read_ahead = 1
    runs_user_code = True
    has_objects = True  # as `f` may keep what it gives
    names = Store.names
    table = None

    def __init__(self, f: Callable[[Tree], T_co], store: Store[object]) -> None:
        super().__init__(store, range(store.size))
        self.f = f

    @property
    def part_sizes(self) -> list[int]:
        return self.store.part_sizes

    @property
    def identity(self) -> Hashable:
        return id(self.f), self.store.identity

    def rows(self, order: Order) -> list[T_co]:
        return list(map(self._applied, self.store.rows(order), as_ints(order)))

    def row(self, index: int) -> T_co:
        return self._applied(self.store.row(index), index)

    def _applied(self, sample: Tree, index: int) -> T_co:
        try:
            return self.f(copied(sample) if self.store.has_objects else sample)
        except Exception as error:
            explain(error, f"in lazy_map, on sample {index} of the original data")
            raise

    def excerpt(self, indices: Indices) -> Store[T_co]:
        return Mapped(self.f, self.store.excerpt(indices))
