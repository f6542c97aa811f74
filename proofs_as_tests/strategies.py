"""What the laws range over."""

from collections import namedtuple

import numpy as np
from hypothesis import strategies as st
from hypothesis.extra import numpy as npst

from runtime_train import (
    DataLoader,
    Dataset,
    Run,
    balanced,
    by_length,
    in_order,
    weighted,
)

Pair = namedtuple("Pair", "left right")


def of_array(xs):
    return Dataset.of_arrays(np.array(xs, np.int64))


makers = st.sampled_from([Dataset.of_list, of_array])
lists = st.lists(st.integers(-99, 99), max_size=30)
nonempty_lists = st.lists(st.integers(-99, 99), min_size=1, max_size=30)
datasets = st.builds(lambda make, xs: make(xs), makers, lists)
nonempty_datasets = st.builds(lambda make, xs: make(xs), makers, nonempty_lists)
seeds = st.integers(0, 2**31 + 5) | st.integers(0, 2**80)
batch_sizes = st.integers(1, 12) | st.sampled_from([31, 10**20])
loaders = st.builds(
    DataLoader, nonempty_datasets, batch_sizes, st.booleans(), seeds, st.booleans()
)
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


def samplers(size):
    def per_sample(low, high):
        return st.lists(st.integers(low, high), min_size=size, max_size=size)

    return st.one_of(
        st.lists(st.integers(0, size - 1), min_size=1, max_size=20).map(in_order),
        st.builds(weighted, per_sample(1, 9), st.integers(1, 20)),
        st.builds(weighted, per_sample(1, 9), st.integers(1, size), st.just(False)),
        per_sample(0, 2).map(balanced),
        per_sample(0, 5).map(by_length),
        st.just(every_other),
    )


@st.composite
def runs(draw, plain=False):
    """Runs over the samples `0 .. size-1`."""
    size, batch_size = draw(st.integers(1, 16)), draw(st.integers(1, 7))
    sampler = None if plain else draw(st.none() | samplers(size))
    dataset = draw(makers)(range(size))
    count = len(Run(DataLoader(dataset, 1), list, sampler=sampler))
    shuffle = sampler is None and draw(st.booleans())
    loader = DataLoader(
        dataset,
        batch_size,
        shuffle,
        draw(seeds),
        count >= batch_size and draw(st.booleans()),
    )
    transform = None if plain else draw(st.sampled_from([None, jitter]))
    return Run(
        loader,
        list,
        epochs=draw(st.integers(1, 4)),
        sampler=sampler,
        transform=transform,
    )
