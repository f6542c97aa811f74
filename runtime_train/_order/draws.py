"""Random draws that give the same indices on every machine and NumPy version.

They use only the generator's raw words, IEEE arithmetic and sorts of distinct keys.
NumPy may change its distributions, and its `log` and its order of ties differ between
processors.
"""

from typing import TypeAlias

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from .._base.indices import Floats, Indices

Words: TypeAlias = NDArray[np.uint64]


def permutation(rng: Generator, size: int) -> Indices:
    """`0 .. size-1` in a random order."""
    return _ascending(_words(rng, size))


def with_replacement(rng: Generator, weights: Floats, count: int) -> Indices:
    """`count` independent draws, each in proportion to the weights."""
    totals = weights.cumsum()
    words = _words(rng, count)
    words.sort()  # ascending points are found in cache, which repays the reshuffle
    drawn: Indices = totals.searchsorted(_unit(words) * totals[-1], "right")
    return drawn.take(permutation(rng, count))


def without_replacement(rng: Generator, weights: Floats, count: int) -> Indices:
    """The first `count` to arrive, after exponential waits at the weights' rates."""
    candidates = weights.nonzero()[0]
    with np.errstate(over="ignore"):
        waits = -_log(_unit(_words(rng, len(candidates)))) / weights[candidates]
    arrivals = _ascending(waits.view(np.uint64))  # positive floats sort as their bits
    return candidates.take(arrivals[:count])


def _words(rng: Generator, count: int) -> Words:
    return rng.bit_generator.random_raw(count)


def _unit(words: Words) -> Floats:
    """Uniform between 0 and 1, and never either."""
    return ((words >> 11) | 1).astype(np.float64) * 2.0**-53


def _ascending(keys: Words) -> Indices:
    """`argsort` by all but the keys' lowest bits, which the index overwrites."""
    low = np.uint64(2 ** len(keys).bit_length() - 1)
    keys &= ~low
    keys |= np.arange(len(keys), dtype=np.uint64)
    keys.sort()
    keys &= low
    return keys.view(np.int64).astype(np.intp, copy=False)


def _log(x: Floats) -> Floats:
    """The natural logarithm to 12 digits, by the series for 2 atanh((m-1) / (m+1))."""
    exponent = np.frexp(x * 1.4142135623730951)[1] - 1
    mantissa = np.ldexp(x, -exponent)
    z = (mantissa - 1) / (mantissa + 1)
    square = z * z
    series = np.full_like(z, 2 / 15)
    for odd in range(13, 0, -2):
        series *= square
        series += 2 / odd
    logarithm: Floats = z * series + exponent * 0.6931471805599453
    return logarithm
