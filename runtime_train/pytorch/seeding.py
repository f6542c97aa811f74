"""Seeds from PyTorch's generators, and `seeded`, for code that draws from them."""

import copy
from collections.abc import Callable
from typing import Generic, TypeVar

import attrs
import torch
from numpy.random import Generator

from .._base.arguments import function
from .._run.pipeline import Transform
from .._seeding.global_generators import call_seeded, with_own_generators
from .._seeding.held_generators import methods_of

T = TypeVar("T")
U = TypeVar("U")


def draw_seed(generator: object) -> int:
    """31 bits from `generator`, or else from PyTorch's global one."""
    methods = methods_of(generator)
    if methods is None:
        return draw_seed(torch.default_generator)
    return with_own_generators(lambda: methods.draw(generator))


def next_seed(generator: object) -> int:
    """What `draw_seed` would give, with nothing drawn."""
    return draw_seed(copy.deepcopy(generator or torch.default_generator))


def seeded(f: Callable[[T], U]) -> Transform[T, U]:
    """A transform of a one-argument function that draws from the global generators.

    They are seeded for each sample, so it replays on any number of ranks and workers.
    """
    function("f", f, "a torchvision transform")
    return _Seeded(f)


@attrs.frozen
class _Seeded(Generic[T, U]):
    f: Callable[[T], U]

    def __call__(self, sample: T, /, rng: Generator) -> U:
        return call_seeded(rng.bit_generator.random_raw() >> 33, self.f, sample)

    def __reduce__(self) -> tuple[object, ...]:
        return seeded, (self.f,)


seeded.__module__ = "runtime_train.pytorch"
