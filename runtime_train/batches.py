"""`Batches`: one epoch of samples, cut and collated as it is read."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeVar, overload

import attrs

from .arguments import function, position
from .collate import stack
from .frameworks import Reader
from .result import Err, Ok, Result, ResultError, tag_error
from .samples import Samples

B_co = TypeVar("B_co", covariant=True)


def batch_count(size: int, batch_size: int, drop_last: bool) -> int:
    """How many batches `size` samples make."""
    full, rest = divmod(size, batch_size) if batch_size else (0, 0)
    return full + (rest > 0 and not drop_last)


def batch_reader(samples: Samples[Any], collate: Callable[..., Any]) -> Reader:
    """A function from a slice of `samples` to its batch, or to the collate's `Err`."""
    if collate is stack and (stacker := samples.stacker()):
        return stacker
    return lambda cut: apply(collate, samples.read(cut))


def apply(collate: Callable[..., Any], samples: list[Any]) -> Any:
    """The batch or the `Err`, whether the collate returns a `Result` or just the batch."""
    batch = collate(samples)
    return batch.value if type(batch) is Ok else batch


@attrs.frozen(eq=False, repr=False)
class Batches(Sequence[B_co]):
    """A sequence of batches, each built anew when it is read.

    Reading a batch whose collate returns an `Err` raises `ResultError`.
    """

    _samples: Samples[Any]
    _batch_size: int
    _collate: Callable[..., Any]
    _numbers: range

    @staticmethod
    def of(
        samples: Samples[Any],
        batch_size: int,
        collate: Callable[..., Any],
        tag: str,
        *,
        drop_last: bool = False,
    ) -> "Result[Batches[Any]]":
        """Lean's `Dataset.batches`, with its two errors in its order."""
        function("collate", collate, "stack")
        if batch_size == 0:
            return Err(tag_error(tag, "batchSize must be > 0"))
        if not samples:
            return Err(tag_error(tag, "empty dataset"))
        count = batch_count(len(samples), batch_size, drop_last)
        return Ok(Batches(samples, batch_size, collate, range(count)))

    def __len__(self) -> int:
        return len(self._numbers)

    @overload
    def __getitem__(self, key: int) -> B_co: ...
    @overload
    def __getitem__(self, key: slice) -> "Batches[B_co]": ...
    def __getitem__(self, key: int | slice) -> "B_co | Batches[B_co]":
        if isinstance(key, slice):
            return Batches(self._samples, self._batch_size, self._collate, self._numbers[key])
        number = self._numbers[position(key, len(self), "batches")]
        start = number * self._batch_size  # only this batch's indices go to a device
        batch: B_co = next(self._built(self._samples[start : start + self._batch_size], range(1), number))
        return batch

    def __iter__(self) -> Iterator[B_co]:
        return self._built(self._samples, self._numbers)

    def __reversed__(self) -> Iterator[B_co]:
        return iter(self[::-1])

    def collect(self) -> Result[list[B_co]]:
        """Every batch, or the first `Err`, after which nothing is read or collated."""
        size, numbers = self._batch_size, self._numbers
        if self._samples.in_memory and numbers.step == 1 and self._collate in (list, tuple):
            xs: Any = self._samples[numbers.start * size : numbers.stop * size].to_list()
            xs = xs if self._collate is list else tuple(xs)
            return Ok([xs[start : start + size] for start in range(0, len(xs), size)])
        batches: list[Any] = []
        for batch in self._built(self._samples, numbers, raising=False):
            if isinstance(batch, Err):
                return batch
            batches.append(batch)
        return Ok(batches)

    def _built(
        self, samples: Samples[Any], numbers: range, first: int = 0, *, raising: bool = True
    ) -> Iterator[Any]:
        read, size = batch_reader(samples, self._collate), self._batch_size
        for number in numbers:
            start = number * size
            try:
                batch = read(slice(start, start + size))
                if type(batch) is Err and raising:
                    raise ResultError(batch.message)
            except Exception as error:
                error.add_note(f"while building batch {first + number} of the epoch")
                raise
            yield batch

    def __eq__(self, other: object) -> bool:
        return self._value() == other._value() if isinstance(other, Batches) else NotImplemented

    def _value(self) -> tuple[object, ...]:
        return self._numbers, self._batch_size, self._collate, self._samples

    def __repr__(self) -> str:
        return f"Batches({len(self)} of up to {min(self._batch_size, len(self._samples))} samples)"
