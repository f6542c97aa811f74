"""What the laws range over."""

from collections import namedtuple

import attrs
import numpy as np
from hypothesis import strategies as st
from hypothesis.extra import numpy as npst

from runtime_train import DataLoader, Dataset, testing
from runtime_train.testing.strategies import batch_sizes, seeds

__all__ = ["batch_sizes", "seeds"]

Pair = namedtuple("Pair", "left right")


def of_array(xs):
    return Dataset.of_arrays(np.array(xs, np.int64))


makers = st.sampled_from([Dataset.of_list, of_array])
lists = st.lists(st.integers(-99, 99), max_size=30)
datasets = testing.datasets()
nonempty_datasets = testing.datasets(min_size=1)
loaders = testing.loaders()
any_loaders = st.builds(
    DataLoader, datasets, st.integers(0, 12), st.booleans(), seeds, st.booleans()
)

numeric_dtypes = st.sampled_from(
    ["?", "i1", "u1", "i4", "i8", "u8", "f2", "f4", "f8", "c8"]
).map(np.dtype)
row_shapes = npst.array_shapes(min_dims=0, max_dims=2, min_side=0, max_side=3)


def nested(leaves):
    return st.recursive(
        leaves,
        lambda inner: (
            st.lists(inner, min_size=1, max_size=3).map(tuple)
            | st.builds(Pair, inner, inner)
            | st.dictionaries(st.sampled_from("abc"), inner, min_size=1)
        ),
        max_leaves=4,
    )


@st.composite
def tables(draw, dtypes=numeric_dtypes, text=True):
    """`(size, tree)`: a nested structure of columns that have `size` rows."""
    size = draw(st.integers(1, 9))
    columns = npst.arrays(dtypes, row_shapes.map(lambda shape: (size, *shape)))
    if text:
        columns |= npst.arrays("U2", size) | npst.arrays("M8[s]", size)
    return size, draw(nested(columns))


def jitter(sample, rng):
    return int(sample), int(rng.integers(2**40))


def every_other(loader, rng):
    return rng.permutation(loader.dataset.size)[::2]


def poisson(loader, rng):
    """Three batches, which may be empty."""
    size = loader.dataset.size
    chosen = rng.random((3, size)) < min(loader.batch_size / size, 1) / 2
    return [np.flatnonzero(row)[: loader.batch_size] for row in chosen]


@st.composite
def runs(draw, plain=False, changed=True):
    """Runs over the samples `0 .. size-1`; unless `plain`, with any sampler."""
    if plain:
        return draw(testing.runs(sampled=False, changed=False))
    options = {"transforms": st.sampled_from([None, jitter])}
    if draw(st.integers(0, 5)) < 5:
        return draw(testing.runs(changed=changed, **options))
    run = draw(testing.runs(sampled=False, changed=False, **options))
    loader = attrs.evolve(run.loader, shuffle=False, drop_last=False)
    sampler = draw(st.sampled_from([every_other, poisson]))
    return attrs.evolve(run, loader=loader, sampler=sampler)


# Lean's theorems hold for samples of any type.
anything = st.recursive(
    st.none() | st.booleans() | st.integers() | st.text(max_size=3) | st.just(()),
    lambda inner: nested(inner) | st.lists(inner, max_size=3),
    max_leaves=4,
)
