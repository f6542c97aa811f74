"""`DataLoader`: Lean's definitions in Lean's order, then what Python adds."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Generic, SupportsIndex, TypeVar, overload

import attrs

from .arguments import flag, natural
from .batches import Batches, batch_count
from .dataset import Dataset, require_dataset
from .display import brief
from .permutation import shuffle_refusal
from .result import Err, Ok, Result, tag_error

B = TypeVar("B")
T_co = TypeVar("T_co", covariant=True)


@attrs.frozen(init=False, unsafe_hash=False)
class DataLoader(Generic[T_co]):
    """A dataset and how to batch it. An epoch gives its batches and the loader for the next.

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

    def epoch(self, *, tag: str = "epoch") -> "Result[tuple[DataLoader[T_co], list[list[T_co]]]]":
        """Lean's `epoch`: the next loader, and this epoch's batches as lists."""
        return self.epoch_collate(list, tag=tag)

    def epoch_array(
        self, *, tag: str = "epoch_array"
    ) -> "Result[tuple[DataLoader[T_co], list[tuple[T_co, ...]]]]":
        """Lean's `epochArray`: `epoch`, each batch a tuple."""
        return self.epoch_collate(tuple, tag=tag)

    @overload
    def epoch_collate(
        self, collate: Callable[[list[T_co]], Ok[B] | Err], *, tag: str = ...
    ) -> "Result[tuple[DataLoader[T_co], list[B]]]": ...
    @overload
    def epoch_collate(
        self, collate: Callable[[list[T_co]], B], *, tag: str = ...
    ) -> "Result[tuple[DataLoader[T_co], list[B]]]": ...
    def epoch_collate(self, collate: Callable[..., Any], *, tag: str = "epoch_collate") -> Any:
        """Lean's `epochCollate`: `epoch`, each batch collated. The first `Err` ends it."""
        epoch = self.batches(collate, tag=tag)
        if isinstance(epoch, Err):
            return epoch
        loader, batches = epoch.value
        return batches.collect().map(lambda collated: (loader, collated))

    @overload
    def batches(self, *, tag: str = ...) -> "Result[tuple[DataLoader[T_co], Batches[list[T_co]]]]": ...
    @overload
    def batches(
        self, collate: Callable[[list[T_co]], Ok[B] | Err], *, tag: str = ...
    ) -> "Result[tuple[DataLoader[T_co], Batches[B]]]": ...
    @overload
    def batches(
        self, collate: Callable[[list[T_co]], B], *, tag: str = ...
    ) -> "Result[tuple[DataLoader[T_co], Batches[B]]]": ...
    def batches(self, collate: Callable[..., Any] = list, *, tag: str = "batches") -> Any:
        """The body of Lean's `epoch`, with each batch built only when it is read."""
        shuffle = self.shuffle and self.batch_size > 0  # an epoch that must fail needs none
        if shuffle and (refusal := shuffle_refusal(self.dataset.size)):
            return Err(tag_error(tag, refusal))
        seed, dataset = self.dataset.shuffle(self.seed) if shuffle else (self.seed, self.dataset)
        batches = Batches.of(dataset.data, self.batch_size, collate, tag, drop_last=self.drop_last)
        loader = attrs.evolve(self, seed=seed, dataset=dataset)
        return batches.map(lambda kept: (loader, kept))

    # Beyond Lean.

    @property
    def num_batches(self) -> int:
        """How many batches an epoch has; 0 for a batch size of 0."""
        return batch_count(self.dataset.size, self.batch_size, self.drop_last)

    if not TYPE_CHECKING:  # hidden, so that a type checker rejects these habits too

        def __iter__(self):
            raise TypeError(
                "a DataLoader is a value, not an iterator; use "
                "`loader, batches = loader.batches(stack).unwrap()`, or Run(loader, stack, epochs=...)"
            )

        def __len__(self):
            raise TypeError("a DataLoader has no len(); use loader.num_batches")

        def __bool__(self):
            return True
