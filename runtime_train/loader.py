"""`DataLoader`: Lean's definitions in Lean's order, then what Python adds."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Generic, SupportsIndex, TypeVar, overload

import attrs

from ._base.arguments import flag, function, natural
from ._base.display import brief
from ._base.refusal import explain
from ._collate.protocol import Collate
from ._order.epoch import batch_count
from ._storage.batches import Batches, gathers
from ._storage.shuffle import shuffle_refusal
from ._storage.view import view_of
from .dataset import Dataset, require_dataset
from .result import Err, Ok, Result, tag_error

B = TypeVar("B")
T_co = TypeVar("T_co", covariant=True)


@attrs.frozen(init=False, unsafe_hash=False)
class DataLoader(Generic[T_co]):
    """A dataset and how to batch it. An epoch gives the next loader and its batches.

    >>> loader = DataLoader(Dataset.of_list(range(10)), batch_size=4, shuffle=True)
    >>> loader, batches = loader.epoch().unwrap()
    >>> batches, loader.seed
    ([[0, 4, 9, 2], [8, 6, 5, 7], [1, 3]], 551188310)
    """

    dataset: Dataset[T_co]
    batch_size: int = attrs.field(repr=brief)
    shuffle: bool
    seed: int = attrs.field(repr=brief)
    drop_last: bool

    def __init__(
        self,
        dataset: Dataset[T_co],
        batch_size: SupportsIndex,
        shuffle: bool = False,
        seed: SupportsIndex = 0,
        drop_last: bool = False,
    ) -> None:
        self.__attrs_init__(
            require_dataset("dataset", dataset),
            natural("batch_size", batch_size),
            flag("shuffle", shuffle),
            natural("seed", seed),
            flag("drop_last", drop_last),
        )

    def epoch(
        self, *, tag: str = "epoch"
    ) -> "Result[tuple[DataLoader[T_co], list[list[T_co]]]]":
        """Lean's `epoch`: the next loader, and this epoch's batches as lists."""
        loader = self._next_loader(tag)
        if isinstance(loader, Err):
            return loader
        result = loader.dataset.batches(self.batch_size, tag=tag)
        if isinstance(result, Err):
            return result
        batches = result.value
        if self.drop_last:
            batches = [batch for batch in batches if len(batch) == self.batch_size]
        return Ok((loader, batches))

    def _next_loader(self, tag: str) -> "DataLoader[T_co] | Err":
        """How `epoch` begins: the next seed and the shuffled dataset, if asked for."""
        if not self.shuffle or self.batch_size == 0:  # that epoch fails in any order
            return self
        refusal = shuffle_refusal(self.dataset.size)  # beyond Lean: past 2**31 samples
        if refusal:
            return Err(tag_error(tag, refusal))
        seed, dataset = self.dataset.shuffle(self.seed)
        return DataLoader(dataset, self.batch_size, self.shuffle, seed, self.drop_last)

    def epoch_array(
        self, *, tag: str = "epoch_array"
    ) -> "Result[tuple[DataLoader[T_co], list[tuple[T_co, ...]]]]":
        """Lean's `epochArray`: `epoch`, each batch a tuple."""
        epoch = self.epoch(tag=tag)
        if isinstance(epoch, Err):
            return epoch
        loader, batches = epoch.value
        return Ok((loader, [tuple(batch) for batch in batches]))

    @overload
    def epoch_collate(
        self, collate: Callable[[list[T_co]], Ok[B] | Err], *, tag: str = ...
    ) -> "Result[tuple[DataLoader[T_co], list[B]]]": ...
    @overload
    def epoch_collate(
        self, collate: Collate[T_co, B], *, tag: str = ...
    ) -> "Result[tuple[DataLoader[T_co], list[B]]]": ...
    def epoch_collate(
        self, collate: Collate[Any, Any], *, tag: str = "epoch_collate"
    ) -> "Result[tuple[DataLoader[Any], list[Any]]]":
        """Lean's `epochCollate`: `epoch`, each batch collated, up to an `Err`."""
        function("collate", collate, "stack")
        if gathers(view_of(self.dataset), collate):  # beyond Lean: the same, faster
            return self._gathered_epoch(collate, tag)
        epoch = self.epoch(tag=tag)
        if isinstance(epoch, Err):
            return epoch
        loader, batches = epoch.value
        collated: list[object] = []
        for batch in batches:
            try:
                result = collate(batch)
            except Exception as error:
                explain(error, f"while collating batch {len(collated)}")
                raise
            if isinstance(result, Err):
                return result
            collated.append(result.value if isinstance(result, Ok) else result)
        return Ok((loader, collated))

    # Beyond Lean.

    @overload
    def batches(
        self, *, tag: str = ...
    ) -> "Result[tuple[DataLoader[T_co], Batches[list[T_co]]]]": ...
    @overload
    def batches(
        self, collate: Callable[[list[T_co]], Ok[B] | Err], *, tag: str = ...
    ) -> "Result[tuple[DataLoader[T_co], Batches[B]]]": ...
    @overload
    def batches(
        self, collate: Collate[T_co, B], *, tag: str = ...
    ) -> "Result[tuple[DataLoader[T_co], Batches[B]]]": ...
    def batches(
        self, collate: Collate[Any, Any] = list, *, tag: str = "batches"
    ) -> "Result[tuple[DataLoader[Any], Batches[Any]]]":
        """`epoch_collate`, with each batch built only when it is read."""
        function("collate", collate, "stack")
        if self.batch_size == 0 or self.dataset.is_empty:
            failure = self.epoch(tag=tag)
            assert isinstance(failure, Err)
            return failure
        loader = self._next_loader(tag)
        if isinstance(loader, Err):
            return loader
        numbers, view = range(self.num_batches), view_of(loader.dataset)
        batches = Batches(numbers, self.batch_size, self.drop_last, collate, view)
        return Ok((loader, batches))

    def _gathered_epoch(
        self, collate: Collate[T_co, object], tag: str
    ) -> "Result[tuple[DataLoader[T_co], list[object]]]":
        """`epoch_collate` for a collate that reads whole columns, not samples."""
        epoch = self.batches(collate, tag=tag)
        if isinstance(epoch, Err):
            return epoch
        loader, batches = epoch.value
        return batches.collect().map(lambda collated: (loader, collated))

    @property
    def num_batches(self) -> int:
        """How many batches an epoch has; 0 for a batch size of 0."""
        return batch_count(self.dataset.size, self.batch_size, self.drop_last)

    if not TYPE_CHECKING:  # hidden, so that a type checker rejects these habits too

        def __iter__(self):
            raise TypeError(
                "a DataLoader is a value, not an iterator; use `loader, batches = "
                "loader.batches(stack).unwrap()`, or Run(loader, stack, epochs=...)"
            )

        def __len__(self):
            raise TypeError("a DataLoader has no len(); use loader.num_batches")

        def __bool__(self):
            return True
