"""Lean's generator and sort keys, as Lean states them. `permutation.py` is the fast form."""

from collections.abc import Iterable
from typing import TypeVar

from .arguments import natural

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
    state, pairs = natural("seed", seed), []
    for x in xs:
        state = lcg_next(state)
        pairs.append((state, x))
    return state, tuple(pairs)
