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
from .._base.stored import Reduced, reduced, stored
from .._collate.protocol import Collate, Gathering, Reader
from .._order.cuts import Even
from .._order.epoch import Computed
from ..result import Err, Ok, Result, ResultError
from .view import MOST_INDEXED, View

T = TypeVar("T")
B = TypeVar("B")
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
        return partial(read_once, view, range(view.size), collate)
    return _prepared(view, collate)


def read_once(
    view: View[T], order: Order | Computed, collate: Collate[T, object], cut: slice
) -> Tree:
    """What `reader` gives for a cut of `order`, with nothing prepared for any other."""
    return _prepared(view.pick(order[cut]), collate)(slice(None))


def _prepared(view: View[T], collate: Collate[T, object]) -> Reader:
    return gatherer(view, collate) or (lambda cut: collate(view.read(cut)))


def build(
    read: Reader, order: Order | Computed, cut: slice, noun: str, number: int
) -> Tree:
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


@attrs.frozen(eq=False, repr=False)
class Batches(Sequence[B_co]):
    """A sequence of batches, each built anew when it is read.

    Reading a batch whose collate returns an `Err` raises `ResultError`.
    """

    _view: View[Tree]  # the samples in the epoch's order
    _cuts: Even
    _collate: Collate[Tree, B_co]
    _numbers: range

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
        read = partial(read_once, self._view, range(self._view.size), self._collate)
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
        positions = range(self._view.size)
        for number, cut in zip(numbers, self._cuts.each(numbers), strict=True):
            yield build(read, positions, cut, "batch", number)

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Batches):
            return NotImplemented
        return self._value() == other._value()

    def _value(self) -> tuple[object, ...]:
        return self._numbers, self._cuts.batch_size, self._collate, self._view

    def __reduce__(self) -> Reduced:
        return reduced(
            "batches",
            view=self._view,
            batch_size=self._cuts.batch_size,
            drop_last=self._cuts.stop < self._view.size,
            collate=self._collate,
            numbers=self._numbers,
        )

    def __repr__(self) -> str:
        return f"Batches({len(self)} of up to {self._cuts.largest} samples)"


@stored("batches")
def lazy_batches(
    view: View[T],
    batch_size: int,
    drop_last: bool,
    collate: Collate[T, B],
    numbers: range | None = None,
) -> Batches[B]:
    """These batches of an epoch, or else all of them."""
    cuts = Even.of(view.size, batch_size, drop_last)
    if numbers is None:
        numbers = range(cuts.steps)
    return Batches(view, cuts, collate, numbers)
