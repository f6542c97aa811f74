"""Records and results are values: frozen, comparable, picklable, unhashable, brief."""

import pickle
from collections import deque
from collections.abc import Hashable
from dataclasses import dataclass
from types import SimpleNamespace

import attrs
import numpy as np
import pandas as pd
import pytest
import torch

from runtime_train import DataLoader, Dataset, Err, Ok, Run, Shard, pad, stack, weighted

from .support import Counting

X = np.array([[1.0, np.nan]] * 50_000)


def values():
    loader = DataLoader(Dataset.of_arrays({"x": X}), 100, seed=10**5000)
    run = Run(loader, pad({"x": np.nan}), sampler=weighted(X[:, 0]))
    return [
        Ok({"x": [X.copy()] * 1000}),
        Err("long\n" * 1000),
        Dataset.of_list(["text\n" * 100] * 1000),
        loader.dataset,
        loader.dataset.data,
        loader,
        loader.batches(stack).value[1],
        run,
        run[3],
    ]


@pytest.mark.parametrize("at", range(9))
def test_values_compare_pickle_and_print(at):
    every = values()
    value = every.pop(at)
    assert value == values()[at] == pickle.loads(pickle.dumps(value))
    assert all(value != other for other in [*every, None])
    assert len(repr(value)) < 200
    assert "\n" not in repr(value)
    assert not isinstance(value, Hashable)


@pytest.mark.parametrize("at", range(13))
def test_no_field_can_be_assigned_or_deleted(at):
    value = [*values(), Shard(0, 1), pad(0), weighted([1]), values()[-1].split(2)[0]][
        at
    ]
    if attrs.has(type(value)):
        names = list(attrs.fields_dict(type(value)))
    else:
        names = [name for name in dir(value) if name[0] != "_"]
    assert names
    for name in names:
        with pytest.raises(AttributeError):
            setattr(value, name, getattr(value, name))
        with pytest.raises(AttributeError):
            delattr(value, name)


def test_a_datasets_data_shows_only_a_sequences_methods():
    public = {name for name in dir(Dataset([1]).data) if name[0] != "_"}
    assert public == {"count", "index"}


def test_reprs_say_what_they_hold():
    loader = DataLoader(Dataset.of_arrays(X).append(Dataset.of_list([1])), 2)
    assert repr(Ok((X, "a"))) == "Ok((float64[50000, 2], 'a'))"
    assert repr(Err("no")) == "Err('no')"
    assert repr(loader.batches().value[1]) == "Batches(25001 of up to 2 samples)"
    assert "batch_size=<1001-bit int>" in repr(attrs.evolve(loader, batch_size=2**1000))
    assert repr(loader) == (
        "DataLoader(dataset=Dataset(50001 samples, arrays + list), "
        "batch_size=2, shuffle=False, seed=0, drop_last=False)"
    )


def test_a_loader_has_leans_five_fields_and_each_counts():
    loader = DataLoader(Dataset([1]), 1)
    changes = {
        "dataset": Dataset([2]),
        "batch_size": 2,
        "shuffle": True,
        "seed": 1,
        "drop_last": True,
    }
    assert [field.name for field in attrs.fields(DataLoader)] == list(changes)
    assert all(
        attrs.evolve(loader, **{name: value}) != loader
        for name, value in changes.items()
    )


@dataclass
class Box:
    item: object


@pytest.mark.parametrize(
    ("a", "b", "same"),
    [
        (Box(np.arange(3)), Box(np.arange(3)), True),
        (Box(np.arange(3)), Box(np.arange(1, 4)), False),
        (np.arange(3), torch.arange(3), True),
        (np.arange(3), [0, 1, 2], True),
        (np.ones(3), np.ones(1), False),
        (np.ones(3), 1, False),
        (np.array([2**53 + 1]), np.array([2.0**53]), False),
        (np.array(["NaT"], "M8[s]"), np.array(["NaT"], "M8[ns]"), True),
        (np.array([np.nan, "a"], object), np.array([float("nan"), "a"], object), True),
        (torch.tensor([np.nan]).bfloat16(), torch.tensor([np.nan]).bfloat16(), True),
        (pd.Series([1, np.nan]), pd.Series([1, np.nan]), True),
        ({"a": 1, "b": 2}, {"b": 2, "a": 1}, True),
        ({"a": 1}, {"a": 1, "b": 2}, False),
        ((1, 2), [1, 2], False),
        ({1, 2}, {2, 1}, True),
        (
            SimpleNamespace(x=deque([np.ones(2)])),
            SimpleNamespace(x=deque([np.ones(2)])),
            True,
        ),
        (np.array([5], "M8[ns]"), np.array([5]), False),
    ],
)
def test_samples_compare_by_value(a, b, same):
    assert (Dataset([a]) == Dataset([b])) is (Ok(b) == Ok(a)) is same


def test_columns_that_differ_in_one_late_row_are_unequal():
    x = np.arange(200_000)
    assert Dataset.of_arrays(x) != Dataset.of_arrays(np.append(x[:-1], 0))


def test_a_source_is_not_read_to_compare_it_with_itself():
    source = Counting(10)

    def mixed():
        return Dataset.of_list([1]).append(Dataset.of_source(source)).shuffle(3)[1]

    assert Dataset.of_source(source) == Dataset.of_source(source)
    assert Ok(DataLoader(mixed(), 2)) == Ok(DataLoader(mixed(), 2))
    assert source.reads == []
    assert Dataset.of_source(source) != Dataset.of_source(source)[::-1]
