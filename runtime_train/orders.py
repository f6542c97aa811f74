"""Orders: which samples, in what sequence. A `range` stands for one that needs no memory."""

from collections.abc import Iterable
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Indices: TypeAlias = NDArray[np.intp]
Order: TypeAlias = range | Indices


def as_indices(order: Order) -> Indices:
    """`order` as an array."""
    if isinstance(order, range):
        step = order.step if len(order) > 1 else 1  # a lone index may come with any step
        return np.arange(order.start, order.start + len(order) * step, step, dtype=np.intp)
    return order


def as_ints(order: Order) -> list[int]:
    """`order` as Python ints."""
    return list(order) if isinstance(order, range) else order.tolist()


def as_slice(order: range) -> slice:
    """The slice that picks the same items as `order`."""
    if not order:
        return slice(0)
    return slice(order.start, order.stop if order.stop >= 0 else None, order.step)


def compose(order: Order, picks: Order) -> Order:
    """`[order[i] for i in picks]`.

    >>> compose(range(10, 20), np.array([3, 0]))
    array([13, 10])
    """
    if isinstance(picks, range):
        return order[as_slice(picks)]
    if not isinstance(order, range):
        return order.take(picks)
    if len(order) <= 1:
        return picks + order.start
    return picks if order == range(len(order)) else picks * order.step + order.start


def own_indices(name: str, given: Iterable[Any]) -> Indices:
    """A private copy of a user's indices, refused unless they are a flat run of integers."""
    if not isinstance(given, Iterable):
        raise TypeError(f"{name} must be a sequence of ints, not {type(given).__name__}")
    if isinstance(given, range):
        return as_indices(given)
    if type(given) is np.ndarray and given.ndim == 1 and given.dtype.kind == "i":
        return given.astype(np.intp)
    items = given.tolist() if hasattr(given, "tolist") else list(given)
    if not set(map(type, items)) <= {int}:
        items = [_index(name, item) for item in items]
    try:
        return np.array(items, np.intp)
    except OverflowError:
        raise IndexError(f"{name} holds an index that is out of range for any dataset") from None


def _index(name: str, item: Any) -> int:
    value = item.item() if getattr(item, "ndim", None) == 0 else item
    if isinstance(value, bool) or not isinstance(value, int):
        repair = "; turn a mask into indices with numpy.flatnonzero" * isinstance(value, bool)
        raise TypeError(f"{name} must be a flat sequence of ints, not of {type(value).__name__}{repair}")
    return value


def require_within(name: str, indices: Indices, size: int) -> None:
    """Raise `IndexError` unless every index is in `0 .. size-1`."""
    if len(indices) and not (indices.min() >= 0 and indices.max() < size):
        stray = indices[(indices < 0) | (indices >= size)][0]
        raise IndexError(
            f"{name} holds index {stray}, out of range for {size} samples; "
            f"an index must be at least 0 and below {size}"
        )
