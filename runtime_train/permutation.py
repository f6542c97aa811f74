"""The order that sorting `shuffle_pairs` gives, in a few vector operations."""

import timeit
from collections.abc import Callable
from functools import cache, partial

import numpy as np
from numpy.typing import NDArray

from .lcg import INCREMENT, MODULUS, MULTIPLIER
from .orders import Indices

Keys = NDArray[np.uint32]

TABLE_SIZE = 2**13  # up to here keys come from a table, and the packed sort is always used

# The state after i + 1 steps from `s` is `_SCALES[i] * s + _OFFSETS[i]`. uint32 wraps modulo
# 2**32, which keeps the low 31 bits right.
_SCALES = np.full(TABLE_SIZE, MULTIPLIER, np.uint32).cumprod(dtype=np.uint32)
_OFFSETS = (_SCALES.cumsum(dtype=np.uint32) - _SCALES + np.uint32(1)) * np.uint32(INCREMENT)


def shuffle_refusal(size: int) -> str | None:
    """Why `size` samples cannot be shuffled, if so: past the generator's period, keys repeat."""
    if size <= MODULUS:
        return None
    return f"cannot shuffle {size} samples, as the limit is 2**31; split the dataset first"


def shuffled_order(seed: int, size: int) -> tuple[int, Indices]:
    """The generator's last state, and `0 .. size-1` by ascending key.

    >>> shuffled_order(0, 10)
    (551188310, array([0, 4, 9, 2, 8, 6, 5, 7, 1, 3]))
    """
    if refusal := shuffle_refusal(size):
        raise ValueError(refusal)
    if size == 0:
        return seed, np.empty(0, np.intp)
    keys = lcg_keys(seed, size)
    sort = packed_sort if size <= TABLE_SIZE else _faster_sort()
    return int(keys[-1]), sort(keys)


def lcg_jump(seed: int, steps: int) -> int:
    """The state after `steps` steps, by the closed form of the geometric series."""
    scale = pow(MULTIPLIER, steps, (MULTIPLIER - 1) * MODULUS)
    return (scale * seed + (scale - 1) // (MULTIPLIER - 1) * INCREMENT) % MODULUS


def lcg_keys(seed: int, size: int) -> Keys:
    """The next `size` states. Past the table, one jump doubles the number known."""
    keys = np.empty(size, np.uint32)
    known, scale, offset = TABLE_SIZE, int(_SCALES[-1]), int(_OFFSETS[-1])
    np.add(_SCALES[:size] * (seed % MODULUS), _OFFSETS[:size], keys[:known])
    while known < size:
        block = keys[known : 2 * known]
        np.multiply(keys[: len(block)], scale, block)
        block += offset
        known, scale, offset = 2 * known, scale * scale % MODULUS, (scale + 1) * offset % MODULUS
    keys &= MODULUS - 1
    return keys


def packed_sort(keys: Keys) -> Indices:
    """`argsort`, as one vectorised sort of words that hold a key above its index."""
    halves = np.empty(2 * len(keys), "<u4")
    halves[::2] = np.arange(len(keys), dtype=np.uint32)
    halves[1::2] = keys
    words = halves.view("<i8")
    words.sort()
    words &= MODULUS - 1
    return words.astype(np.intp, copy=False)


def radix_sort(keys: Keys) -> Indices:
    """`argsort` for consecutive states of the generator, with no comparisons.

    The low k bits of up to 2**k of them are distinct, so one scatter sorts by those bits. A
    stable sort of the other 16 or fewer, which NumPy does by radix, finishes the job.
    """
    bits = max((len(keys) - 1).bit_length(), 15)
    low = np.uint32(2**bits - 1)
    slots = np.full(2**bits, MODULUS, np.uint32)
    slots[keys & low] = keys & ~low | np.arange(len(keys), dtype=np.uint32)
    slots = slots[slots < MODULUS]
    slots = slots.take((slots >> bits).astype(np.uint16).argsort(kind="stable"))
    order: Indices = (slots & low).astype(np.intp)
    return order


@cache
def _faster_sort() -> Callable[[Keys], Indices]:
    """The quicker of the two on this processor, timed once. Both give the same order.

    The packed sort wins wherever NumPy's vector sort works well. On AMD Zen 4 that sort runs on a
    microcoded instruction, and NumPy has no call that tells such a processor from the next.
    """
    keys = lcg_keys(0, 2**15)

    def seconds(sort: Callable[[Keys], Indices]) -> float:
        return min(timeit.repeat(partial(sort, keys), repeat=3, number=1))

    return min((packed_sort, radix_sort), key=seconds)
