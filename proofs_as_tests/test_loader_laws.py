"""The laws of `DataLoader` beyond those in `test_lean_theorems.py`."""

import copy

import attrs
from hypothesis import example, given
from hypothesis import strategies as st

from runtime_train import DataLoader, Dataset, Err, testing

from . import model
from .strategies import any_loaders, anything, batch_sizes, loaders, makers

EPOCHS = {
    "epoch": DataLoader.epoch,
    "epoch_array": DataLoader.epoch_array,
    "epoch_collate": lambda loader, **tag: loader.epoch_collate(sum, **tag),
    "batches": DataLoader.batches,
}
methods = st.sampled_from(list(EPOCHS))


@given(loaders)
def test_threaded_epochs_follow_the_definition(loader):
    xs, expected, batches = loader.dataset.to_list(), model.epochs(loader, 3), []
    for _ in range(3):
        loader, more = loader.epoch().value
        batches += more
    assert batches == [[xs[i] for i in batch] for batch in expected]


@given(loaders)
def test_the_next_loader_holds_the_next_seed_and_the_whole_shuffled_dataset(loader):
    loader = attrs.evolve(loader, shuffle=True)
    seed, xs = model.shuffle(loader.seed, loader.dataset.to_list())
    assert loader.epoch().value[0] == attrs.evolve(
        loader, seed=seed, dataset=Dataset.of_list(xs)
    )


@given(loaders)
def test_an_unshuffled_loader_comes_back_equal(loader):
    loader = attrs.evolve(loader, shuffle=False)
    assert loader.epoch().value[0] == loader


@given(loaders)
def test_epoch_array_agrees_with_epoch(loader):
    following, batches = loader.epoch().value
    assert loader.epoch_array().value == (
        following,
        [tuple(batch) for batch in batches],
    )


@given(loaders, st.slices(30))
@example(DataLoader(Dataset.of_list(range(9)), 2), slice(None, None, 2))
def test_lazy_batches_are_the_epoch_however_they_are_read(loader, cut):
    (following, eager), (lazy_following, lazy) = (
        loader.epoch().value,
        loader.batches().value,
    )
    assert lazy_following == following
    assert list(lazy) == list(lazy) == [lazy[i] for i in range(len(lazy))] == eager
    assert list(lazy[cut]) == lazy[cut].collect().value == eager[cut]
    assert list(reversed(lazy)) == [lazy[~i] for i in range(len(lazy))] == eager[::-1]


@given(any_loaders, methods)
@example(DataLoader(Dataset.of_list([]), 0), "epoch")
def test_a_zero_batch_size_is_the_first_error(loader, method):
    loader = attrs.evolve(loader, batch_size=0)
    assert EPOCHS[method](loader, tag="t") == Err("t: batchSize must be > 0")
    assert loader.num_batches == 0


@given(makers, batch_sizes, st.booleans(), st.booleans(), methods)
def test_an_empty_dataset_is_the_second_error(make, size, shuffle, drop_last, method):
    loader = DataLoader(make([]), size, shuffle, drop_last=drop_last)
    assert EPOCHS[method](loader) == Err(f"{method}: empty dataset")


@given(any_loaders, methods)
def test_an_epoch_replays(loader, method):
    assert EPOCHS[method](loader) == EPOCHS[method](copy.deepcopy(loader))


@given(loaders, methods)
def test_no_epoch_changes_its_loader(loader, method):
    before = loader.dataset.to_list(), loader.seed
    EPOCHS[method](loader)
    loader.epoch_collate(list.clear)
    assert (loader.dataset.to_list(), loader.seed) == before


@given(testing.loaders(testing.datasets(anything, min_size=1, max_size=8)))
def test_an_epoch_moves_samples_of_any_type_and_changes_none(loader):
    xs = loader.dataset.to_list()
    expected = [[xs[i] for i in batch] for batch in model.epochs(loader, 1)]
    assert repr(loader.epoch().value[1]) == repr(expected)
    assert repr(list(loader.batches().value[1])) == repr(expected)


def test_calls_run_as_in_lean(monkeypatch):
    calls = []

    def record(cls, name):
        real = getattr(cls, name)

        def recorded(*arguments, **options):
            calls.append(name)
            return real(*arguments, **options)

        monkeypatch.setattr(cls, name, recorded)

    record(DataLoader, "epoch"), record(Dataset, "shuffle"), record(Dataset, "batches")
    DataLoader(Dataset.of_list([1, 2]), 1, shuffle=True).epoch_collate(sum)
    assert calls == ["epoch", "shuffle", "batches"]
