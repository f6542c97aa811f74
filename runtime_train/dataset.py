"""`Dataset`: Lean's definitions in Lean's order, then what Python adds."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, Generic, SupportsIndex, TypeVar, overload

import attrs

from ._base.arguments import flag, function, integer, natural
from ._base.display import type_name
from ._base.indices import own_indices, require_within
from ._base.refusal import explain
from ._collate.stack import Arrays
from ._storage.columns import Columns
from ._storage.source import MapStyle, Source
from ._storage.view import View, samples_of, view_of
from .result import Err, Ok, Result, tag_error

T = TypeVar("T")
U = TypeVar("U")
T_co = TypeVar("T_co", covariant=True)


@attrs.frozen(init=False, repr=False, unsafe_hash=False)
class Dataset(Generic[T_co]):
    """An immutable sequence of samples.

    >>> seed, shuffled = Dataset.of_list(range(10)).shuffle(0)
    >>> shuffled.batches(4)
    Ok([[0, 4, 9, 2], [8, 6, 5, 7], [1, 3]])
    """

    data: Sequence[T_co]

    def __init__(self, data: Iterable[T_co]) -> None:
        self.__attrs_init__(samples_of(data))

    @staticmethod
    def of_list(xs: Iterable[T]) -> "Dataset[T]":
        """Lean's `ofList`: the samples in the order given, copied shallowly."""
        return Dataset(xs)

    def to_list(self) -> list[T_co]:
        """Lean's `toList`: a new list of the samples."""
        return view_of(self).to_list()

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
        if 0 <= i < self.size:
            return self.data[i]
        return None

    def map(self, f: Callable[[T_co], U]) -> "Dataset[U]":
        """Lean's `map`: `f` applied now, once to each sample, in order."""
        function("f", f, "str")
        results: list[U] = []
        for sample in self.data:
            try:
                results.append(f(sample))
            except Exception as error:
                explain(error, f"while mapping sample {len(results)}")
                raise
        return Dataset(view_of(self).replaced(results))

    def append(self, other: "Dataset[T_co]") -> "Dataset[T_co]":
        """Lean's `append`: these samples, then the other's."""
        require_dataset("other", other)
        return Dataset(view_of(self).append(view_of(other)))

    def split_at(self, n: SupportsIndex) -> "tuple[Dataset[T_co], Dataset[T_co]]":
        """Lean's `splitAt`: the first `n` samples, and the rest."""
        n = natural("n", n)
        return Dataset(self.data[:n]), Dataset(self.data[n:])

    def shuffle(self, seed: SupportsIndex) -> "tuple[int, Dataset[T_co]]":
        """Lean's `shuffle`: the next seed, and the samples as `lcg.shuffle` sorts."""
        next_seed, shuffled = view_of(self).shuffled(natural("seed", seed))
        return next_seed, Dataset(shuffled)

    def batches(
        self, batch_size: SupportsIndex, *, tag: str = "batches"
    ) -> Result[list[list[T_co]]]:
        """Lean's `batches`: consecutive runs of `batch_size`. The last may be short."""
        batch_size = natural("batch_size", batch_size)
        if batch_size == 0:
            return Err(tag_error(tag, "batchSize must be > 0"))
        if self.is_empty:
            return Err(tag_error(tag, "empty dataset"))
        read = view_of(self).read
        starts = range(0, self.size, batch_size)
        return Ok([read(slice(start, start + batch_size)) for start in starts])

    def batches_array(
        self, batch_size: SupportsIndex, *, tag: str = "batches_array"
    ) -> Result[list[tuple[T_co, ...]]]:
        """Lean's `batchesArray`: `batches`, each a tuple."""
        batches = self.batches(batch_size, tag=tag)
        if isinstance(batches, Err):
            return batches
        return Ok([tuple(batch) for batch in batches.value])

    # Beyond Lean.

    @overload
    @staticmethod
    def of_arrays(tree: Arrays, copy: bool = True) -> "Dataset[Arrays]": ...
    @overload
    @staticmethod
    def of_arrays(tree: object, copy: bool = True) -> "Dataset[Any]": ...
    @staticmethod
    def of_arrays(tree: object, copy: bool = True) -> "Dataset[Any]":
        """The rows of an array or a table, or of nested tuples and dicts of them.

        >>> Dataset.of_arrays({"x": [[1, 2], [3, 4]], "name": ["a", "b"]})[1]
        {'x': array([3, 4]), 'name': 'b'}
        """
        return Dataset(View.of(Columns.of(tree, flag("copy", copy))))

    @staticmethod
    def of_source(source: MapStyle[T], key: object = None) -> "Dataset[T]":
        """The samples of a map-style dataset, each read only when it is needed.

        `key` is plain data, such as file names, that tells a checkpoint which they are.
        """
        return Dataset(View.of(Source.of(source, key)))

    def take(self, indices: Iterable[SupportsIndex]) -> "Dataset[T_co]":
        """The samples at these indices. Raises `IndexError` outside `0 .. size-1`."""
        picks = own_indices("indices", indices)
        require_within("indices", picks, self.size)
        return Dataset(view_of(self).pick(picks))

    def __len__(self) -> int:
        return self.size

    def __iter__(self) -> Iterator[T_co]:
        return iter(self.data)

    @overload
    def __getitem__(self, key: SupportsIndex) -> T_co: ...
    @overload
    def __getitem__(self, key: slice) -> "Dataset[T_co]": ...
    def __getitem__(self, key: Any) -> "T_co | Dataset[T_co]":
        if type(key) is slice:
            return Dataset(self.data[key])
        sample: T_co = self.data[key]
        return sample

    def __repr__(self) -> str:
        return f"Dataset({self.size} samples, {view_of(self).store.kind})"


def require_dataset(name: str, value: Dataset[T]) -> Dataset[T]:
    """`value`, refused with the repair unless it is a `Dataset`."""
    if isinstance(value, Dataset):
        return value
    message = (
        f"{name} must be a Dataset, not a {type_name(value)}; wrap arrays, a table or "
        "a Hugging Face dataset in Dataset.of_arrays, a list in Dataset.of_list, "
        "a PyTorch dataset in Dataset.of_source"
    )
    if isinstance(value, tuple):
        message += "; and unpack the pair that shuffle or split_at gives"
    raise TypeError(message)
