"""Runs of consecutive values from anywhere in a flat array, gathered in one call."""

import math
from collections.abc import Callable
from typing import TypeAlias

import numpy as np

from .._base.indices import Indices
from .numpy_arrays import Host

Runs: TypeAlias = Callable[[Indices], Host]

WIDTHS_KEPT = 4096  # making a `Runs` costs as much as a small gather, so some are kept


def runs_of(values: Host, shape: tuple[int, ...], step: int = 1) -> Runs:
    """From some starts to a new array of the values from each, in this shape.

    It raises `IndexError` for a run that would reach past the end. With a `step` of
    -1, starts count back from the last run.

    >>> runs_of(np.arange(9), (3,))(np.array([5, 0])).tolist()
    [[5, 6, 7], [0, 1, 2]]
    """
    size = math.prod(shape)
    if not shape and step == 1 and values.flags.aligned:
        return values.take  # which is twice as fast, but would copy any other array
    if not shape:
        return values[::step].__getitem__
    if not size:
        return lambda starts: np.empty((len(starts), *shape), values.dtype)
    # As one opaque item, a run is copied in half the time of a sliding window's row.
    run = np.dtype((values.dtype, shape))
    count = max(len(values) - size + 1, 0)
    opaque = np.dtype((np.void, run.itemsize))
    every: Host = np.ndarray(count, opaque, values, 0, values.itemsize)[::step]
    return lambda starts: every[starts].view(run)
