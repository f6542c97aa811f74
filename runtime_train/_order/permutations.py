"""Keyed permutations of any size, of which any one item can be worked out alone.

Checkpoints depend on these values, so they never change.
"""

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from .._base.indices import Indices
from .draws import Words

Halves = NDArray[np.uint32]

_RANKED_UP_TO = 64  # a Feistel network on so few values is far from uniform
_GOLDEN = np.uint64(0x9E3779B97F4A7C15)
_ROUNDS = 10
_POWERS_OF_2 = 2 ** np.arange(63)


def subkeys(keys: Words, numbers: Indices) -> Words:
    """Unrelated keys for each number: that output of SplitMix64, seeded by the key."""
    words: Words = keys + (numbers.astype(np.uint64) + np.uint64(1)) * _GOLDEN
    words = (words ^ words >> np.uint64(30)) * np.uint64(0xBF58476D1CE4E5B9)
    words = (words ^ words >> np.uint64(27)) * np.uint64(0x94D049BB133111EB)
    return words ^ words >> np.uint64(31)


_MULTIPLIERS = subkeys(np.zeros(1, np.uint64), np.arange(_ROUNDS)).astype(np.uint32) | 1


def permuted(keys: Words, sizes: Indices, positions: Indices) -> Indices:
    """For each position, where the permutation of its key and size sends it.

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
