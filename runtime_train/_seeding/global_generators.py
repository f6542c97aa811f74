"""Replaying code that draws from the global `random`, NumPy and PyTorch generators.

They belong to the whole process, so one thread at a time may borrow them.
"""

import os
import random
import sys
import threading
from collections.abc import Callable
from typing import Any, TypeVar, TypeVarTuple

import numpy as np
from numpy.random.mtrand import get_bit_generator, set_bit_generator

T = TypeVar("T")
Ts = TypeVarTuple("Ts")

_lock = threading.RLock()
_spares: list[np.random.MT19937] = []  # slow to make, and nested calls need one each
_watched = threading.local()


class GeneratorsNeededError(Exception):
    """Code in `call_unseeded` may have drawn from the global generators."""


def _renew_lock() -> None:
    global _lock
    _lock = threading.RLock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_renew_lock)


class _Snapshot:
    """Where the generators are. NumPy's is kept whole, so must be swapped out."""

    def __init__(self) -> None:
        self.python = random.getstate()
        self.bit_generator = get_bit_generator()
        self.numpy: Any = np.random.get_state(legacy=False)
        self.torch = [(each, each.get_state()) for each in _torch_generators()]

    def restore(self) -> None:
        random.setstate(self.python)
        set_bit_generator(self.bit_generator)
        if self.numpy["has_gauss"]:  # a swap drops the cached normal
            np.random.set_state(self.numpy)
        for generator, state in self.torch:
            generator.set_state(state)

    def contents(self) -> tuple[object, ...]:
        numbers = [np.asarray(part).tobytes() for part in self.numpy["state"].values()]
        tensors = [state.numpy().tobytes() for _, state in self.torch]
        if self.numpy["bit_generator"] != "MT19937":  # others hold very large ints
            return self.python, repr(self.numpy), tensors
        return self.python, numbers, self.numpy["has_gauss"], tensors


def _torch_generators() -> list[Any]:
    """PyTorch's CPU generator, if it is imported. `manual_seed` would seed CUDA too."""
    generator = getattr(sys.modules.get("torch"), "default_generator", None)
    if generator is None:
        return []
    return [generator]


def torch_seed(seed: int) -> int:
    """What `call_seeded` gives PyTorch. With NumPy's, it would draw NumPy's numbers."""
    return seed + 2**31


def _seed(seed: int, bit_generator: np.random.MT19937) -> None:
    set_bit_generator(bit_generator)
    np.random.seed(seed)
    random.seed(seed)
    for generator in _torch_generators():
        generator.manual_seed(torch_seed(seed))


def call_seeded(seed: int, f: Callable[[*Ts], T], *arguments: *Ts) -> T:
    """`f(*arguments)` with the generators seeded from 31 bits, and then put back."""
    if getattr(_watched, "active", False):
        raise GeneratorsNeededError
    with _lock:
        theirs = _Snapshot()
        ours = _spares.pop() if _spares else np.random.MT19937(0)
        try:
            _seed(seed, ours)
            return f(*arguments)
        finally:
            theirs.restore()
            _spares.append(ours)


def call_unseeded(f: Callable[[*Ts], T], *arguments: *Ts) -> T:
    """`f(*arguments)`, or `GeneratorsNeededError` if anything drew meanwhile."""
    with _lock:
        before = _Snapshot().contents()
        _watched.active = True
        try:
            result = f(*arguments)
        finally:
            _watched.active = False
        if _Snapshot().contents() != before:
            raise GeneratorsNeededError
    return result


class Stream:
    """Global generators of one's own, which go on from one call to the next."""

    def __init__(self, seed: int) -> None:
        self._seed = seed
        self._ours: _Snapshot | None = None

    def call(self, f: Callable[[*Ts], T], *arguments: *Ts) -> T:
        """`f(*arguments)` with these in place of the process's."""
        with _lock:
            theirs = _Snapshot()
            try:
                if self._ours is None:
                    _seed(self._seed, np.random.MT19937(0))
                else:
                    self._ours.restore()
                return f(*arguments)
            finally:
                self._ours = _Snapshot()
                theirs.restore()
