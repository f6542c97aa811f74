"""Replaying code that draws from a generator of its own."""

import pickle
import random
import sys
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple, TypeAlias, TypeVar

import numpy as np

from .._base.libraries import derives
from .._order.seeds import derive_seed
from .global_generators import call_seeded, call_unseeded, global_marks
from .reachable import find

T = TypeVar("T")
Twins: TypeAlias = Sequence[tuple[object, object]]


class Methods(NamedTuple):
    """How to work one type of generator."""

    like: Callable[[Any, int], Any]  # a new one with this seed, on the same device
    get_state: Callable[[Any], Any]
    set_state: Callable[[Any, Any], object]
    seed: Callable[[Any, int], object]
    draw: Callable[[Any], int]  # 31 bits
    comparable: Callable[[Any], object] = pickle.dumps  # of a state


def _set_bits(generator: np.random.Generator, state: Any) -> None:
    generator.bit_generator.state = state


def _seed_bits(generator: np.random.Generator, seed: int) -> None:
    _set_bits(generator, type(generator.bit_generator)(seed).state)


def _draw_torch(generator: Any) -> int:
    torch = sys.modules["torch"]  # whose `randint` differs between versions
    bits = torch.empty((), dtype=torch.int64, device=generator.device)
    return int(bits.random_(generator=generator)) % 2**31


_TORCH = Methods(
    lambda old, seed: sys.modules["torch"].Generator(old.device).manual_seed(seed),
    lambda generator: generator.get_state(),
    lambda generator, state: generator.set_state(state),
    lambda generator, seed: generator.manual_seed(seed),
    _draw_torch,
    lambda state: state.numpy().tobytes(),
)
_METHODS: dict[type, Methods] = {
    np.random.Generator: Methods(
        lambda old, seed: np.random.default_rng(seed),
        lambda generator: generator.bit_generator.state,
        _set_bits,
        _seed_bits,
        lambda generator: int(generator.integers(2**31)),
    ),
    np.random.RandomState: Methods(
        lambda old, seed: np.random.RandomState(seed),
        lambda generator: generator.get_state(legacy=False),
        np.random.RandomState.set_state,
        np.random.RandomState.seed,
        lambda generator: int(generator.randint(2**31 - 1)),
    ),
    random.Random: Methods(
        lambda old, seed: random.Random(seed),
        random.Random.getstate,
        random.Random.setstate,
        random.Random.seed,
        lambda generator: int(generator.getrandbits(31)),
        tuple,
    ),
}


def _is_global(generator: object) -> bool:
    """These are borrowed as the global generators, so they are nobody's own."""
    owners = [getattr(f, "__self__", None) for f in (random.seed, np.random.rand)]
    owners.append(getattr(sys.modules.get("torch"), "default_generator", None))
    return any(generator is each for each in owners)


def methods_of(value: object) -> Methods | None:
    """How to work `value`, if it is a generator that can be seeded."""
    if derives(type(value), "torch", "Generator"):
        return _TORCH
    bases = type(value).__mro__
    if random.SystemRandom not in bases:
        for base in bases:
            if base in _METHODS:
                return _METHODS[base]
    return None


class HeldGenerators:
    """The generators that `owner` holds now.

    Those in one state get one seed, and so do `twins`, which were in one state earlier.
    """

    def __init__(self, owner: object, twins: Twins = ()) -> None:
        found = find(methods_of, owner, shared=True)
        self.by_path = {path: g for path, g in found.items() if not _is_global(g)}
        self._held = [(g, m) for g in self.by_path.values() if (m := methods_of(g))]
        marks = dict(zip(map(id, self.by_path.values()), self.marks(), strict=True))
        for first, other in twins:
            if id(first) in marks and id(other) in marks:
                marks[id(other)] = marks[id(first)]
        first_paths: dict[object, str] = {}
        self._seeded_as = list(
            map(first_paths.setdefault, marks.values(), self.by_path)
        )

    @property
    def twins(self) -> Twins:
        """Each one that is seeded as an earlier one is, after that one."""
        firsts = (self.by_path[path] for path in self._seeded_as)
        pairs = zip(firsts, self.by_path.values(), strict=True)
        return [(first, other) for first, other in pairs if first is not other]

    def states(self) -> list[object]:
        """Where each one is."""
        return [methods.get_state(generator) for generator, methods in self._held]

    def marks(self) -> list[object]:
        """The states, in a form that can be compared and hashed."""
        return [m.comparable(m.get_state(generator)) for generator, m in self._held]

    def restore(self, states: list[object]) -> None:
        """Put each one back."""
        for (generator, methods), state in zip(self._held, states, strict=True):
            methods.set_state(generator, state)

    def seed(self, seed: int) -> None:
        """Seed each one from this and its path."""
        for path, (generator, methods) in zip(self._seeded_as, self._held, strict=True):
            methods.seed(generator, derive_seed(f"held{path}", seed))

    def call_seeded(self, seed: int, f: Callable[[], T]) -> T:
        """`f()` with each one seeded, and then put back."""
        if not self._held:
            return f()
        theirs = self.states()
        try:
            self.seed(seed)
            return f()
        finally:
            self.restore(theirs)


class Seeder:
    """Calls code that draws from the global generators, or those that `owner` holds."""

    def __init__(self, owner: object, twins: Twins = ()) -> None:
        self.has_drawn = False  # in `watch`
        self._search = owner, twins
        self._held: HeldGenerators | None = None

    def call(self, seed: int, f: Callable[..., T], *arguments: object) -> T:
        """`f(*arguments)` with every generator seeded, and then put back."""
        return self._call(seed, partial(call_seeded, seed, f, *arguments))

    def call_on_thread(self, seed: int, f: Callable[..., T], *arguments: object) -> T:
        """`call`, but a draw from a global generator is a `GeneratorsNeededError`."""
        return self._call(seed, partial(call_unseeded, f, *arguments))

    def watch(self, f: Callable[..., T], *arguments: object) -> T:
        """`f(*arguments)` with nothing seeded, noting whether it draws."""
        if self.has_drawn:
            return f(*arguments)
        is_first = self._held is None
        held = self._held = self._held or HeldGenerators(*self._search)
        before = global_marks(), held.marks()
        result = f(*arguments)
        if is_first:  # it may have made one
            held = self._held = HeldGenerators(*self._search)
        self.has_drawn = (global_marks(), held.marks()) != before
        return result

    def __reduce__(self) -> tuple[object, ...]:
        return Seeder, self._search

    def _call(self, seed: int, f: Callable[[], T]) -> T:
        if self._held is not None:
            return self._held.call_seeded(seed, f)
        before, globals_before = HeldGenerators(*self._search), len(global_marks())
        result = before.call_seeded(seed, f)
        self._held = HeldGenerators(*self._search)
        made_none = self._held.by_path.keys() <= before.by_path.keys()
        if made_none and len(global_marks()) == globals_before:
            return result
        # It made a generator, or began to use a device. A later call finds that seeded.
        return self._held.call_seeded(seed, f)
