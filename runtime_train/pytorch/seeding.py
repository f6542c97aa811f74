"""`seeded`: a transform of a function that draws from the global generators."""

from collections.abc import Callable
from typing import Generic, TypeVar

import attrs
from numpy.random import Generator

from .._base.arguments import function
from .._run.pipeline import Transform
from .._seeding.global_generators import call_seeded

T = TypeVar("T")
U = TypeVar("U")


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
