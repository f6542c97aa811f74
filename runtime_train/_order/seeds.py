"""Every random stream but Lean's shuffle: a hash of its purpose and its numbers.

Checkpoints depend on these values, so the derivation never changes.
"""

from collections.abc import Iterator, Sequence
from hashlib import shake_128
from itertools import repeat
from typing import Any

import numpy as np
from numpy.random import PCG64, Generator
from numpy.random.bit_generator import ISpawnableSeedSequence
from numpy.typing import DTypeLike, NDArray


def derive_bytes(count: int, purpose: str, *numbers: int) -> bytes:
    """SHAKE-128 of the purpose and the numbers in hex, with spaces between."""
    return shake_128(_text(purpose, numbers)).digest(count)


def _text(purpose: str, numbers: Sequence[int]) -> bytes:
    return " ".join([purpose, *map(hex, numbers)]).encode()


def derive_seed(purpose: str, *numbers: int) -> int:
    """A seed below 2**31, which every framework accepts."""
    return int.from_bytes(derive_bytes(4, purpose, *numbers), "little") >> 1


def derive_rng(purpose: str, *numbers: int) -> Generator:
    """A new PCG64 generator."""
    return Generator(PCG64(Key(purpose, numbers)))  # type: ignore[arg-type]


def derive_rngs(purpose: str, *numbers: int, lasts: list[int]) -> Iterator[Generator]:
    """`derive_rng` with each of `lasts` after the numbers, hashed in one go."""
    text = _text(purpose, numbers)
    hashes = b"".join(
        [shake_128(b"%b %#x" % (text, last)).digest(32) for last in lasts]
    )
    words = np.frombuffer(hashes, "<u8").astype(np.uint64).reshape(-1, 4)
    keys = map(Key, repeat(purpose), [(*numbers, last) for last in lasts], words)
    return map(Generator, map(PCG64, keys))  # type: ignore[arg-type]


def epoch_of(rng: Generator) -> int:
    """The epoch that a run made a sampler's generator for."""
    key = rng.bit_generator.seed_seq
    if not isinstance(key, Key) or key.purpose != "sampler":
        raise TypeError("this sampler needs the rng that a Run passes to it")
    return key.numbers[1]


class Key(ISpawnableSeedSequence):
    """Seeds a generator straight from the hash, which needs no more mixing."""

    _spawned = 0

    def __init__(
        self, purpose: str, numbers: Sequence[int], words: NDArray[Any] | None = None
    ) -> None:
        self.purpose = purpose
        self.numbers = numbers
        self._words = words  # what PCG64 will ask for, if it is known already

    def generate_state(
        self, n_words: int, dtype: DTypeLike = np.uint32
    ) -> NDArray[Any]:
        if self._words is not None and n_words == 4 and dtype is np.uint64:
            return self._words
        word = np.dtype(dtype).newbyteorder("<")
        state = derive_bytes(n_words * word.itemsize, self.purpose, *self.numbers)
        return np.frombuffer(state, word).astype(dtype)

    def spawn(self, n_children: int) -> list["Key"]:
        children = range(self._spawned, self._spawned + n_children)
        self._spawned += n_children
        return [Key(self.purpose, (*self.numbers, child)) for child in children]
