"""Replaying code that draws from a generator of its own."""

import random
from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

import numpy as np
import torch

from .._order.seeds import derive_seed
from .reachable import find

T = TypeVar("T")


class Kind(NamedTuple):
    """How to work one type of generator."""

    make: Callable[[int], Any]
    get_state: Callable[[Any], object]
    set_state: Callable[[Any, Any], object]
    seed: Callable[[Any, int], object]
    draw: Callable[[Any], int]  # 31 bits


def _set_bits(generator: np.random.Generator, state: Any) -> None:
    generator.bit_generator.state = state


def _seed_bits(generator: np.random.Generator, seed: int) -> None:
    _set_bits(generator, type(generator.bit_generator)(seed).state)


def _draw_torch(generator: torch.Generator) -> int:
    return int(torch.randint(2**31, (), generator=generator, device=generator.device))


_KINDS: dict[type, Kind] = {
    torch.Generator: Kind(
        lambda seed: torch.Generator().manual_seed(seed),
        torch.Generator.get_state,
        torch.Generator.set_state,
        torch.Generator.manual_seed,
        _draw_torch,
    ),
    np.random.Generator: Kind(
        np.random.default_rng,
        lambda generator: generator.bit_generator.state,
        _set_bits,
        _seed_bits,
        lambda generator: int(generator.integers(2**31)),
    ),
    np.random.RandomState: Kind(
        np.random.RandomState,
        lambda generator: generator.get_state(legacy=False),
        np.random.RandomState.set_state,
        np.random.RandomState.seed,
        lambda generator: int(generator.randint(2**31 - 1)),
    ),
    random.Random: Kind(
        random.Random,
        random.Random.getstate,
        random.Random.setstate,
        random.Random.seed,
        lambda generator: int(generator.getrandbits(31)),
    ),
}

# These are borrowed as the global generators, so they are nobody's own.
_GLOBAL = (
    torch.default_generator,
    getattr(random.seed, "__self__", None),
    getattr(np.random.rand, "__self__", None),
)


def kind_of(value: object) -> Kind | None:
    """How to work `value`, if it is a generator that can be seeded."""
    bases = type(value).__mro__
    if random.SystemRandom not in bases:
        for base in bases:
            if base in _KINDS:
                return _KINDS[base]
    return None


def draw_seed(generator: object = None) -> int:
    """31 bits from `generator`, or else from PyTorch's global one."""
    kind = kind_of(generator)
    if kind is None:
        return _draw_torch(torch.default_generator)
    return kind.draw(generator)


class HeldGenerators:
    """The generators that `owner` holds now."""

    def __init__(self, owner: object) -> None:
        self.by_path = {
            path: generator
            for path, generator in find(kind_of, owner).items()
            if not any(generator is each for each in _GLOBAL)
        }
        self._kinds = [
            (generator, kind)
            for generator in self.by_path.values()
            if (kind := kind_of(generator))
        ]

    def states(self) -> list[object]:
        """Where each one is."""
        return [kind.get_state(generator) for generator, kind in self._kinds]

    def restore(self, states: list[object]) -> None:
        """Put each one back."""
        for (generator, kind), state in zip(self._kinds, states, strict=True):
            kind.set_state(generator, state)

    def seed(self, seed: int) -> None:
        """Seed each one differently."""
        for path, (generator, kind) in zip(self.by_path, self._kinds, strict=True):
            kind.seed(generator, derive_seed(f"held{path}", seed))

    def call_seeded(self, seed: int, f: Callable[..., T], *arguments: object) -> T:
        """`f(*arguments)` with each one seeded, and then put back."""
        if not self._kinds:
            return f(*arguments)
        theirs = self.states()
        try:
            self.seed(seed)
            return f(*arguments)
        finally:
            self.restore(theirs)


def is_unseeded() -> bool:
    """Whether PyTorch's global generator has the 64 bits that it starts with."""
    return torch.initial_seed() >= 2**32
