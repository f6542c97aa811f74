"""Index arithmetic. An order is an index array, or a `range` that needs no memory."""

import zlib
from collections.abc import Hashable, Iterable, Sequence
from itertools import pairwise
from typing import Any, SupportsIndex, TypeAlias

import attrs
import numpy as np
from numpy.typing import NDArray

Indices: TypeAlias = NDArray[np.intp]
Order: TypeAlias = range | Indices
Mask: TypeAlias = NDArray[np.bool_]
Floats: TypeAlias = NDArray[np.float64]


@attrs.frozen(eq=False)
class Inverse:
    """The place among `kept`, which is sorted, of an index below `size` that it has."""

    kept: Indices
    size: int

    def __len__(self) -> int:
        return self.size

    def __getitem__(self, index: int) -> int:
        return int(self.kept.searchsorted(index))


def as_indices(order: Order) -> Indices:
    """`order` as an array."""
    if not isinstance(order, range):
        return order
    if len(order) <= 1:  # a lone index may come with any step
        return np.array(order, np.intp)
    stop = order.start + len(order) * order.step
    return np.arange(order.start, stop, order.step, dtype=np.intp)


def as_ints(order: Order) -> list[int]:
    """`order` as Python ints."""
    if isinstance(order, range):
        return list(order)
    ints: list[int] = order.tolist()
    return ints


def as_slice(order: range) -> slice:
    """The slice that picks the same items as `order`."""
    if not order:
        return slice(0)
    if order.stop < 0:
        return slice(order.start, None, order.step)
    return slice(order.start, order.stop, order.step)


def compose(order: Order | Inverse, picks: Order) -> Order:
    """`[order[i] for i in picks]`.

    >>> compose(range(10, 20), np.array([3, 0]))
    array([13, 10])
    """
    if isinstance(order, Inverse):
        return order.kept.searchsorted(as_indices(picks))
    if isinstance(picks, range):
        return order[as_slice(picks)]
    if not isinstance(order, range):
        return order.take(picks)
    if order == range(len(order)):
        return picks
    if len(order) <= 1:
        return picks + order.start
    return picks * order.step + order.start


def bounds_of(sizes: Iterable[int] | Indices) -> Indices:
    """Where each of these sizes starts when laid end to end, and then their total.

    >>> bounds_of([2, 0, 3])
    array([0, 2, 2, 5])
    """
    if not isinstance(sizes, np.ndarray):
        sizes = np.fromiter(sizes, np.intp)
    bounds = np.zeros(len(sizes) + 1, np.intp)
    sizes.cumsum(out=bounds[1:])
    return bounds


def ranges_from(starts: Indices, sizes: Indices, step: int = 1) -> Indices:
    """So many indices from each start, end to end.

    >>> ranges_from(np.array([7, 2]), np.array([2, 3]))
    array([7, 8, 2, 3, 4])
    """
    indices: Indices = (starts - (sizes.cumsum() - sizes) * step).repeat(sizes)
    if step:
        indices += np.arange(0, len(indices) * step, step)
    return indices


def groups_at(bounds: Indices, order: Order) -> tuple[Indices, Indices]:
    """The indices within these of the groups between `bounds`, and how many each has.

    >>> groups_at(bounds_of([2, 3, 1]), np.array([2, 0]))
    (array([5, 0, 1]), array([1, 2]))
    """
    groups = as_indices(order)
    starts = bounds[groups]
    sizes = bounds[groups + 1] - starts
    return ranges_from(starts, sizes), sizes


def concatenated(orders: Sequence[Order]) -> Order:
    """One or more orders end to end. It is a range if `is_one_range`."""
    if is_one_range(orders):
        ranges = [order for order in orders if isinstance(order, range)]
        return range(ranges[0].start, ranges[-1].stop)
    return np.concatenate([as_indices(order) for order in orders])


def is_one_range(orders: Sequence[Order]) -> bool:
    """Whether these are rising ranges, each of which starts where the last stops."""
    ranges = [order for order in orders if isinstance(order, range)]
    rising = all(each.step == 1 and each.start <= each.stop for each in ranges)
    touching = all(a.stop == b.start for a, b in pairwise(ranges))
    return len(ranges) == len(orders) and rising and touching


def renumbered(
    order: Order, parts: Sequence[tuple[Hashable, int]], spans: dict[Hashable, range]
) -> Order:
    """Indices into `parts`, given by key and size, as indices into `spans`.

    Both lie end to end. A part that `spans` lacks is added to its end.

    >>> renumbered(np.array([0, 2]), [("b", 2), ("a", 1)], {"a": range(1)})
    array([1, 0])
    """
    end = next(reversed(spans.values()), range(0)).stop
    for key, size in parts:
        end = max(end, spans.setdefault(key, range(end, end + size)).stop)
    if len(parts) == 1:
        return compose(spans[parts[0][0]], order)
    bounds = bounds_of(size for _, size in parts)
    shifts = [spans[key].start for key, _ in parts] - bounds[:-1]
    if (shifts == shifts[0]).all():
        return compose(range(shifts[0], end), order)
    indices = as_indices(order)
    moved: Indices = indices + shifts[bounds.searchsorted(indices, "right") - 1]
    return moved


def evenly_spaced(size: int, most: int) -> Indices:
    """Up to `most` of the indices below `size`, the first and last among them.

    >>> evenly_spaced(10, 4), evenly_spaced(2, 4)
    (array([0, 3, 6, 9]), array([0, 1]))
    """
    if size <= most:
        return np.arange(size)
    stride, extra = divmod(size - 1, most - 1)  # so that no product overflows
    steps = np.arange(most)
    return steps * stride + steps * extra // (most - 1)


def spread(order: Order, count: int) -> Indices:
    """Up to `count` indices from all over `order`."""
    return as_indices(compose(order, evenly_spaced(len(order), count)))


def order_digest(order: Order, start: int = 0) -> int:
    """31 bits of a CRC-32 of `order`, going on from `start`.

    An arithmetic progression gives that of its length, first and last index, so a
    vast range costs nothing, and an array that equals one gives the same.
    """
    if len(order) == 0:
        return start
    if isinstance(order, range) or _is_progression(order):
        summary = b"%d %d %d" % (len(order), order[0], order[-1])
        return zlib.crc32(summary, start) & 2**31 - 1
    return zlib.crc32(np.ascontiguousarray(order, "<i8").data, start) & 2**31 - 1


def _is_progression(indices: Indices) -> bool:
    for part in (indices[:16], indices):  # a shuffled order is told by its start
        steps = np.diff(part)
        if (steps != steps[:1]).any():
            return False
    return True


def own_indices(name: str, given: Iterable[SupportsIndex]) -> Indices:
    """A private copy of a user's indices, which must be a flat run of integers."""
    if not isinstance(given, Iterable):
        raise TypeError(
            f"{name} must be a sequence of ints, not {type(given).__name__}"
        )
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
        raise IndexError(
            f"{name} holds an index that is out of range for any dataset"
        ) from None


def _index(name: str, item: Any) -> int:
    if getattr(item, "ndim", None) == 0:
        item = item.item()
    problem = f"{name} must be a flat sequence of ints, not of {type(item).__name__}"
    if isinstance(item, bool):
        raise TypeError(f"{problem}; turn a mask into indices with numpy.flatnonzero")
    if not isinstance(item, int):
        raise TypeError(problem)
    return item


def require_within(name: str, indices: Indices, size: int) -> None:
    """Raise `IndexError` unless every index is in `0 .. size-1`."""
    if len(indices) and not (indices.min() >= 0 and indices.max() < size):
        stray = indices[(indices < 0) | (indices >= size)][0]
        raise IndexError(
            f"{name} holds index {stray}, out of range for {size} samples; "
            f"an index must be at least 0 and below {size}"
        )
