"""`mixture`: parts of a dataset interleaved in exact shares."""

import math
from collections.abc import Iterable, Sequence, Sized
from fractions import Fraction
from functools import lru_cache, partial
from typing import Any, NamedTuple, SupportsIndex

import attrs
import numpy as np
from numpy.random import Generator

from .._base.arguments import natural
from .._base.indices import Indices, bounds_of
from .._base.stored import Reduced, reduced, stored
from .draws import Words, permuted, subkeys
from .epoch import Computed, Even, Settings
from .per_sample import shares
from .samplers import draw_count
from .seeds import derive_rng, epoch_of

_HALF = np.uint64(32)
_LOW = np.uint64(2**32 - 1)


def mixture(
    parts: Iterable[Sized] | Iterable[SupportsIndex],
    weights: Iterable[object],
    count: int | None = None,
) -> "Mixture":
    """`count` samples an epoch from a `concat` of these datasets, or of these sizes.

    After every step, a part's share is off by fewer samples than there are parts.
    A part repeats nothing until all of it has been drawn, across epochs too.
    """
    given: tuple[Any, ...] = tuple(parts)
    datasets = given if all(hasattr(part, "split_at") for part in given) else ()
    given = tuple(map(len, datasets)) or given
    sizes = tuple(natural("a part that is not a Dataset", size) for size in given)
    if 0 in sizes:
        raise ValueError(
            f"part {sizes.index(0)} of the mixture has size 0, so nothing can be "
            "drawn from it; leave it out of parts and weights"
        )
    own_shares = shares("weights", weights)
    if len(own_shares) != len(sizes):
        raise ValueError(
            f"there are {len(own_shares)} weights for {len(sizes)} parts; "
            "give one for each part"
        )
    return Mixture(sizes, own_shares, draw_count(count, sum(sizes)), datasets)


class Start(NamedTuple):
    """Where in a run a mixture takes over."""

    epoch: int = 0
    position: int = 0  # in that epoch
    drawn: int = 0  # how far the stream has come by then
    offsets: tuple[int, ...] = ()  # what each part has given, less its share of `drawn`


@stored("mixture")
@attrs.frozen
class Mixture:
    """The sampler that `mixture` makes. Its epochs are pieces of one endless stream."""

    sizes: tuple[int, ...]
    shares: tuple[Fraction, ...]
    count: int
    datasets: tuple[Any, ...] = attrs.field(default=(), eq=False, repr=False)
    start: Start = attrs.field(default=Start(), repr=False)

    def __call__(self, loader: Settings, rng: Generator) -> Computed:
        if sum(self.sizes) != len(loader.dataset):
            raise ValueError(
                f"the mixture's sizes add up to {sum(self.sizes)}, but the dataset has "
                f"{len(loader.dataset)} samples; split each part first, then concat "
                "them and mix those"
            )
        first = self._drawn_before(loader, epoch_of(rng))
        if first + self.count > 2**63:
            raise ValueError("a mixture can draw at most 2**63 samples in a run")
        bits = derive_rng("mixture", loader.seed).bit_generator
        at = partial(self._at, bits.random_raw(len(self.sizes)), first)
        return Computed(self.count, at, in_turns=len(self.sizes) > 1)

    def _drawn_before(self, loader: Settings, epoch: int) -> int:
        """An epoch begins with the samples that the one before it dropped."""
        start = self.start
        if epoch == start.epoch:
            return start.drawn - start.position
        rest, whole = (
            Even.of(count, loader.batch_size, loader.drop_last).stop
            for count in (max(self.count - start.position, 0), self.count)
        )
        return start.drawn + rest + (epoch - start.epoch - 1) * whole

    def _at(self, keys: Words, first: int, positions: Indices) -> Indices:
        """The index drawn at each of these positions after the stream's `first`."""
        parts, turns = _dealer(self.shares).deal(positions + first)
        if self.start.offsets:
            turns += np.take(self.start.offsets, parts)
        sizes = np.take(self.sizes, parts)
        passes, places = np.divmod(turns, sizes)
        own = permuted(subkeys(keys.take(parts), passes), sizes, places)
        indices: Indices = bounds_of(self.sizes).take(parts) + own
        return indices

    def progress(self, loader: Settings, epoch: int, position: int) -> list[int]:
        """How far the stream has come at this place, and then each part."""
        drawn = self._drawn_before(loader, epoch) + position
        given = _dealer(self.shares).dealt(drawn)
        for part, offset in enumerate(self.start.offsets):
            given[part] += offset
        return [drawn, *given]

    def going_on(self, progress: list[int], epoch: int, position: int) -> "Mixture":
        """It, taking over at this place from a mixture that made this progress."""
        drawn, *given = progress
        given += [0] * (len(self.sizes) - len(given))
        dealt = _dealer(self.shares).dealt(drawn)
        offsets = tuple(a - b for a, b in zip(given, dealt, strict=True))
        return attrs.evolve(self, start=Start(epoch, position, drawn, offsets))

    def __reduce__(self) -> Reduced:
        return reduced(
            "mixture", sizes=self.sizes, shares=self.shares, count=self.count
        )


class _Dealer:
    """Deals positions to the parts down a binary tree, by `floor(p * share)`.

    Each level puts the count in any stretch off by less than one, and the tree has
    log2(parts) levels.
    """

    def __init__(self, shares: Sequence[Fraction]) -> None:
        self._parts = len(shares)
        drawn = [part for part, share in enumerate(shares) if share]
        # Empty leaves go first, as a first child's share can be 0 but not 1.
        empty = 2 ** (len(drawn) - 1).bit_length() - len(drawn)
        self._leaves = np.array([0] * empty + drawn)
        level = [Fraction(0)] * empty + [shares[part] for part in drawn]
        self._levels: list[Words] = []
        while len(level) > 1:
            pairs = list(zip(level[::2], level[1::2], strict=True))
            self._levels.insert(0, np.array(list(map(_first_share, pairs)), np.uint64))
            level = [first + second for first, second in pairs]

    def deal(self, positions: Indices) -> tuple[Indices, Indices]:
        """The part that each position goes to, and how many went there before it."""
        turns = positions.astype(np.uint64)  # among those that reach the node
        nodes = np.zeros_like(positions)
        for first_shares in self._levels:
            share = first_shares.take(nodes)
            firsts = _high_product(turns, share)
            fraction = turns * share
            is_second = fraction + share >= fraction  # no carry, so the floor stays
            turns = np.where(is_second, turns - firsts, firsts)
            nodes = 2 * nodes + is_second
        return self._leaves.take(nodes), turns.astype(np.intp)

    def dealt(self, count: int) -> list[int]:
        """How many of the first `count` positions each part gets."""
        counts = np.array([count], np.uint64)
        for first_shares in self._levels:
            firsts = _high_product(counts, first_shares)
            counts = np.column_stack([firsts, counts - firsts]).ravel()
        by_part = dict(zip(self._leaves.tolist(), counts.tolist(), strict=True))
        return [by_part.get(part, 0) for part in range(self._parts)]


_dealer = lru_cache(8)(_Dealer)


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
