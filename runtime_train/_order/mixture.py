"""`mixture`: parts of a dataset interleaved in exact shares."""

import math
from collections.abc import Iterable, Sequence
from fractions import Fraction
from functools import partial
from typing import SupportsIndex

import attrs
import numpy as np
from numpy.random import Generator

from .._base.arguments import natural
from .._base.indices import Indices, Order, bounds_of, compose, evenly_spaced
from .._base.stored import stored
from .cuts import Even
from .draws import Words
from .epoch import Computed
from .per_sample import shares
from .permutations import permuted, subkeys
from .samplers import Settings, draw_count
from .seeds import derive_rng, epoch_of

_HALF = np.uint64(32)
_LOW = np.uint64(2**32 - 1)


def mixture(
    sizes: Iterable[SupportsIndex], weights: Iterable[object], count: int | None = None
) -> "Mixture":
    """`count` samples an epoch from a `concat` of parts of these sizes.

    In every prefix of the run, a part's share is off by fewer samples than there are
    parts. A part repeats nothing until all of it has been drawn, across epochs too.
    """
    own_sizes = tuple(natural("a size in sizes", size) for size in sizes)
    if 0 in own_sizes:
        raise ValueError(
            f"part {own_sizes.index(0)} of the mixture has size 0, so nothing can be "
            "drawn from it; leave it out of sizes and weights"
        )
    own_shares = shares("weights", weights)
    if len(own_shares) != len(own_sizes):
        raise ValueError(
            f"there are {len(own_shares)} weights for {len(own_sizes)} sizes; "
            "give one of each for every part"
        )
    return Mixture(own_sizes, own_shares, draw_count(count, sum(own_sizes)))


@stored("mixture")
@attrs.frozen
class Mixture:
    """The sampler that `mixture` makes. Its epochs are pieces of one endless stream."""

    sizes: tuple[int, ...]
    shares: tuple[Fraction, ...]
    count: int

    def __call__(self, loader: Settings, rng: Generator) -> Computed:
        if sum(self.sizes) != len(loader.dataset):
            raise ValueError(
                f"the mixture's sizes add up to {sum(self.sizes)}, but the dataset has "
                f"{len(loader.dataset)} samples; split each part first, then concat "
                "them and give their sizes"
            )
        # The next epoch begins with the samples that this one drops.
        used = Even.of(self.count, loader.batch_size, loader.drop_last).stop
        start = epoch_of(rng) * used
        if start + self.count > 2**63:
            raise ValueError("a mixture can draw at most 2**63 samples in a run")
        keys = derive_rng("mixture", loader.seed).bit_generator.random_raw(
            len(self.sizes)
        )
        return Computed(self.count, partial(_Stream(self, keys).at, start))

    def require_parts(self, sizes: Sequence[int], order: Order) -> None:
        """Refuse parts of these sizes that `order` does not keep apart."""
        if len(sizes) < 2 or sorted(sizes) != sorted(self.sizes):
            return
        positions = evenly_spaced(len(order), 256)
        ours = bounds_of(self.sizes).searchsorted(positions, "right").tolist()
        theirs = bounds_of(sizes).searchsorted(compose(order, positions), "right")
        if len(set(zip(ours, theirs.tolist(), strict=True))) > len(set(ours)):
            raise ValueError(
                "the dataset's parts are shuffled, or joined in another order than "
                "sizes, so the shares would be wrong; pass the concat as it is"
            )


class _Stream:
    """Positions are dealt to the parts down a binary tree, by `floor(p * share)`.

    Each level puts a count off by less than one, and the tree has log2(parts) levels.
    """

    def __init__(self, mixture: Mixture, keys: Words) -> None:
        self._keys = keys
        self._sizes = np.array(mixture.sizes)
        self._starts = bounds_of(mixture.sizes)
        drawn = [part for part, share in enumerate(mixture.shares) if share]
        # Empty leaves go first, as a first child's share can be 0 but not 1.
        empty = 2 ** (len(drawn) - 1).bit_length() - len(drawn)
        self._leaves = np.array([0] * empty + drawn)
        level = [Fraction(0)] * empty + [mixture.shares[part] for part in drawn]
        self._levels: list[Words] = []
        while len(level) > 1:
            pairs = list(zip(level[::2], level[1::2], strict=True))
            self._levels.insert(0, np.array(list(map(_first_share, pairs)), np.uint64))
            level = [first + second for first, second in pairs]

    def at(self, start: int, positions: Indices) -> Indices:
        """The index drawn at each of these positions after `start`."""
        turns = (positions + start).astype(np.uint64)  # among those that reach the node
        nodes = np.zeros_like(positions)
        for first_shares in self._levels:
            share = first_shares[nodes]
            firsts = _high_product(turns, share)
            fraction = turns * share
            is_second = fraction + share >= fraction  # no carry, so the floor stays
            turns = np.where(is_second, turns - firsts, firsts)
            nodes = 2 * nodes + is_second
        parts = self._leaves[nodes]
        sizes = self._sizes[parts]
        passes, places = np.divmod(turns.astype(np.intp), sizes)
        keys = subkeys(self._keys[parts], passes)
        indices: Indices = self._starts[parts] + permuted(keys, sizes, places)
        return indices


def _first_share(pair: Sequence[Fraction]) -> int:
    """In 64-bit fixed point, rounded up so that 3 in 10 is 3 at the tenth position."""
    first, second = pair
    if not first:
        return 0
    return min(math.ceil(first / (first + second) * 2**64), 2**64 - 1)


def _high_product(a: Words, b: Words) -> Words:
    """`a * b >> 64`, from the products of their halves."""
    a_high, a_low = a >> _HALF, a & _LOW
    b_high, b_low = b >> _HALF, b & _LOW
    middle = a_high * b_low + (a_low * b_low >> _HALF)
    carried = a_low * b_high + (middle & _LOW)
    product: Words = a_high * b_high + (middle >> _HALF) + (carried >> _HALF)
    return product
