"""The order that `lcg.shuffle` gives, by vector operations."""

import timeit
from collections.abc import Callable, Iterator
from functools import cache, partial

import numpy as np
from numpy.typing import NDArray

from .._base.indices import Indices, Order, as_indices, compose
from ..lcg import INCREMENT, MODULUS, MULTIPLIER

BLOCK = 2**14  # keys are made this many at a time, which stays in cache

# The state after i + 1 steps from `s` is `_SCALES[i] * s + _OFFSETS[i]`. uint32 wraps
# modulo 2**32, which keeps the low 31 bits right.
_SCALES = np.full(BLOCK, MULTIPLIER, np.uint32).cumprod(dtype=np.uint32)
_SUMS = _SCALES.cumsum(dtype=np.uint32) - _SCALES + np.uint32(1)
_OFFSETS = _SUMS * np.uint32(INCREMENT)


def shuffle_refusal(size: int) -> str | None:
    """Why `size` samples cannot be shuffled, if so: past the period, keys repeat."""
    if size <= MODULUS:
        return None
    return (
        f"cannot shuffle {size} samples, as the limit is 2**31; "
        "use a Run with sampler=reshuffled()"
    )


def shuffled_order(seed: int, order: Order) -> tuple[int, Indices]:
    """The generator's last state, and the indices of `order` by ascending key.

    >>> shuffled_order(0, range(10))
    (551188310, array([0, 4, 9, 2, 8, 6, 5, 7, 1, 3]))
    """
    size = len(order)
    if size == 0:
        return seed, as_indices(order)
    if size <= BLOCK:
        return lcg_jump(seed, size), packed_sort(seed, order)
    refusal = shuffle_refusal(size)
    if refusal:
        raise ValueError(refusal)
    return lcg_jump(seed, size), _faster_sort()(seed, order)


def lcg_jump(seed: int, steps: int) -> int:
    """The state after `steps` steps, by the closed form of the geometric series."""
    scale = pow(MULTIPLIER, steps, (MULTIPLIER - 1) * MODULUS)
    return (scale * seed + (scale - 1) // (MULTIPLIER - 1) * INCREMENT) % MODULUS


def _key_blocks(seed: int, size: int) -> Iterator[tuple[slice, NDArray[np.uint32]]]:
    """The keys a block at a time, each with its positions."""
    for start in range(0, size, BLOCK):
        keys = _SCALES[: size - start] * (seed % MODULUS)
        keys += _OFFSETS[: size - start]
        keys &= MODULUS - 1
        yield slice(start, start + len(keys)), keys
        seed = keys.item(-1)


def packed_sort(seed: int, order: Order) -> Indices:
    """By one vectorised sort of words that hold a key above its index."""
    if len(order) and _largest(order) >= 2**32:
        return as_indices(compose(order, packed_sort(seed, range(len(order)))))
    words = np.empty(len(order), "<i8")
    for cut, keys in _key_blocks(seed, len(order)):
        halves = words[cut].view("<u4")
        halves[::2] = as_indices(order[cut])
        halves[1::2] = keys
    words.sort()
    words &= 2**32 - 1
    return words.astype(np.intp, copy=False)


def _largest(order: Order) -> int:
    if isinstance(order, range):
        return max(order[0], order[-1])
    return order.item(order.argmax())  # `max` has thrice the overhead


def radix_sort(seed: int, order: Order) -> Indices:
    """With no comparisons.

    The low k bits of up to 2**k consecutive keys are distinct, so one scatter sorts by
    those bits. A stable sort of the other 16 or fewer, which NumPy does by radix,
    finishes the job.
    """
    bits = max((len(order) - 1).bit_length(), 15)
    low = np.uint32(2**bits - 1)
    slots = np.full(2**bits, MODULUS, np.uint32)
    for cut, keys in _key_blocks(seed, len(order)):
        positions = np.arange(cut.start, cut.stop, dtype=np.uint32)
        slots[keys & low] = keys & ~low | positions
    slots = slots[slots < MODULUS]
    slots = slots.take((slots >> bits).astype(np.uint16).argsort(kind="stable"))
    return as_indices(compose(order, (slots & low).astype(np.intp)))


@cache
def _faster_sort() -> Callable[[int, Order], Indices]:
    """The one that suits this processor, timed once. Both give the same order.

    The packed sort wins wherever NumPy's vector sort works well. Some processors have
    none, and on AMD Zen 4 it runs on a microcoded instruction; NumPy has no call that
    tells them from the rest.
    """
    packed, radix = (
        min(timeit.repeat(partial(sort, 0, range(2**15)), repeat=3, number=1))
        for sort in (packed_sort, radix_sort)
    )
    if 3 * radix < packed:  # so small a trial flatters the radix sort
        return radix_sort
    return packed_sort
