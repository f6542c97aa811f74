"""Every random stream but Lean's shuffle: a hash of its purpose and its numbers.

Checkpoints depend on these values, so the derivation never changes.
"""

import hashlib
from typing import Any

import numpy as np
from numpy.random.bit_generator import ISpawnableSeedSequence
from numpy.typing import DTypeLike, NDArray


def derive_bytes(count: int, purpose: str, *numbers: int) -> bytes:
    """SHAKE-128 of the purpose and the numbers in hex, with spaces between."""
    return hashlib.shake_128(" ".join([purpose, *map(hex, numbers)]).encode()).digest(
        count
    )


def derive_seed(purpose: str, *numbers: int) -> int:
    """A seed below 2**31, which every framework accepts."""
    return int.from_bytes(derive_bytes(4, purpose, *numbers), "little") >> 1


def derive_rng(purpose: str, *numbers: int) -> np.random.Generator:
    """A new PCG64 generator."""
    bits = np.random.PCG64(Key(purpose, *numbers))  # type: ignore[arg-type]
    return np.random.Generator(bits)


def derive_rngs(
    purpose: str, seed: int, epoch: int, positions: list[int]
) -> list[np.random.Generator]:
    """`derive_rng` for each position."""
    return [derive_rng(purpose, seed, epoch, position) for position in positions]


def epoch_of(rng: np.random.Generator) -> int:
    """The epoch that a run made a sampler's generator for."""
    key = rng.bit_generator.seed_seq
    if not isinstance(key, Key) or key.purpose != "sampler":
        raise TypeError("this sampler needs the rng that a Run passes to it")
    return key.numbers[1]


class Key(ISpawnableSeedSequence):
    """Seeds a generator straight from the hash, which needs no more mixing."""

    def __init__(self, purpose: str, *numbers: int) -> None:
        self.purpose = purpose
        self.numbers = numbers
        self._spawned = 0

    def generate_state(
        self, n_words: int, dtype: DTypeLike = np.uint32
    ) -> NDArray[Any]:
        word = np.dtype(dtype).newbyteorder("<")
        state = derive_bytes(n_words * word.itemsize, self.purpose, *self.numbers)
        return np.frombuffer(state, word).astype(dtype)

    def spawn(self, n_children: int) -> list["Key"]:
        children = range(self._spawned, self._spawned + n_children)
        self._spawned += n_children
        return [Key(self.purpose, *self.numbers, child) for child in children]
