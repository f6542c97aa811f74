"""Replaying code that draws from the global `random`, NumPy and PyTorch generators."""

import random
import sys
from collections.abc import Callable
from typing import TypeVar, TypeVarTuple

import numpy as np

U = TypeVar("U")
Ts = TypeVarTuple("Ts")


def call_seeded(seed: int, f: Callable[[*Ts], U], *arguments: *Ts) -> U:
    """`f(*arguments)` with the global generators seeded from 31 bits, then put back.

    PyTorch's is the CPU's, and only if PyTorch is imported.
    """
    generator = getattr(sys.modules.get("torch"), "default_generator", None)
    python_state = random.getstate()
    numpy_state = np.random.get_state(legacy=False)
    torch_state = generator and generator.get_state()
    try:
        np.random.seed(seed)
        random.seed(seed)
        if generator:  # given NumPy's seed, it would draw NumPy's numbers
            generator.manual_seed(seed + 2**31)
        return f(*arguments)
    finally:
        random.setstate(python_state)
        np.random.set_state(numpy_state)
        if generator:
            generator.set_state(torch_state)
