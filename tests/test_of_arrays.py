"""`Dataset.of_arrays` over NumPy, lists, pandas and memory maps."""

import array
import pickle
from collections import deque
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import scipy.sparse
import torch

from proofs_as_tests.model import exact
from runtime_train import DataLoader, Dataset, pad, stack

from .support import is_gathered, whole


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        ([1, 2], np.array([1, 2])),
        ([1, 0.5], np.array([1, 0.5])),
        ([(1, 2), (3, 4)], np.array([[1, 2], [3, 4]])),
        (range(2), np.array([0, 1])),
        (array.array("f", [1]), np.float32([1])),
        ([np.float32([1]), np.float32([2])], np.float32([[1], [2]])),
        (["a\0", "", None], ["a\0", "", None]),
        ([["a"], ["b", "c"]], [["a"], ["b", "c"]]),
        (np.array([1, 2], object), np.array([1, 2])),
        (np.array([(1, 2.0)], "i4,f4"), np.array([(1, 2.0)], "i4,f4")),
        (np.array(["a", "bc"], np.dtypes.StringDType()), ["a", "bc"]),
        (pa.array([[1], [2]], pa.list_(pa.int8())), np.int8([[1], [2]])),
        ([Path("a")], [Path("a")]),
        (pa.array([1, 2]), np.array([1, 2])),
        (pa.array([[[1, 2]], [[3, 4]]]).to_pandas(), np.array([[[1, 2]], [[3, 4]]])),
        (["\ud800", "a"], ["\ud800", "a"]),
        (pd.Series([10, 20, 30], index=[2, 0, 1]), np.array([10, 20, 30])),
        (pd.Series([2**62 + 1], dtype="Int64"), np.array([2**62 + 1])),
        (pd.Series([np.nan], dtype="float32"), np.float32([np.nan])),
        (pd.Series(["b", "a"], dtype="category"), ["b", "a"]),
        (pd.Series(["b", "a"]), ["b", "a"]),
        (pd.Series([[1, 2], [3, 4]]), np.array([[1, 2], [3, 4]])),
        (pd.Series({"columns": 1}), np.array([1])),
        (pd.Index([4, 5]), np.array([4, 5])),
        (pd.array([4, 5]), np.array([4, 5])),
        (
            pd.DataFrame({"a": [1, 2], "b": [0.5, 1], "c": [True, False]}, [9, 8]),
            np.array([[1, 0.5, 1], [2, 1, 0]]),
        ),
        (pd.DataFrame(np.float32([[1, 2]]), columns=["a", "a"]), np.float32([[1, 2]])),
        (dict(pd.DataFrame({"n": [1], "s": ["a"]})), {"n": np.array([1]), "s": ["a"]}),
    ],
)
def test_data_as_people_hold_it(given, expected):
    assert exact(whole(given)) == exact(expected)


def cycle(container):
    container[0] = container[1] = container
    return container


@pytest.mark.parametrize(
    ("given", "message"),
    [
        (
            {"a": [2**53 + 1, 0.5]},
            r"\['a'\], sample 0 has 9007199254740993, which float64 cannot hold",
        ),
        ([1, 2**63], "sample 1 has 9223372036854775808, which int64 cannot"),
        ([1, "a"], r"sample 0 has 1 \(int\) but sample 1 has 'a' \(str\)"),
        ([0.5, None], "sample 1 has None.*missing values"),
        (np.array([1, "a"], object), "sample 1 has 'a'"),
        ([[1, 2**53 + 1], [0.5]], "sample 0 has 9007199254740993"),
        ([np.zeros((3, 2)), np.zeros(3)], "in a tuple, not a list"),
        ((np.ma.masked_array([1, 2], [0, 1]),), r"field \[0\].*masked array.*filled"),
        (
            {"x": np.zeros(3), "y": ([1, 2],)},
            r"3 rows in field \['x'\] but 2 rows in field \['y'\]\[0\]",
        ),
        ({}, "no arrays"),
        ((1, 2, 3), r"field \[0\].*not an array of rows"),
        ("text", "not an array of rows"),
        ({1, 2}, "not an array of rows"),
        (np.array(1), "not an array of rows"),
        (torch.eye(2).to_sparse(), "dense"),
        (
            pd.Series([[1, None]], dtype=pd.ArrowDtype(pa.list_(pa.int64()))),
            "which NumPy would change",
        ),
        (pd.Series([1, None], dtype="Int64"), "sample 1 has a missing value"),
        (pd.array([1, None]), "sample 1 has a missing value"),
        (pd.Categorical([1, None]), "sample 1 has a missing value"),
        (pd.DataFrame({"a": ["x", None]}, dtype="string"), r"\['a'\], sample 1 has"),
        (pd.DataFrame({"a": [1], "b": ["x"]}), r"'b'.*dict\(frame\)"),
        (
            pd.DataFrame({"id": [0, 2**53 + 1], "b": 0.5}),
            r"\['id'\], sample 1 has 9007199254740993.*dict\(frame\)",
        ),
        (cycle({}), "cycle"),
        (cycle([0, 0]), "cycle"),
    ],
)
def test_what_cannot_be_held_exactly_is_refused(given, message):
    with pytest.raises(ValueError, match=message):
        Dataset.of_arrays(given)


def test_pandas_is_never_read_by_label_or_by_column_name():
    frame = pd.DataFrame({"a": [1, 2]}, index=[1, 0])
    for make, given in [
        (Dataset.of_source, frame),
        (Dataset.of_source, frame["a"]),
        (Dataset.of_list, frame),
    ]:
        with pytest.raises(TypeError, match="of_arrays"):
            make(given)


def test_columns_given_as_samples_are_refused_with_the_repair():
    with pytest.raises(TypeError, match="of_arrays"):
        Dataset.of_list({"x": np.ones(3), "y": pd.Series([1, 2, 3])})
    with pytest.raises(ValueError, match=r"pass \(X, y\)"):
        Dataset.of_arrays([np.ones(3), np.arange(3)])


def test_a_frames_column_of_sequences_pads_and_is_protected():
    frame = pd.DataFrame({"ids": [np.array([1, 2]), np.array([3])], "y": [0, 1]})
    dataset = Dataset.of_arrays(dict(frame))
    frame["ids"][0][0] = dataset[0]["ids"][0] = 99
    assert whole(dataset, pad({"ids": 0}))["ids"].tolist() == [[1, 2], [3, 0]]
    assert DataLoader(dataset, 2).epoch_collate(stack) == stack(dataset.to_list())


def test_a_frames_column_of_lists_is_gathered_and_its_samples_stay_lists():
    dataset = Dataset.of_arrays(pd.Series([[1, 2], [3]] * 4))
    assert is_gathered(dataset, pad(0))
    for each in (dataset, pickle.loads(pickle.dumps(dataset[:2]))):
        assert exact(each[1]) == exact([3])


def test_dividing_a_batch_in_place_leaves_the_next_epoch_alone():
    loader = DataLoader(Dataset.of_arrays(np.full((4, 2), 255.0)), 2)
    for x in loader.batches(stack).unwrap()[1]:
        x /= 255
    assert (whole(loader.dataset) == 255).all()


def test_without_copy_the_callers_array_is_shared_and_stays_writable():
    x = np.zeros(2)
    dataset = Dataset.of_arrays(x, copy=False)
    x[0] = 1
    assert dataset[0] == 1


@pytest.fixture
def path(tmp_path):
    np.save(tmp_path / "x.npy", np.arange(400_000.0).reshape(-1, 4))
    return tmp_path / "x.npy"


@pytest.mark.parametrize("on_disk", [False, True])
def test_columns_stay_columns_whatever_their_key_order_or_text_width(path, on_disk):
    x = np.load(path, mmap_mode="r" if on_disk else None)[:2, 0]
    a = Dataset.of_arrays(
        {"x": x, "s": np.array(["a", "b"]), "p": [Path("a"), Path("b")]}
    )
    b = Dataset.of_arrays({"p": [Path("c")], "s": np.array(["long"]), "x": [9.0]})
    both = a.shuffle(0)[1].split_at(1)[0].append(b).take([1, 0])
    assert is_gathered(both)
    assert exact(whole(both)) == exact(
        {"x": np.array([9.0, 0]), "s": ["long", "a"], "p": [Path("c"), Path("a")]}
    )


@pytest.mark.parametrize(
    ("column", "array_in"),
    [
        (lambda: [pd.Series([1.0])], lambda row: row),
        (lambda: [deque([np.ones(1)])], lambda row: row[0]),
        (lambda: np.array([(1, np.ones(2))], "i4,O"), lambda row: row[1]),
    ],
)
def test_arrays_inside_objects_are_protected_too(column, array_in):
    given = column()
    dataset = Dataset.of_arrays(given)
    for inner in (array_in(given[0]), array_in(dataset[0])):
        inner += 1
    assert array_in(dataset[0])[0] == 1


def test_a_batch_of_none_from_a_column_is_refused_as_its_samples_are():
    loader = DataLoader(Dataset.of_arrays(["a", None]), 1)
    assert loader.epoch_collate(stack) == stack([None])


@pytest.mark.parametrize("copy", [True, False])
@pytest.mark.parametrize("dtype", [">i4", ">f8", ">i2,>f4"])
def test_a_big_endian_column_gives_native_batches_as_its_rows_do(dtype, copy):
    x = np.ones((3, 2), dtype)
    expected = exact(x.astype(x.dtype.newbyteorder("=")))
    dataset = Dataset.of_arrays(x, copy=copy)
    for each in (dataset, dataset.shuffle(0)[1], Dataset.of_list(x), Dataset(dataset)):
        assert exact(whole(each)) == expected
    assert exact(stack([x[0]]).unwrap()[0]) == exact(dataset[0])


@pytest.mark.parametrize(
    "table",
    [
        pl.DataFrame({"a": [1, 2, 3]}),
        pa.table({"a": [1, 2, 3]}),
        pa.record_batch({"a": [1, 2, 3]}),
        {"a": [1, 2, 3]},
    ],
)
@pytest.mark.parametrize("make", [Dataset.of_list, Dataset.of_source])
def test_a_tables_columns_are_never_taken_for_samples(table, make):
    with pytest.raises(TypeError, match="of_arrays"):
        make(table)
    assert Dataset.of_arrays(table).size == 3


def test_a_mappings_keys_are_samples_if_they_are_listed():
    groups = {"a": [1], "b": [2]}
    with pytest.raises(TypeError, match=r"list\(\.\.\.\)"):
        Dataset.of_list(groups)
    assert Dataset.of_list(list(groups)).to_list() == ["a", "b"]


def test_a_sparse_or_nested_tensor_is_refused_with_repairs_that_work():
    sparse = torch.eye(2).to_sparse()
    rows = [torch.ones(1), torch.ones(2)]
    nested = torch.nested.nested_tensor(rows, layout=torch.jagged)
    for given, repair in [(sparse, "x.to_dense"), (nested, "list.x.unbind")]:
        with pytest.raises(ValueError, match=repair):
            Dataset.of_arrays(given)
    assert whole(sparse.to_dense()).tolist() == [[1, 0], [0, 1]]
    assert whole(list(nested.unbind()), pad(0)).tolist() == [[1, 0], [1, 1]]


BOXES = [[[1.0, 2, 3, 4]], [], []]


@pytest.mark.parametrize(
    "dataset",
    [
        Dataset.of_arrays(BOXES),
        Dataset.of_arrays(pa.array(BOXES)),
        Dataset.of_arrays(pa.array(BOXES).to_pandas()),
        Dataset.of_arrays(pd.Series(BOXES)),
        Dataset.of_list([np.reshape(boxes, (-1, 4)) for boxes in BOXES]),
        Dataset.of_list([np.ones((1, 4)), np.array([]), np.empty((0, 4))]),
    ],
)
def test_a_batch_with_no_boxes_has_the_axes_that_the_data_shows(dataset):
    assert whole(dataset[1:], pad(0, length=3)).shape == (2, 3, 4)


def test_sparse_samples_in_a_column_stack_as_they_do_in_a_list():
    rows = list(scipy.sparse.csr_array(np.eye(2)))
    assert exact(whole({"x": rows})["x"]) == exact(stack(rows).unwrap())
