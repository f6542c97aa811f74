"""Samplers draw with the right frequencies, and the same draws in every release."""

import itertools
from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from runtime_train import (
    DataLoader,
    Dataset,
    Run,
    Shard,
    balanced,
    by_length,
    in_order,
    weighted,
)

from .strategies import seeds


def draws(sampler, size, *, batch_size=10**9, epochs=1, seed=0):
    loader = DataLoader(Dataset.of_source(range(size)), batch_size, seed=seed)
    return [step.indices for step in Run(loader, list, epochs=epochs, sampler=sampler)]


def assert_frequencies(outcomes, probabilities):
    counts, total = Counter(outcomes), len(outcomes)
    assert counts.keys() <= probabilities.keys()
    for outcome, p in probabilities.items():
        assert abs(counts[outcome] - total * p) <= 4 * (total * p * (1 - p)) ** 0.5, (
            outcome
        )


@given(st.lists(st.integers(0, 9), min_size=1), seeds)
def test_in_order_repeats_its_indices(indices, seed):
    assert draws(in_order(indices), 10, epochs=2, seed=seed) == [tuple(indices)] * 2


@pytest.mark.parametrize("scale", [1, 1e-320, 2e307])
def test_weighted_draws_in_proportion(scale):
    (drawn,) = draws(weighted([0, scale, 0, 3 * scale, 6 * scale, 0], 100_000), 6)
    assert_frequencies(drawn, {1: 0.1, 3: 0.3, 4: 0.6})


def test_successive_weighted_draws_are_independent():
    (drawn,) = draws(weighted([1, 3], 100_000), 2)
    pairs = list(zip(drawn[::2], drawn[1::2], strict=True))
    assert_frequencies(
        pairs, {(0, 0): 1 / 16, (0, 1): 3 / 16, (1, 0): 3 / 16, (1, 1): 9 / 16}
    )


def test_without_replacement_each_draw_is_in_proportion_among_the_rest():
    p = {0: 0.1, 2: 0.3, 3: 0.6}
    expected = {
        (i, j): p[i] * p[j] / (1 - p[i]) for i, j in itertools.permutations(p, 2)
    }
    assert_frequencies(
        draws(weighted([1, 0, 3, 6], 2, replacement=False), 4, epochs=6000), expected
    )


@given(st.lists(st.floats(1e-9, 1e9), min_size=1, max_size=20), seeds)
def test_without_replacement_draws_no_sample_twice(weights, seed):
    (drawn,) = draws(weighted(weights, replacement=False), len(weights), seed=seed)
    assert sorted(drawn) == list(range(len(weights)))


def test_balanced_makes_labels_equally_likely_and_their_samples_too():
    (drawn,) = draws(balanced(["a", "b", "b", "c", "b", "b"], 100_000), 6)
    assert_frequencies(
        drawn, {0: 1 / 3, 3: 1 / 3} | dict.fromkeys([1, 2, 4, 5], 1 / 12)
    )


@given(st.lists(st.integers(0, 300), min_size=1, max_size=40), st.integers(1, 8), seeds)
def test_by_length_batches_every_sample_once_with_its_neighbours(
    lengths, batch_size, seed
):
    batches = draws(by_length(lengths), len(lengths), batch_size=batch_size, seed=seed)
    assert sorted(i for batch in batches for i in batch) == list(range(len(lengths)))
    full = sorted(
        sorted(lengths[i] for i in batch)
        for batch in batches
        if len(batch) == batch_size
    )
    assert all(a[-1] <= b[0] for a, b in itertools.pairwise(full))


def test_by_length_orders_batches_at_random_and_fills_the_short_one_at_random():
    batches = draws(by_length(range(7)), 7, batch_size=2, epochs=3000)
    assert_frequencies(
        [batch[0] for batch in batches[3::4]], dict.fromkeys(range(7), 1 / 7)
    )
    shortest = [
        int(np.argmin([batch[0] for batch in batches[at : at + 3]]))
        for at in range(0, 12000, 4)
    ]
    assert_frequencies(shortest, dict.fromkeys(range(3), 1 / 3))


@pytest.mark.parametrize(
    ("sampler", "pinned"),
    [
        (weighted([1, 2, 3, 4, 5, 6]), [(4, 3, 3, 2), (5, 3), (5, 5, 2, 5), (3, 5)]),
        (
            weighted([1, 2, 3, 4, 5, 6], 4, replacement=False),
            [(3, 4, 5, 2), (3, 4, 1, 0)],
        ),
        (balanced([0, 0, 0, 0, 0, 1]), [(5, 3, 4, 2), (5, 3), (5, 5, 1, 5), (4, 5)]),
        (by_length([5, 1, 4, 1, 9, 2]), [(1, 5, 2, 0), (4, 3), (5, 2, 0, 4), (3, 1)]),
    ],
)
def test_draws_are_pinned(sampler, pinned):
    assert draws(sampler, 6, batch_size=4, epochs=2, seed=7) == pinned


def test_step_seeds_and_transform_streams_are_pinned():
    loader = DataLoader(Dataset.of_list(range(4)), 2, seed=7)
    step = Run(
        loader,
        list,
        epochs=2,
        shard=Shard(1, 2),
        transform=lambda _, rng: rng.bit_generator.random_raw(),
    )[3]
    assert (step.seed, step.batch) == (262293159, [12728680485014300946])
