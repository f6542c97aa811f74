"""`reshuffled`, `mixture` and token budgets: right at any size, and pinned."""

import itertools
from collections import Counter

import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from runtime_train import (
    DataLoader,
    Dataset,
    Run,
    Shard,
    by_length,
    mixture,
    reshuffled,
)
from runtime_train._order.draws import permuted, subkeys
from runtime_train._order.epoch import BLOCK

from .strategies import seeds
from .test_sampler_laws import assert_frequencies, draws

SORTED = 2**18  # past this, `reshuffled` computes its indices


def run_of(sampler, size, batch_size, seed=0, **options):
    drop_last = options.pop("drop_last", False)
    loader = DataLoader(
        Dataset.of_source(range(size)), batch_size, False, seed, drop_last
    )
    return Run(loader, list, sampler=sampler, **options)


@given(st.integers(1, 300), seeds)
@example(SORTED, 0)
@example(SORTED + 1, 0)
@example(2 * SORTED, 0)
def test_reshuffled_is_a_bijection(size, seed):
    (drawn,) = draws(reshuffled(), size, seed=seed)
    assert sorted(drawn) == list(range(size))


@given(st.lists(st.integers(1, 300), min_size=1, max_size=3), st.integers(0, 2**64 - 1))
@example([1, 64, 65], 0)
@example([128, 129], 0)
def test_a_keyed_permutation_is_a_bijection_whatever_is_computed_beside_it(sizes, key):
    key = np.array([key], np.uint64)
    alone = [permuted(key, np.array([size]), np.arange(size)) for size in sizes]
    assert [sorted(each) for each in alone] == [list(range(size)) for size in sizes]
    positions = np.concatenate([np.arange(size) for size in sizes])
    together = permuted(key.repeat(len(positions)), np.repeat(sizes, sizes), positions)
    assert together.tolist() == np.concatenate(alone).tolist()


@pytest.mark.parametrize("size", [2**31 + 1, 10**12, 2**63 - 1])
def test_reshuffled_spreads_over_a_vast_dataset_and_repeats_nothing(size):
    run = run_of(reshuffled(), size, 20_000, epochs=2)
    drawn = np.array([run[0].indices, run[len(run) // 2 - 2].indices]).ravel()
    assert len(set(drawn)) == len(drawn)
    assert 0 <= drawn.min() <= drawn.max() < size
    assert_frequencies(
        (drawn / size * 8).astype(int).tolist(), dict.fromkeys(range(8), 1 / 8)
    )
    assert_frequencies((drawn % 8).tolist(), dict.fromkeys(range(8), 1 / 8))


@pytest.mark.parametrize("sampler", [reshuffled(), mixture([4], [1])])
def test_every_order_of_a_tiny_dataset_is_as_likely_as_the_next(sampler):
    orders = dict.fromkeys(itertools.permutations(range(4)), 1 / 24)
    assert_frequencies(draws(sampler, 4, epochs=4000), orders)
    assert_frequencies(
        [draws(sampler, 4, seed=seed)[0] for seed in range(2000)], orders
    )


@pytest.mark.parametrize("size", [65, 128, 129])
def test_the_smallest_feistel_networks_place_any_two_positions_uniformly(size):
    keys = subkeys(np.zeros(1, np.uint64), np.arange(400_000))
    sizes = np.full(len(keys), size)
    first, *others = (permuted(keys, sizes, np.full(len(keys), at)) for at in (0, 1, 8))
    for other in others:
        table = np.bincount(first * size + other, minlength=size**2).reshape(size, -1)
        cells = table[~np.eye(size, dtype=bool)]
        chi_square = ((cells - cells.mean()) ** 2 / cells.mean()).sum()
        assert abs(chi_square - len(cells)) < 4 * (2 * len(cells)) ** 0.5


@pytest.mark.parametrize("size", [50_000, SORTED + 1, 10**12])
def test_neighbouring_indices_seeds_and_epochs_show_no_structure(size):
    def first_batch(seed, epoch):
        run = run_of(reshuffled(), size, 40_000, seed, epochs=2)
        return np.array(run[epoch * len(run) // 2].indices)

    base = first_batch(42, 0)
    triples = [
        (base[0:-2:3], base[1:-1:3], base[2::3]),
        (base, first_batch(43, 0), first_batch(44, 0)),
        (base, first_batch(42, 1), first_batch(43, 1)),
    ]
    for triple in triples:
        for digit in (lambda x: x * 3 // size, lambda x: x % 3):
            cells = list(zip(*(digit(each).tolist() for each in triple), strict=True))
            every = itertools.product(range(3), repeat=3)
            assert_frequencies(cells, dict.fromkeys(every, 1 / 27))


@pytest.mark.parametrize("size", [BLOCK + 99, SORTED + 1])
@settings(max_examples=15)
@given(st.sampled_from([30, 1000, BLOCK - 1, BLOCK + 1]), st.integers(-3, 3))
def test_a_batch_that_straddles_a_block_is_the_same_however_it_is_reached(
    size, batch_size, near
):
    sampler = reshuffled() if size > SORTED else mixture([size - 70, 70], [2, 1])
    number = min(max(BLOCK // batch_size + near, 0), size // batch_size)
    drawn, run = [], run_of(sampler, size, batch_size)
    run_of(lambda *both: drawn.append(sampler(*both)) or [0], size, batch_size)
    expected = np.asarray(drawn[0])[number * batch_size :][:batch_size].tolist()
    alone = run_of(sampler, size, batch_size)[number]
    *_, from_the_start = run[: number + 1]
    *_, backwards = run[number + 2 : number - 1 if number else None : -1]
    assert sorted(alone.batch) == sorted(expected)
    assert alone == from_the_start == backwards == run[number]


@pytest.mark.parametrize(
    "sampler",
    [
        reshuffled(),
        mixture([SORTED, 9], [1, 1], 50),
        by_length(np.arange(SORTED + 9) % 7, budget=20),
    ],
)
def test_what_a_built_in_sampler_returns_indexes_as_a_list_does(sampler):
    def wrapped(loader, rng):
        drawn = sampler(loader, rng)
        listed = [np.asarray(each).tolist() for each in itertools.islice(drawn, 40)]
        for key in (0, np.int64(7), slice(3, 9), slice(30, 2, -3), slice(5, 2)):
            own = drawn[key]
            own = [*map(np.asarray, own)] if type(key) is slice else np.asarray(own)
            own = [x.tolist() for x in own] if type(key) is slice else own.tolist()
            assert own == listed[key]
        assert np.array_equal(drawn[-1], drawn[len(drawn) - 1])
        with pytest.raises(IndexError):
            drawn[len(drawn)]
        return drawn[:10]

    first = run_of(sampler, SORTED + 9, 5)[0].batch
    assert sorted(run_of(wrapped, SORTED + 9, 5)[0].batch) == sorted(first)


@pytest.mark.parametrize(
    ("weights", "batch_size", "ranks", "k"),
    [([1, 1], 8, 8, 1), ([15, 1], 64, 16, 1), ([3, 1], 8, 2, 4)],
)
def test_every_rank_and_micro_step_sees_each_part_at_its_share(
    weights, batch_size, ranks, k
):
    for rank in range(ranks):
        options = {"steps": 1000, "shard": Shard(rank, ranks)}
        run = run_of(mixture([500, 500], weights, 64), 1000, batch_size, **options)
        for micros in zip(*(step.split(k) for step in run), strict=True):
            parts = [index // 500 for micro in micros for index in micro.indices]
            assert_frequencies(parts, dict(enumerate(np.divide(weights, sum(weights)))))


parts = st.lists(
    st.tuples(st.integers(1, 80), st.integers(0, 50) | st.floats(1e-3, 9)),
    min_size=1,
    max_size=9,
).filter(lambda parts: any(weight for _, weight in parts))


@given(parts, st.integers(7, 60), st.integers(1, 7), st.booleans(), seeds)
@example([(5, 50), (70, 30), (3, 20)], 10, 3, True, 0)
def test_a_mixture_keeps_its_shares_and_repeats_nothing_early(
    parts, count, batch_size, drop_last, seed
):
    sizes, weights = map(np.array, zip(*parts, strict=True))
    sampler = mixture(sizes, weights, count)
    run = run_of(sampler, sizes.sum(), batch_size, seed, epochs=8, drop_last=drop_last)
    owners = np.repeat(np.arange(len(sizes)), sizes)
    times = np.zeros(sizes.sum(), int)
    for step in run:
        np.add.at(times, list(step.indices), 1)
        given = np.bincount(owners, times)
        assert abs(given - weights / weights.sum() * times.sum()).max() < len(parts)
        assert all(np.ptp(times[owners == part]) <= 1 for part in range(len(parts)))
        assert not given[weights == 0].any()


@pytest.mark.parametrize("weights", [[50, 30, 20], [0.5, 0.3, 0.2]])
def test_50_30_20_is_exact_in_every_ten_however_far_into_the_run(weights):
    sizes = [10**11, 7, 10**12]
    run = run_of(mixture(sizes, weights, 10**12), sum(sizes), 10, epochs=1000)
    for step in (run[0], run[1], run[10**11], run[-1]):
        owners = np.searchsorted(np.cumsum(sizes), step.indices, "right")
        assert Counter(owners.tolist()) == {0: 5, 1: 3, 2: 2}


@given(
    st.lists(st.integers(0, 20), min_size=1, max_size=40),
    st.integers(20, 70),
    st.integers(1, 9),
    seeds,
)
def test_a_budget_bounds_every_batch_and_wastes_no_room(lengths, budget, most, seed):
    run = run_of(by_length(lengths, budget=budget), len(lengths), most, seed, epochs=2)
    for epoch in (run[: len(run) // 2], run[len(run) // 2 :]):
        assert sorted(i for step in epoch for i in step.indices) == [
            *range(len(lengths))
        ]
        batches = sorted(sorted(lengths[i] for i in step.batch) for step in epoch)
        assert all(len(b) <= most and len(b) * b[-1] <= budget for b in batches)
        assert (
            sum(len(b) < most and (len(b) + 1) * b[-1] <= budget for b in batches) <= 1
        )
        assert all(a[-1] <= b[0] for a, b in itertools.pairwise(batches))


def test_batches_under_a_budget_come_in_a_random_order():
    batches = draws(by_length([6, 3, 3, 2, 2, 2], budget=6), 6, epochs=3000)
    assert_frequencies([len(b) for b in batches[::3]], dict.fromkeys([1, 2, 3], 1 / 3))


@pytest.mark.parametrize(
    ("sampler", "size", "pinned"),
    [
        (reshuffled(), 6, [(0, 1, 5, 2, 4, 3), (5, 2, 4, 0, 3, 1)]),
        (
            reshuffled(),
            10**12,
            [
                (
                    799768831008,
                    150483565019,
                    207262981660,
                    135883250382,
                    378178796216,
                    235050576505,
                ),
                (
                    129631474237,
                    568891714973,
                    615934529875,
                    918484690781,
                    762746463119,
                    104042475144,
                ),
            ],
        ),
        (
            mixture([3, 100, 10**12], [1, 2, 3]),
            10**12 + 103,
            [
                (19553424773, 107188824227, 60, 296949093485, 8, 2),
                (1, 887476245485, 77626205423, 49, 902477464737, 65),
            ],
        ),
        (by_length([5, 1, 4, 1, 9, 2], budget=10), 6, [(0, 2), (4,)]),
    ],
)
def test_the_new_draws_are_pinned(sampler, size, pinned):
    run = run_of(sampler, size, 6, seed=7, epochs=2)
    drawn = [run[0].indices, run[len(run) // 2].indices]
    if hasattr(sampler, "shares"):  # a step's samples are pinned, and then their order
        assert list(map(sorted, drawn)) == list(map(sorted, pinned))
        assert [pinned[0].index(x) for x in drawn[0]] == [4, 3, 1, 0, 5, 2]
    else:
        assert drawn == pinned
