"""Random draws that give the same indices on every machine and NumPy version.

They use only the generator's raw words, IEEE arithmetic and sorts of distinct keys. NumPy may
change its distributions, and its `log` and its order of ties differ between processors.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from .orders import Indices

Floats = NDArray[np.float64]


def permutation(rng: np.random.Generator, size: int) -> Indices:
    """`0 .. size-1` in a random order."""
    return _ascending(_words(rng, size))


def with_replacement(rng: np.random.Generator, weights: Floats, count: int) -> Indices:
    """`count` independent draws, each in proportion to the weights."""
    totals = weights.cumsum()
    words = _words(rng, count)
    words.sort()  # ascending points are found in cache, so sorting and reshuffling is the faster way
    drawn: Indices = totals.searchsorted(_unit(words) * totals[-1], "right")
    return drawn.take(permutation(rng, count))


def without_replacement(rng: np.random.Generator, weights: Floats, count: int) -> Indices:
    """The first `count` to arrive, when each sample waits an exponential time at its weight's rate."""
    candidates = weights.nonzero()[0]
    with np.errstate(over="ignore"):
        waits = -_log(_unit(_words(rng, len(candidates)))) / weights[candidates]
    return candidates.take(_ascending(waits.view(np.uint64))[:count])  # positive floats sort as bits


def _words(rng: np.random.Generator, count: int) -> NDArray[np.uint64]:
    return rng.bit_generator.random_raw(count)


def _unit(words: NDArray[np.uint64]) -> Floats:
    """Uniform between 0 and 1, and never either."""
    return ((words >> 11) | 1).astype(np.float64) * 2.0**-53


def _ascending(keys: NDArray[np.uint64]) -> Indices:
    """`argsort` by all but the keys' lowest bits, which are overwritten with the index."""
    low = np.uint64(2 ** len(keys).bit_length() - 1)
    keys &= ~low
    keys |= np.arange(len(keys), dtype=np.uint64)
    keys.sort()
    keys &= low
    return keys.view(np.int64).astype(np.intp, copy=False)


def _log(x: Floats) -> Any:
    """The natural logarithm to 12 digits, by the series for 2 atanh((m - 1) / (m + 1))."""
    exponent = np.frexp(x * 1.4142135623730951)[1] - 1
    mantissa = np.ldexp(x, -exponent)
    z = (mantissa - 1) / (mantissa + 1)
    square, series = z * z, np.full_like(z, 2 / 15)
    for odd in range(13, 0, -2):
        series *= square
        series += 2 / odd
    return z * series + exponent * 0.6931471805599453
