"""`reshuffled`: a new, independent order each epoch, at any size."""

from functools import partial

import attrs
import numpy as np
from numpy.random import Generator

from .._base.indices import Indices
from .._base.stored import stored
from . import draws
from .epoch import Computed
from .permutations import permuted
from .samplers import Settings

_SORTED_UP_TO = 2**18  # up to here a whole order takes a few milliseconds


def reshuffled() -> "Reshuffled":
    """Every sample once, in an order that is independent for each seed and epoch.

    Time and memory to reach a step depend on neither the epoch nor the dataset's size.
    """
    return Reshuffled()


@stored("reshuffled")
@attrs.frozen
class Reshuffled:
    """The sampler that `reshuffled` makes."""

    def __call__(self, loader: Settings, rng: Generator) -> Indices | Computed:
        size = len(loader.dataset)
        if size <= _SORTED_UP_TO:
            return draws.permutation(rng, size)
        key = rng.bit_generator.random_raw(1)
        return Computed(size, partial(permuted, key, np.array([size])))
