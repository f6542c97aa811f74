"""Replaying code that draws from the global `random`, NumPy and PyTorch generators.

They belong to the whole process, so one thread at a time may borrow them.
"""

import ctypes
import multiprocessing
import os
import random
import sys
import threading
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any, TypeVar, TypeVarTuple

import numpy as np
from numpy.random.mtrand import get_bit_generator, set_bit_generator

T = TypeVar("T")
Ts = TypeVarTuple("Ts")

_MT19937_BYTES = 625 * 4  # its documented state: 624 words and a position

_lock = threading.RLock()
_spares: list[np.random.MT19937] = []  # slow to make, and nested calls need one each
_watched = threading.local()


class GeneratorsNeededError(Exception):
    """Code in `call_unseeded` may have drawn from the global generators."""


def with_own_generators(f: Callable[[], T]) -> T:
    """`f()`, once no other thread has borrowed the generators."""
    with _lock:
        return f()


def _renew_lock() -> None:
    global _lock
    _lock = threading.RLock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_renew_lock)


class _Snapshot:
    """Where the generators were. Taking it may move NumPy's, until it is restored."""

    def __init__(self) -> None:
        self.python = random.getstate()
        self.bit_generator = get_bit_generator()
        self.numpy = _numpy_state()
        self.torch = [(each, each.get_state()) for each in _torch_generators()]

    def restore(self) -> None:
        random.setstate(self.python)
        set_bit_generator(self.bit_generator)
        np.random.set_state(self.numpy)
        for generator, state in self.torch:
            generator.set_state(state)


def _numpy_state() -> Any:
    """For `set_state`. With MT19937, this is faster than `get_state`."""
    bits = _numpy_bits()
    if isinstance(bits, str):
        return np.random.get_state(legacy=False)
    *key, position = memoryview(bits).cast("I").tolist()
    normal = np.random.standard_normal()
    was_cached = _numpy_bits() == bits
    return "MT19937", key, position, was_cached, normal if was_cached else 0.0


def _numpy_bits() -> bytes | str:
    bits = get_bit_generator()
    if type(bits) is np.random.MT19937:
        return ctypes.string_at(bits.ctypes.state_address, _MT19937_BYTES)
    return repr(bits.state)


def global_marks() -> list[object]:
    """Values that change when a global generator moves. They are quick to read."""
    tensors = [each.get_state().numpy().tobytes() for each in _torch_generators()]
    return [random.getstate(), _numpy_bits(), *tensors]


def _torch_generators() -> list[Any]:
    """The CPU's, and those of any accelerator that is in use. None is initialised."""
    torch = sys.modules.get("torch")
    if torch is None or not hasattr(torch, "mps"):  # it may be in mid-import
        return []
    generators = [torch.default_generator]
    for devices in (torch.cuda, torch.xpu):
        if devices.is_initialized():
            generators += devices.default_generators
    mps = torch.mps
    has_mps = torch.backends.mps.is_available() and not multiprocessing.parent_process()
    if has_mps and mps.current_allocated_memory():
        state = {"get_state": mps.get_rng_state, "set_state": mps.set_rng_state}
        generators.append(SimpleNamespace(**state, manual_seed=mps.manual_seed))
    return generators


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
        before = _exact_marks()
        _watched.active = True
        try:
            result = f(*arguments)
        finally:
            _watched.active = False
        if _exact_marks() != before:
            raise GeneratorsNeededError
    return result


def _exact_marks() -> list[object]:
    """These also tell when NumPy has only handed out the normal that it had cached."""
    state: Any = np.random.get_state(legacy=False)
    return [*global_marks(), state["has_gauss"]]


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
