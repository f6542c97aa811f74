"""Replaying code that draws from a generator of its own."""

import random
import sys
from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

import numpy as np

from .._arrays.frameworks import derives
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


def _draw_torch(generator: Any) -> int:
    randint = sys.modules["torch"].randint
    return int(randint(2**31, (), generator=generator, device=generator.device))


_TORCH = Kind(
    lambda seed: sys.modules["torch"].Generator().manual_seed(seed),
    lambda generator: generator.get_state(),
    lambda generator, state: generator.set_state(state),
    lambda generator, seed: generator.manual_seed(seed),
    _draw_torch,
)
_KINDS: dict[type, Kind] = {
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


def _is_global(generator: object) -> bool:
    """These are borrowed as the global generators, so they are nobody's own."""
    owners = [getattr(f, "__self__", None) for f in (random.seed, np.random.rand)]
    owners.append(getattr(sys.modules.get("torch"), "default_generator", None))
    return any(generator is each for each in owners)


def kind_of(value: object) -> Kind | None:
    """How to work `value`, if it is a generator that can be seeded."""
    if derives(type(value), "torch", "Generator"):
        return _TORCH
    bases = type(value).__mro__
    if random.SystemRandom not in bases:
        for base in bases:
            if base in _KINDS:
                return _KINDS[base]
    return None


class HeldGenerators:
    """The generators that `owner` holds now."""

    def __init__(self, owner: object) -> None:
        self.by_path = {
            path: generator
            for path, generator in find(kind_of, owner).items()
            if not _is_global(generator)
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


class Seeder:
    """Seeds what `owner` holds for each call, even if the first call creates it."""

    def __init__(self, owner: object) -> None:
        self._owner = owner
        self._held: HeldGenerators | None = None

    def call(self, seed: int, f: Callable[..., T], *arguments: object) -> T:
        """`f(*arguments)` with each generator seeded, and then put back."""
        if self._held is not None:
            return self._held.call_seeded(seed, f, *arguments)
        before = HeldGenerators(self._owner)
        result = before.call_seeded(seed, f, *arguments)
        self._held = HeldGenerators(self._owner)
        if self._held.by_path.keys() <= before.by_path.keys():
            return result
        # It made a generator on first use, which a later call would find seeded.
        return self._held.call_seeded(seed, f, *arguments)
