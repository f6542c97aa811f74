"""Each fast path equals the plain definition behind it."""

import attrs
import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from runtime_train import (
    DataLoader,
    Dataset,
    Run,
    Shard,
    lcg,
    lcg_next,
    stack,
)
from runtime_train._order.draws import _log
from runtime_train._storage.shuffle import BLOCK, lcg_jump, packed_sort, radix_sort

from . import model
from .strategies import anything, batch_sizes, makers, runs, seeds, tables

# A block of keys ends, the sort may change, and the radix sort's table grows.
EDGES = [edge + side for edge in (BLOCK, 2**15, 2**16) for side in (-1, 0, 1)]


def by_definition(seed, size):
    return lcg.shuffle(seed, range(size))


@given(seeds, st.lists(anything, max_size=8))
@example(2**40, [])
def test_the_plain_shuffle_sorts_by_key_alone(seed, xs):
    assert lcg.shuffle(seed, xs) == model.shuffle(seed, xs)
    last, shuffled = Dataset.of_list(xs).shuffle(seed)
    assert (last, shuffled.to_list()) == lcg.shuffle(seed, xs)


@given(makers, seeds, st.integers(0, 300))
def test_shuffle_is_sorted_shuffle_pairs(make, seed, size):
    last, shuffled = make(range(size)).shuffle(seed)
    assert (last, shuffled.to_list()) == by_definition(seed, size)


@pytest.mark.parametrize("size", [1, 2, *EDGES])
@settings(max_examples=3)
@given(makers, seeds)
def test_shuffle_and_both_sorts_agree_where_the_method_changes(size, make, seed):
    last, shuffled = make(range(size)).shuffle(seed)
    expected = by_definition(seed, size)
    assert (last, shuffled.to_list()) == expected
    assert packed_sort(seed, range(size)).tolist() == expected[1]
    assert radix_sort(seed, range(size)).tolist() == expected[1]


@given(
    seeds,
    st.lists(st.integers(0, 2**32 + 1) | st.integers(0, 2**62)),
    st.sampled_from([packed_sort, radix_sort]),
)
@example(0, [2**32 - 1, 0], packed_sort)
@example(0, [2**32, 0], packed_sort)
def test_both_sorts_carry_any_order_along(seed, order, sort):
    assert (
        sort(seed, np.array(order, np.intp)).tolist() == model.shuffle(seed, order)[1]
    )


@given(seeds, st.sampled_from([2**31, 2**32, 2**40]), st.slices(12))
def test_a_slice_of_a_huge_source_shuffles_as_its_list(seed, middle, cut):
    part = Dataset.of_source(range(2**41))[middle - 6 : middle + 6][cut]
    assert part.shuffle(seed)[1].to_list() == model.shuffle(seed, part.to_list())[1]


@given(seeds, st.integers(1, 300), st.integers(0, 5))
def test_a_jump_is_that_many_steps(seed, steps, periods):
    expected = seed
    for _ in range(steps):
        expected = lcg_next(expected)
    assert lcg_jump(seed, steps + periods * 2**31) == expected


@given(tables(), batch_sizes, st.booleans(), seeds)
def test_gathering_columns_equals_stacking_rows(table, batch_size, shuffle, seed):
    size, tree = table
    loader = DataLoader(Dataset.of_arrays(tree), batch_size, shuffle, seed)
    samples = model.rows(tree, size)
    stacked = [
        stack([samples[i] for i in batch]).value for batch in model.epochs(loader, 1)
    ]
    assert model.exact(loader.epoch_collate(stack).value[1]) == model.exact(stacked)


@given(tables(), st.integers(1, 5), seeds, st.integers(0, 2))
def test_a_run_of_columns_stacks_as_a_run_of_rows_does(table, batch_size, seed, rank):
    def stacked(dataset):
        loader = DataLoader(dataset, batch_size, shuffle=True, seed=seed)
        return (
            Run(loader, stack, epochs=2, shard=Shard(rank, 3), idle="fill")[1:]
            .stacked()
            .value
        )

    size, tree = table
    assert model.exact(stacked(Dataset.of_arrays(tree))) == model.exact(
        stacked(Dataset(model.rows(tree, size)))
    )


@given(st.lists(st.integers(1, 2**53), min_size=1))
def test_the_portable_logarithm_is_numpys(numerators):
    x = np.array(numerators) / 2**53
    np.testing.assert_allclose(_log(x), np.log(x), rtol=1e-12)


@given(tables(), batch_sizes, st.booleans(), seeds, st.booleans())
def test_a_gathered_epoch_collate_equals_leans(table, batch_size, shuffle, seed, drop):
    loader = DataLoader(Dataset.of_arrays(table[1]), batch_size, shuffle, seed, drop)
    following, gathered = loader.epoch_collate(stack).value
    expected, batches = loader.epoch_collate(lambda samples: stack(samples)).value
    assert (following, model.exact(gathered)) == (expected, model.exact(batches))


@given(runs(), st.integers(1, 6), st.sampled_from(["skip", "fill", "pad"]), st.data())
def test_any_run_stacks_from_columns_as_from_rows(run, ranks, idle, data):
    shard = Shard(data.draw(st.integers(0, ranks - 1)), ranks)
    size = run.loader.dataset.size

    def stacked(dataset):
        loader = attrs.evolve(run.loader, dataset=dataset)
        changes = {"collate": stack, "transform": None, "shard": shard, "idle": idle}
        return attrs.evolve(run, loader=loader, **changes)[::-1].stacked()

    assert stacked(Dataset.of_arrays(np.arange(size))) == stacked(Dataset(range(size)))
