"""Building a batch from a cut of an epoch, and `Batches`, which does so on demand."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import SupportsIndex, TypeVar, cast, overload

import attrs

from .._arrays.trees import Tree
from .._base.arguments import position
from .._base.display import name_samples
from .._base.indices import Order, as_ints
from .._base.refusal import explain
from .._base.stored import stored
from .._collate.protocol import Collate, Gathering, Reader
from .._order.epoch import Even
from ..result import Err, Ok, Result, ResultError
from .view import MOST_INDEXED, View

T = TypeVar("T")
B_co = TypeVar("B_co", covariant=True)


class CollateError(ResultError):
    """A collate gave an `Err` for a batch that was being read."""


def gatherer(view: View[T], collate: Collate[T, object]) -> Reader | None:
    """From a cut of `view` to its batch, if the collate can gather whole columns."""
    if not issubclass(type(collate), Gathering):  # which is cached, unlike `isinstance`
        return None
    table = view.store.table
    return cast(Gathering, collate).gatherer(table, view.order) if table else None


def gathers(view: View[T], collate: Collate[T, object]) -> bool:
    """Whether `gatherer` gives a function."""
    return gatherer(view.pick(range(0)), collate) is not None


def reader(view: View[T], collate: Collate[T, object]) -> Reader:
    """From a cut of `view` to what the collate gives. It is prepared for many cuts."""
    if view.size > MOST_INDEXED and isinstance(view.order, range):
        return partial(_read_once, view, collate)
    return _prepared(view, collate)


def _read_once(view: View[T], collate: Collate[T, object], cut: slice) -> Tree:
    return _prepared(View(view.store, view.order[cut]), collate)(slice(None))


def _prepared(view: View[T], collate: Collate[T, object]) -> Reader:
    return gatherer(view, collate) or (lambda cut: collate(view.read(cut)))


def build(read: Reader, order: Order, cut: slice, noun: str, number: int) -> Tree:
    """The batch at a cut of `order`. A failure says which it is, and names its samples.

    A collate's `Err` is raised as a `CollateError`.
    """
    try:
        batch = read(cut)
        if type(batch) is Err:
            raise CollateError(batch.message)
    except Exception as error:
        samples = name_samples(as_ints(order[cut]))
        explain(error, f"while building {noun} {number}, of {samples}")
        raise
    return batch.value if type(batch) is Ok else batch


@stored("batches")
@attrs.frozen(repr=False, unsafe_hash=False)
class Batches(Sequence[B_co]):
    """A sequence of batches, each built anew when it is read.

    Reading a batch whose collate returns an `Err` raises `ResultError`.
    """

    _numbers: range  # of the batches that it shows
    _batch_size: int
    _drop_last: bool = attrs.field(eq=False)
    _collate: Collate[Tree, B_co]
    _view: View[Tree]  # the samples in the epoch's order

    def __len__(self) -> int:
        return len(self._numbers)

    @overload
    def __getitem__(self, key: SupportsIndex) -> B_co: ...
    @overload
    def __getitem__(self, key: slice) -> "Batches[B_co]": ...
    def __getitem__(self, key: SupportsIndex | slice) -> "B_co | Batches[B_co]":
        if isinstance(key, slice):
            return attrs.evolve(self, numbers=self._numbers[key])
        number = self._numbers[position(key, len(self), "batches")]
        read = partial(_read_once, self._view, self._collate)
        return next(self._built(read, range(number, number + 1)))

    def __iter__(self) -> Iterator[B_co]:
        return self._built(reader(self._view, self._collate), self._numbers)

    def __reversed__(self) -> Iterator[B_co]:
        return iter(self[::-1])

    def collect(self) -> Result[list[B_co]]:
        """Every batch, or the first `Err`, after which nothing is read or collated."""
        try:
            return Ok(list(self))
        except CollateError as error:
            return Err(str(error))

    def _built(self, read: Reader, numbers: range) -> Iterator[B_co]:
        positions, size = range(self._view.size), self._batch_size
        for number in numbers:
            start = number * size
            yield build(read, positions, slice(start, start + size), "batch", number)

    def __repr__(self) -> str:
        largest = Even.of(self._view.size, self._batch_size, self._drop_last).largest
        return f"Batches({len(self)} of up to {largest} samples)"
