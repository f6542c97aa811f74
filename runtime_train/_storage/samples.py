"""`Samples`: what `Dataset.data` is. It shows a view as a plain immutable sequence."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Protocol, SupportsIndex, TypeVar, overload

import attrs

from .._arrays.trees import Tree
from .._base.arguments import position
from .._base.libraries import Extensible
from .._base.stored import stored
from .store import Items
from .view import View

T = TypeVar("T")
T_co = TypeVar("T_co", covariant=True)


@stored("samples")
@attrs.frozen(eq=False, repr=False)
class Samples(Sequence[T_co]):
    """It equals any other with the same samples, and a tuple of them."""

    _view: View[T_co]

    def __len__(self) -> int:
        return self._view.size

    @overload
    def __getitem__(self, key: SupportsIndex) -> T_co: ...
    @overload
    def __getitem__(self, key: slice) -> "Samples[T_co]": ...
    def __getitem__(self, key: SupportsIndex | slice) -> "T_co | Samples[T_co]":
        view = self._view
        if isinstance(key, slice):
            return Samples(View(view.store, view.order[key]))
        at = position(key, view.size, "samples", "; for several samples, use take")
        sample: T_co = view.store.row(view.order[at])
        return sample

    def __iter__(self) -> Iterator[T_co]:
        return iter(self._view)

    def __eq__(self, other: object) -> bool:
        if isinstance(other, tuple):
            other = samples_of(other)
        if not isinstance(other, Samples):
            return NotImplemented
        return self._view == other._view

    def __repr__(self) -> str:
        return f"<{len(self)} samples, {self._view.store.kind}>"


def samples_of(xs: Iterable[T]) -> Samples[T]:
    """A shallow copy of `xs`, unless it cannot change."""
    if isinstance(xs, View):
        return Samples(xs)
    if isinstance(xs, Samples):
        return xs
    return Samples(View.of(Items(items_of(xs))))


@Extensible
def items_of(xs: Iterable[Tree]) -> tuple[Tree, ...]:
    """What iterating `xs` gives, which is refused unless it is samples."""
    if isinstance(xs, Mapping) and xs and all(map(_is_column, xs.values())):
        raise TypeError(
            f"iterating a {type(xs).__name__} of columns gives its keys, not rows; "
            "use Dataset.of_arrays, or pass list(...) of it for the keys"
        )
    return tuple(xs)


def _is_column(value: object) -> bool:
    return isinstance(value, list) or bool(getattr(value, "ndim", 0))


class _HasData(Protocol[T_co]):
    @property
    def data(self) -> Sequence[T_co]: ...


def view_of(dataset: _HasData[T]) -> View[T]:
    """The view behind a `Dataset`."""
    view: View[T] = dataset.data._view  # type: ignore[attr-defined]
    return view
