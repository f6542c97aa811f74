"""Hypothesis strategies for datasets, loaders and runs."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any, TypeAlias

import numpy as np
from hypothesis import strategies as st

from .._arrays.trees import Tree
from .._collate.protocol import Collate
from .._order.mixture import mixture
from .._order.samplers import (
    ByBudget,
    balanced,
    by_length,
    in_order,
    reshuffled,
    weighted,
)
from .._run.epochs import Sampler
from .._run.pipeline import Transform
from .._run.run import Run
from ..dataset import Dataset
from ..loader import DataLoader

Datasets: TypeAlias = st.SearchStrategy[Dataset[Tree]]

seeds = st.integers(0, 2**31 + 5) | st.integers(0, 2**80)
batch_sizes = st.integers(1, 12) | st.sampled_from([31, 10**20])

_SMALL_INTS = st.integers(-99, 99)
_NO_TRANSFORM = st.none()


def datasets(
    samples: st.SearchStrategy[Tree] = _SMALL_INTS,
    *,
    min_size: int = 0,
    max_size: int = 30,
) -> Datasets:
    """Datasets of these samples, in each kind of storage that can hold them."""
    lists = st.lists(samples, min_size=min_size, max_size=max_size)
    return lists.flatmap(_holding)


@st.composite
def _holding(draw: st.DrawFn, xs: Sequence[Tree]) -> Dataset[Tree]:
    """A dataset that equals `Dataset.of_list(xs)`."""
    at = draw(st.integers(0, len(xs)))
    kinds = [
        Dataset.of_list(xs),
        Dataset.of_source(xs),
        Dataset.of_list(xs[::-1]).take(range(len(xs))[::-1]),
        Dataset.of_list(xs[:at]).append(Dataset.of_source(xs[at:])),
    ]
    if all(type(x) is int and abs(x) < 2**63 for x in xs):
        kinds.insert(1, Dataset.of_arrays(np.array(xs, np.int64)))
    return kinds[draw(st.integers(0, len(kinds) - 1))]


def loaders(data: Datasets | None = None) -> st.SearchStrategy[DataLoader[Tree]]:
    """Loaders with any settings but a batch size of 0; by default, over some ints."""
    if data is None:
        data = datasets(min_size=1)
    return st.builds(DataLoader, data, batch_sizes, st.booleans(), seeds, st.booleans())


@st.composite
def runs(
    draw: st.DrawFn,
    data: Datasets | None = None,
    *,
    collate: Collate[Tree, Tree] = list,
    transforms: st.SearchStrategy[Transform[Tree, Tree] | None] = _NO_TRANSFORM,
    sampled: bool = True,
    changed: bool = True,
) -> Run[Tree]:
    """Runs on one rank, shuffled or not or, if `sampled`, with a built-in sampler.

    If `changed`, some have changes made by `then`, which keep the dataset. By default a
    sample is its own index, so a batch shows what was drawn.
    """
    if data is None:
        data = st.integers(1, 16).map(range).flatmap(_holding)
    dataset = draw(data.filter(len))
    batch_size = draw(st.integers(1, 7))
    samplers = st.none() | _samplers(dataset.size) if sampled else st.none()
    sampler = draw(samplers)
    count = len(Run(DataLoader(dataset, 1), list, sampler=sampler))
    shuffle = sampler is None and draw(st.booleans())
    can_drop = count >= batch_size and not isinstance(sampler, ByBudget)
    drop_last = can_drop and draw(st.booleans())
    run: Run[Tree] = Run(
        DataLoader(dataset, batch_size, shuffle, draw(seeds), drop_last),
        collate,
        epochs=draw(st.integers(1, 4)),
        sampler=sampler,
        transform=draw(transforms),
    )
    changes = {
        "batch_size": st.integers(1, 7),
        "sampler": samplers,
        "skip": st.integers(0, 3),
        "without": st.lists(st.integers(0, dataset.size - 1), max_size=3),
    }
    at = 1
    for _ in range(draw(st.integers(0, 3 * changed))):
        at = draw(st.integers(at, max(at, len(run) - 1)))
        change: dict[str, Any] = draw(st.fixed_dictionaries({}, optional=changes))
        with suppress(ValueError):  # one that does not suit this run is left out
            run = run.then(at, **change)
    return run


def _samplers(size: int) -> st.SearchStrategy[Sampler]:
    def one_each(low: int, high: int) -> st.SearchStrategy[list[int]]:
        return st.lists(st.integers(low, high), min_size=size, max_size=size)

    return st.one_of(
        st.lists(st.integers(0, size - 1), min_size=1, max_size=20).map(in_order),
        st.builds(weighted, one_each(1, 9), st.integers(1, 20)),
        st.builds(weighted, one_each(1, 9), st.integers(1, size), st.just(False)),
        one_each(0, 2).map(balanced),
        one_each(0, 5).map(by_length),
        st.builds(by_length, one_each(0, 5), st.integers(5, 15)),
        st.just(reshuffled()),
        st.builds(mixture, st.just([1] * size), one_each(1, 9), st.integers(1, 20)),
        st.builds(mixture, st.just([size]), st.just([1]), st.integers(1, 20)),
    )
