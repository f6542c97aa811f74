"""The laws of `Dataset` beyond those in `test_lean_theorems.py`."""

from hypothesis import example, given
from hypothesis import strategies as st

from runtime_train import Dataset, Err, lcg_next

from .strategies import batch_sizes, datasets, lists, makers, nonempty_datasets, seeds

ONE, EMPTY = Dataset.of_list([7]), Dataset.of_list([])


def double(x):
    return 2 * x


@given(makers, lists)
def test_is_empty_means_no_samples(make, xs):
    assert make(xs).is_empty is (xs == [])


@given(makers, lists, st.integers(-3, 33))
@example(Dataset.of_list, [7], -1)
@example(Dataset.of_list, [7], 0)
@example(Dataset.of_list, [7], 1)
def test_get_is_indexing_within_range(make, xs, i):
    assert make(xs).get(i) == dict(enumerate(xs)).get(i)


@given(nonempty_datasets, batch_sizes)
def test_batches_array_agrees_with_batches(ds, size):
    assert ds.batches_array(size).value == [
        tuple(batch) for batch in ds.batches(size).value
    ]


@given(datasets, st.text(), st.sampled_from([Dataset.batches, Dataset.batches_array]))
@example(EMPTY, "t", Dataset.batches)
def test_a_zero_batch_size_is_the_first_error(ds, tag, batches):
    assert batches(ds, 0, tag=tag) == Err(f"{tag}: batchSize must be > 0")


@given(makers, batch_sizes, st.sampled_from([Dataset.batches, Dataset.batches_array]))
def test_an_empty_dataset_is_the_second_error(make, size, batches):
    assert batches(make([]), size) == Err(f"{batches.__name__}: empty dataset")


@given(makers, lists, seeds)
def test_shuffle_order_does_not_depend_on_the_samples(make, xs, seed):
    order = Dataset.of_list(range(len(xs))).shuffle(seed)[1]
    assert make(xs).shuffle(seed)[1].to_list() == [xs[i] for i in order]


@given(datasets, seeds)
@example(EMPTY, 2**40)
def test_shuffle_steps_the_seed_once_a_sample(ds, seed):
    expected = seed
    for _ in ds:
        expected = lcg_next(expected)
    assert ds.shuffle(seed)[0] == expected


@given(nonempty_datasets, seeds)
def test_seeds_equal_modulo_the_period_shuffle_alike(ds, seed):
    assert ds.shuffle(seed) == ds.shuffle(seed + 2**31)


def test_seed_zero_puts_sample_zero_first_up_to_442917_samples():
    first = [
        Dataset.of_source(range(size)).shuffle(0)[1][0] for size in (442_917, 442_918)
    ]
    assert first == [0, 442_917]


@given(datasets)
def test_map_keeps_identity(ds):
    assert ds.map(lambda x: x).to_list() == ds.to_list()


@given(datasets)
def test_map_applies_at_once_and_once_a_sample_in_order(ds):
    seen = []
    mapped = ds.map(seen.append)
    assert seen == ds.to_list()
    assert (mapped.to_list(), seen) == ([None] * ds.size, ds.to_list())


@given(datasets, seeds)
def test_map_commutes_with_shuffle(ds, seed):
    assert (
        ds.map(double).shuffle(seed)[1].to_list()
        == ds.shuffle(seed)[1].map(double).to_list()
    )


@given(datasets, datasets)
def test_append_concatenates(a, b):
    assert a.append(b).to_list() == a.to_list() + b.to_list()


@given(datasets, makers)
def test_append_has_the_empty_dataset_as_identity(ds, make):
    assert (
        ds.append(make([])).to_list() == make([]).append(ds).to_list() == ds.to_list()
    )


@given(datasets, datasets, datasets)
def test_append_is_associative(a, b, c):
    assert a.append(b).append(c).to_list() == a.append(b.append(c)).to_list()


@given(datasets, datasets)
def test_datasets_are_equal_when_their_lists_are(a, b):
    assert a == Dataset.of_list(a.to_list())
    assert (a == b) == (a.to_list() == b.to_list())


@given(makers, lists, st.slices(30), st.slices(30))
def test_slices_are_a_tuples(make, xs, first, second):
    assert make(xs)[first][second].to_list() == xs[first][second]


@given(makers, lists, seeds, batch_sizes)
def test_no_operation_changes_its_input(make, xs, seed, size):
    given_list = list(xs)
    ds = make(given_list)
    (
        ds.shuffle(seed),
        ds.split_at(size),
        ds.append(ds),
        ds.map(double),
        ds.batches_array(size),
    )
    ds.to_list().clear()
    ds.batches(size).map(lambda batches: [batch.clear() for batch in batches])
    assert given_list == xs
    given_list.clear()
    assert ds.to_list() == xs
