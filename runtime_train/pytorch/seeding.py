"""Replaying code that draws from the global `random`, NumPy and PyTorch CPU generators."""

import random
from collections.abc import Callable
from typing import Any, Generic, TypeVar

import attrs
import numpy as np
import torch
from numpy.random import mtrand

from ..arguments import function
from ..run import Transform

T = TypeVar("T")
U = TypeVar("U")


_NUMPY = mtrand._rand  # the generator behind `np.random.rand` and the rest
_SMALL = np.random.PCG64(0)
_SPARES: list[np.random.MT19937] = []  # slow to make, and nested calls need one each


def call_seeded(seed: int, f: Callable[[T], U], argument: T) -> U:
    """`f(argument)` with the global generators seeded from 31 bits, and afterwards put back as they were."""
    generator = torch.default_generator  # `torch.manual_seed` would reseed CUDA too
    python_state, torch_state = random.getstate(), generator.get_state()
    theirs, ours = mtrand.get_bit_generator(), _SPARES.pop() if _SPARES else np.random.MT19937(0)
    # Copying NumPy's state out and back takes longer than a cheap batch, so its bit generator is
    # swapped instead. A swap drops a cached normal, which is first read beside a small state.
    _NUMPY._bit_generator = _SMALL
    cached: Any = _NUMPY.get_state(legacy=False)
    try:
        mtrand.set_bit_generator(ours)
        np.random.seed(seed)
        random.seed(seed)
        generator.manual_seed(seed + 2**31)  # given NumPy's seed, it would draw NumPy's numbers
        return f(argument)
    finally:
        random.setstate(python_state)
        generator.set_state(torch_state)
        mtrand.set_bit_generator(theirs)
        if cached["has_gauss"]:
            np.random.set_state({**theirs.state, "has_gauss": 1, "gauss": cached["gauss"]})
        _SPARES.append(ours)


def seeded(f: Callable[[T], U]) -> Transform[T, U]:
    """A transform of a one-argument function that draws from the global generators.

    They are seeded for each sample, so it replays on any number of ranks and workers.
    """
    function("f", f, "a torchvision transform")
    return _Seeded(f)


@attrs.frozen
class _Seeded(Generic[T, U]):
    f: Callable[[T], U]

    def __call__(self, sample: T, /, *, rng: np.random.Generator) -> U:
        return call_seeded(rng.bit_generator.random_raw() >> 33, self.f, sample)
