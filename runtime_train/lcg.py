"""Lean's generator and its shuffle, as Lean states them."""

from collections.abc import Iterable
from typing import TypeVar

from ._base.arguments import natural

T = TypeVar("T")

MULTIPLIER = 1103515245
INCREMENT = 12345
MODULUS = 2**31


def lcg_next(s: int) -> int:
    """Lean's `lcgNext`: one step of the generator.

    >>> lcg_next(0), lcg_next(12345)
    (12345, 1406932606)
    """
    return (MULTIPLIER * natural("seed", s) + INCREMENT) % MODULUS


def shuffle_pairs(seed: int, xs: Iterable[T]) -> tuple[int, tuple[tuple[int, T], ...]]:
    """Lean's `shufflePairs`: the last state, and each element keyed by one more step.

    >>> shuffle_pairs(0, "ab")
    (1406932606, ((12345, 'a'), (1406932606, 'b')))
    """
    state = natural("seed", seed)
    pairs = []
    for x in xs:
        state = lcg_next(state)
        pairs.append((state, x))
    return state, tuple(pairs)


def shuffle(seed: int, xs: Iterable[T]) -> tuple[int, list[T]]:
    """Lean's `shuffle`: the last state, and the elements by ascending key.

    `Dataset.shuffle` gives this by vector operations, and a law ties the two.

    >>> shuffle(0, range(10))
    (551188310, [0, 4, 9, 2, 8, 6, 5, 7, 1, 3])
    """
    state, pairs = shuffle_pairs(seed, xs)
    by_key = sorted(pairs, key=lambda pair: pair[0])
    return state, [x for _, x in by_key]
