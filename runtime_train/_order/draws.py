"""Random draws that give the same indices on every machine and NumPy version.

They use only raw words, IEEE arithmetic and sorts of distinct keys. NumPy may change
its distributions, and its `log` and its order of ties differ between processors.
Checkpoints depend on these values, so they never change.
"""

from typing import TypeAlias

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from .._base.indices import Floats, Indices

Words: TypeAlias = NDArray[np.uint64]
Halves: TypeAlias = NDArray[np.uint32]

_RANKED_UP_TO = 64  # a Feistel network on so few values is far from uniform
_GOLDEN = np.uint64(0x9E3779B97F4A7C15)
_ROUNDS = 10
_POWERS_OF_2 = 2 ** np.arange(63)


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


def subkeys(keys: Words, numbers: Indices) -> Words:
    """Unrelated keys for each number: that output of SplitMix64, seeded by the key."""
    words: Words = keys + (numbers.astype(np.uint64) + np.uint64(1)) * _GOLDEN
    words = (words ^ words >> np.uint64(30)) * np.uint64(0xBF58476D1CE4E5B9)
    words = (words ^ words >> np.uint64(27)) * np.uint64(0x94D049BB133111EB)
    return words ^ words >> np.uint64(31)


_MULTIPLIERS = subkeys(np.zeros(1, np.uint64), np.arange(_ROUNDS)).astype(np.uint32) | 1


def permuted(keys: Words, sizes: Indices, positions: Indices) -> Indices:
    """For each position, where the permutation of its key and size sends it.

    It costs the same whatever the size, as no other position is worked out.
    `keys` and `sizes` have one item for all the positions, or one for each.

    >>> keys, sizes = np.array([7], np.uint64), np.array([100])
    >>> sorted(permuted(keys, sizes, np.arange(100))) == list(range(100))
    True
    """
    tiny = sizes <= _RANKED_UP_TO
    if not tiny.any():
        return _walked(keys, sizes, positions)
    if tiny.all():
        return _ranked(keys, sizes, positions)
    indices = np.empty_like(positions)
    for chosen in (tiny, ~tiny):
        indices[chosen] = permuted(keys[chosen], sizes[chosen], positions[chosen])
    return indices


def _ranked(keys: Words, sizes: Indices, positions: Indices) -> Indices:
    """The rank of a position's hash among those of all positions, which all differ."""
    own = subkeys(keys, positions)
    ranks = np.zeros_like(positions)
    for other in np.arange(sizes.max())[:, None]:
        ranks += (subkeys(keys, other) < own) & (other < sizes)
    return ranks


def _walked(keys: Words, sizes: Indices, positions: Indices) -> Indices:
    """A permutation of the next power of 2, applied until it lands below the size."""
    bits = _POWERS_OF_2.searchsorted(sizes)
    indices = _feistel(keys, bits, positions)
    astray = np.flatnonzero(indices >= sizes)
    while len(astray):
        own = astray if len(keys) > 1 else slice(None)
        indices[astray] = _feistel(keys[own], bits[own], indices[astray])
        astray = astray[indices[astray] >= sizes[own]]
    return indices


def _feistel(keys: Words, bits: Indices, values: Indices) -> Indices:
    """Each half in turn is flipped by a hash of the other, which can be undone."""
    low_bits = bits // 2
    low = (values & (1 << low_bits) - 1).astype(np.uint32)
    high = (values >> low_bits).astype(np.uint32)
    low_shift = (32 - low_bits).astype(np.uint32)
    high_shift = (32 - (bits - low_bits)).astype(np.uint32)
    key = keys.astype(np.uint32), (keys >> np.uint64(32)).astype(np.uint32)
    for first, second in _MULTIPLIERS.reshape(-1, 2, 1):
        low ^= _hashed(high, key, first) >> low_shift
        high ^= _hashed(low, key, second) >> high_shift
    permutation: Indices = high.astype(np.intp) << low_bits | low
    return permutation


def _hashed(half: Halves, key: tuple[Halves, Halves], multiplier: Halves) -> Halves:
    """Its top bits depend on all the bits of the half and of the key."""
    hashed = half ^ key[0]
    hashed *= multiplier
    hashed ^= hashed >> np.uint32(15)
    hashed += key[1]
    hashed *= np.uint32(0x846CA68B)
    return hashed


def shuffled_within(rng: Generator, positions: Indices, sizes: Indices) -> Indices:
    """The rows `0 .. len(positions)-1`, each run of these sizes in a random order.

    A row is ranked by a hash of its position, so other runs have no effect on it.
    """
    key = rng.bit_generator.random_raw(1)
    runs = np.repeat(np.arange(len(sizes), dtype=np.uint64), sizes)  # at most 2**15
    words = subkeys(key, positions) >> np.uint64(47) | runs << np.uint64(17)
    words = words << np.uint64(32) | np.arange(len(positions), dtype=np.uint64)
    words.sort()
    return words.astype(np.uint32).astype(np.intp)
