"""`Dataset`: Lean's definitions in Lean's order, then what Python adds."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any, Generic, Protocol, SupportsIndex, TypeVar, overload

import attrs

from .arguments import flag, integer, natural
from .batches import Batches
from .columns import Columns
from .orders import own_indices, require_within
from .result import Result
from .samples import Samples
from .stores import Source

T = TypeVar("T")
U = TypeVar("U")
T_co = TypeVar("T_co", covariant=True)


class MapStyle(Protocol[T_co]):
    """What `Dataset.of_source` reads."""

    def __len__(self) -> int: ...
    def __getitem__(self, index: int, /) -> T_co: ...


@attrs.frozen(init=False, repr=False, unsafe_hash=False)
class Dataset(Generic[T_co]):
    """An immutable sequence of samples.

    >>> seed, shuffled = Dataset.of_list(range(10)).shuffle(0)
    >>> shuffled.batches(4)
    Ok([[0, 4, 9, 2], [8, 6, 5, 7], [1, 3]])
    """

    data: Samples[T_co]

    def __init__(self, data: Iterable[T_co]) -> None:
        object.__setattr__(self, "data", Samples.of(data))

    @staticmethod
    def of_list(xs: Iterable[T]) -> "Dataset[T]":
        """Lean's `ofList`: the samples in the order given, copied shallowly."""
        return Dataset(xs)

    def to_list(self) -> list[T_co]:
        """Lean's `toList`: a new list of the samples."""
        return self.data.to_list()

    @property
    def size(self) -> int:
        """Lean's `size`: how many samples there are."""
        return len(self.data)

    @property
    def is_empty(self) -> bool:
        """Lean's `isEmpty`: whether there are none."""
        return self.size == 0

    def get(self, i: SupportsIndex) -> T_co | None:
        """Lean's `get?`: sample `i`, or `None` outside `0 .. size-1`."""
        i = integer("i", i)
        return self.data[i] if 0 <= i < self.size else None

    def map(self, f: Callable[[T_co], U]) -> "Dataset[U]":
        """Lean's `map`: `f` applied now, once to each sample, in order."""
        return Dataset(self.data.map(f))

    def append(self, other: "Dataset[T_co]") -> "Dataset[T_co]":
        """Lean's `append`: these samples, then the other's."""
        return Dataset(self.data + require_dataset("other", other).data)

    def split_at(self, n: SupportsIndex) -> "tuple[Dataset[T_co], Dataset[T_co]]":
        """Lean's `splitAt`: the first `n` samples, and the rest."""
        n = natural("n", n)
        return Dataset(self.data[:n]), Dataset(self.data[n:])

    def shuffle(self, seed: SupportsIndex) -> "tuple[int, Dataset[T_co]]":
        """Lean's `shuffle`: the next seed, and the samples by their `shuffle_pairs` keys."""
        next_seed, data = self.data.shuffled(natural("seed", seed))
        return next_seed, Dataset(data)

    def batches(self, batch_size: SupportsIndex, *, tag: str = "batches") -> Result[list[list[T_co]]]:
        """Lean's `batches`: consecutive runs of `batch_size`, of which the last may be shorter."""
        size = natural("batch_size", batch_size)
        return Batches.of(self.data, size, list, tag).and_then(Batches.collect)

    def batches_array(
        self, batch_size: SupportsIndex, *, tag: str = "batches_array"
    ) -> Result[list[tuple[T_co, ...]]]:
        """Lean's `batchesArray`: `batches`, each a tuple."""
        return self.batches(batch_size, tag=tag).map(lambda batches: [tuple(b) for b in batches])

    # Beyond Lean.

    @staticmethod
    def of_arrays(tree: object, copy: bool = True) -> "Dataset[Any]":
        """The rows of an array, or of nested tuples and dicts of arrays with one length.

        >>> Dataset.of_arrays({"x": [[1, 2], [3, 4]], "name": ["a", "b"]})[1]
        {'x': array([3, 4]), 'name': 'b'}
        """
        return Dataset(Samples(Columns.of(tree, flag("copy", copy))))

    @staticmethod
    def of_source(source: MapStyle[T]) -> "Dataset[T]":
        """The samples of a map-style dataset, each read only when it is needed."""
        return Dataset(Samples(Source(source)))

    def take(self, indices: Iterable[SupportsIndex]) -> "Dataset[T_co]":
        """The samples at these indices. Raises `IndexError` outside `0 .. size-1`."""
        picks = own_indices("indices", indices)
        require_within("indices", picks, self.size)
        return Dataset(self.data.pick(picks))

    def __len__(self) -> int:
        return self.size

    def __iter__(self) -> Iterator[T_co]:
        return iter(self.data)

    @overload
    def __getitem__(self, key: SupportsIndex) -> T_co: ...
    @overload
    def __getitem__(self, key: slice) -> "Dataset[T_co]": ...
    def __getitem__(self, key: SupportsIndex | slice) -> "T_co | Dataset[T_co]":
        return Dataset(self.data[key]) if isinstance(key, slice) else self.data[key]

    def __repr__(self) -> str:
        return f"Dataset({self.size} samples, {self.data.kind})"


def require_dataset(name: str, value: Dataset[T]) -> Dataset[T]:
    """`value`, refused with the repair unless it is a `Dataset`."""
    if not isinstance(value, Dataset):
        hint = "; and unpack the pair that shuffle or split_at gives" if isinstance(value, tuple) else ""
        raise TypeError(
            f"{name} must be a Dataset, not a {type(value).__name__}; wrap arrays in Dataset.of_arrays, "
            "a list in Dataset.of_list, a PyTorch or Hugging Face dataset in Dataset.of_source" + hint
        )
    return value
