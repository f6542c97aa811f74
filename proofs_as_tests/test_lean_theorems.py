"""Each theorem of the Lean model, under its name, as a property of the Python."""

import math
import re
from collections import Counter
from fractions import Fraction

import attrs
from hypothesis import example, given
from hypothesis import strategies as st

from runtime_train import (
    DataLoader,
    Dataset,
    Err,
    Ok,
    Run,
    Shard,
    lcg_next,
    shuffle_pairs,
)
from runtime_train._storage.shuffle import lcg_jump

from .strategies import (
    any_loaders,
    anything,
    batch_sizes,
    datasets,
    loaders,
    nonempty_datasets,
    runs,
    seeds,
)
from .theorems import PROJECT, THEOREMS

EMPTY, ONE, TEN = (Dataset.of_list(range(size)) for size in (0, 1, 10))
lists = st.lists(anything, max_size=8)


def joined(batches):
    return [x for batch in batches for x in batch]


def states(seed, steps):
    """The seed, and the state after each step."""
    visited = [seed]
    for _ in range(steps):
        visited.append(lcg_next(visited[-1]))
    return visited


def keys(seed, size):
    return [key for key, _ in shuffle_pairs(seed, range(size))[1]]


def test_every_theorem_has_a_property_and_every_property_a_theorem():
    properties = [
        name.removeprefix("test_")
        for name, test in globals().items()
        if name.startswith("test_") and hasattr(test, "hypothesis")
    ]
    assert sorted(properties) == sorted(THEOREMS)


def test_the_manual_names_every_theorem():
    page = (PROJECT.parents[1] / "docs" / "lean.md").read_text(encoding="utf-8")
    assert set(THEOREMS) - set(re.findall(r"`(\w+)`", page)) == set()


# The generator.

# Small multiples of a power of two, and their neighbours: where a period could end.
step_counts = st.builds(
    lambda times, power, offset: times * 2**power + offset,
    st.integers(1, 5),
    st.integers(0, 33),
    st.sampled_from([0, -1, 1]),
)


@given(seeds, step_counts, st.integers(0, 31))
@example(0, 2**30, 31)
@example(2**40, 2**31, 31)
def test_lcg_low_bits_period(seed, steps, k):
    assert (lcg_jump(seed, steps) % 2**k == seed % 2**k) == (steps % 2**k == 0)


@given(st.integers(0, 2**31 - 1), step_counts)
@example(0, 2**30)
@example(0, 2**31)
def test_lcg_full_period(seed, steps):
    assert (lcg_jump(seed, steps) == seed) == (steps % 2**31 == 0)


@given(seeds, st.integers(1, 300))
@example(2**40, 1)
def test_lcgJump_eq_lcgAfter(seed, steps):
    assert lcg_jump(seed, steps) == states(seed, steps)[-1]


@given(seeds, st.lists(st.integers()))
@example(2**40, [])
def test_shufflePairs_eq(seed, xs):
    visited = states(seed, len(xs))
    pairs = tuple(zip(visited[1:], xs, strict=True))
    assert shuffle_pairs(seed, xs) == (visited[-1], pairs)


@given(seeds, st.integers(0, 10))
@example(0, 16)
def test_low_bits_distinct(seed, k):
    assert len({key % 2**k for key in keys(seed, 2**k)}) == 2**k


@given(seeds, st.integers(0, 1000))
@example(0, 200_000)  # so many random keys would all but surely hold a repeat
def test_keys_distinct(seed, size):
    assert len(set(keys(seed, size))) == size


# Dataset. The first three are TorchLean's.


@given(lists)
@example([])
@example([None])
@example([(), (1, 2), "", "ab", [[]], {"a": None}])
def test_toList_ofList(xs):
    held = Dataset.of_list(xs).to_list()
    assert (held, repr(held)) == (xs, repr(xs))


@given(lists)
@example([])
@example([None, None])
@example([(1, 2, 3)])
def test_size_ofList(xs):
    assert Dataset.of_list(xs).size == len(xs)


@given(anything, lists)
@example(None, [])
@example((), [])
def test_isEmpty_ofList_cons(x, xs):
    assert Dataset.of_list([x, *xs]).is_empty is False


@given(datasets)
@example(EMPTY)
def test_size_map(ds):
    assert ds.map(str).size == ds.size


@given(datasets)
def test_map_map(ds):
    assert ds.map(abs).map(str).to_list() == ds.map(lambda x: str(abs(x))).to_list()


@given(datasets, st.integers(0, 33))
@example(ONE, 0)
@example(ONE, 10**20)
def test_append_splitAt(ds, n):
    left, right = ds.split_at(n)
    assert (left.size, left.append(right).to_list()) == (min(n, ds.size), ds.to_list())


@given(datasets, seeds)
def test_shuffle_perm(ds, seed):
    assert Counter(ds.shuffle(seed)[1]) == Counter(ds)


@given(datasets, seeds)
@example(EMPTY, 0)
def test_size_shuffle(ds, seed):
    assert ds.shuffle(seed)[1].size == ds.size


@given(datasets, seeds, st.data())
def test_shuffle_eq_any_sort(ds, seed, data):
    mixed = data.draw(st.permutations(shuffle_pairs(seed, ds)[1]))
    by_key = sorted(mixed, key=lambda pair: pair[0])  # equal keys would stay mixed
    assert ds.shuffle(seed)[1].to_list() == [x for _, x in by_key]


@given(datasets, st.integers(0, 3), st.text(max_size=3))
@example(EMPTY, 0, "t")
@example(EMPTY, 1, "t")
@example(ONE, 0, "t")
def test_batches_error_iff(ds, size, tag):
    result = ds.batches(size, tag=tag)
    if size == 0:
        assert result == Err(f"{tag}: batchSize must be > 0")
    elif ds.size == 0:
        assert result == Err(f"{tag}: empty dataset")
    else:
        assert isinstance(result, Ok)


@given(nonempty_datasets, batch_sizes)
@example(TEN, 5)
def test_batches_nonempty(ds, size):
    assert [] not in ds.batches(size).value


@given(nonempty_datasets, batch_sizes)
@example(TEN, 9)
def test_batches_length_le(ds, size):
    assert max(map(len, ds.batches(size).value)) <= size


@given(nonempty_datasets, batch_sizes)
@example(TEN, 3)
def test_batches_full_but_last(ds, size):
    assert all(len(batch) == size for batch in ds.batches(size).value[:-1])


@given(nonempty_datasets, batch_sizes)
@example(ONE, 10**20)
def test_batches_flatten(ds, size):
    assert joined(ds.batches(size).value) == ds.to_list()


@given(nonempty_datasets, batch_sizes)
@example(TEN, 5)
def test_batches_count(ds, size):
    assert len(ds.batches(size).value) == math.ceil(Fraction(ds.size, size))


@given(nonempty_datasets, batch_sizes)
@example(TEN, 5)
@example(TEN, 11)
def test_batches_filter_full(ds, size):
    batches = ds.batches(size).value
    full = [batch for batch in batches if len(batch) == size]
    assert full == batches[: ds.size // size]


# DataLoader.


@given(any_loaders)
@example(DataLoader(EMPTY, 0, shuffle=True))
@example(DataLoader(EMPTY, 1, shuffle=True))
@example(DataLoader(ONE, 2, drop_last=True))
def test_epoch_error_iff(loader):
    batches = loader.dataset.batches(loader.batch_size, tag="t")
    assert loader.epoch(tag="t").map(lambda _: None) == batches.map(lambda _: None)


@given(loaders)
@example(DataLoader(TEN, 4, shuffle=True, drop_last=True))
def test_epoch_keeps_samples(loader):
    assert Counter(loader.epoch().value[0].dataset) == Counter(loader.dataset)


@given(loaders)
def test_epoch_keeps_settings(loader):
    following = loader.epoch().value[0]
    assert attrs.evolve(following, dataset=loader.dataset, seed=loader.seed) == loader


@given(loaders)
def test_epoch_flatten(loader):
    following, batches = attrs.evolve(loader, drop_last=False).epoch().value
    assert joined(batches) == following.dataset.to_list()


@given(loaders)
@example(DataLoader(TEN, 11, drop_last=True))
def test_epoch_count(loader):
    rounded = math.floor if loader.drop_last else math.ceil
    expected = rounded(Fraction(loader.dataset.size, loader.batch_size))
    assert len(loader.epoch().value[1]) == loader.num_batches == expected


@given(loaders)
@example(DataLoader(TEN, 5))
@example(DataLoader(TEN, 11))
def test_epoch_dropLast(loader):
    following, batches = attrs.evolve(loader, drop_last=True).epoch().value
    kept, samples = joined(batches), following.dataset.to_list()
    assert all(len(batch) == loader.batch_size for batch in batches)
    assert kept == samples[: len(kept)]
    assert len(samples) - len(kept) < loader.batch_size


@given(loaders, st.sampled_from([repr, lambda batch: Ok(repr(batch))]))
def test_epochCollate_ok(loader, collate):
    following, batches = loader.epoch().value
    assert loader.epoch_collate(collate).value == (following, list(map(repr, batches)))


@given(loaders, st.data())
def test_epochCollate_first_error(loader, data):
    loader = attrs.evolve(loader, drop_last=False)
    batches, seen, error = loader.epoch().value[1], [], Err("as it is")
    bad = data.draw(st.integers(0, len(batches) - 1))

    def collate(batch):
        seen.append(batch)
        return error if len(seen) > bad else Ok(batch)

    assert loader.epoch_collate(collate, tag="t") is error
    assert seen == batches[: bad + 1]


# Runs and shards.


def batches_of(run):
    return [step.batch for step in run]


@given(runs(plain=True), st.integers(0, 3), st.integers(0, 3))
def test_run_add(run, m, n):
    there = run.loader
    for _ in range(m):
        there = there.epoch().value[0]
    before, after = Run(run.loader, list, epochs=m), Run(there, list, epochs=n)
    whole = Run(run.loader, list, epochs=m + n)
    assert batches_of(before) + batches_of(after) == batches_of(whole)


@given(runs(plain=True))
def test_run_count(run):
    assert len(batches_of(run)) == len(run) == run.epochs * run.loader.num_batches


@given(runs(plain=True), st.data())
def test_run_resume(run, data):
    step = data.draw(st.integers(0, len(run)))
    saved = run[step - 1].checkpoint() if step else None
    rest = Run(run.loader, list, epochs=run.epochs).resume(saved).value
    assert batches_of(run)[:step] + batches_of(rest) == batches_of(run)


def parts(world_size, size):
    return [Shard(rank, world_size).part(size) for rank in range(world_size)]


@given(st.integers(1, 40), st.integers(0, 200))
@example(3, 0)
@example(3, 2)
def test_parts_flatten(world_size, size):
    assert joined(parts(world_size, size)) == list(range(size))


@given(st.integers(1, 40), st.integers(0, 2**62))
@example(3, 2)
def test_parts_balanced(world_size, size):
    sizes = [len(part) for part in parts(world_size, size)]
    assert max(sizes) - min(sizes) <= 1
