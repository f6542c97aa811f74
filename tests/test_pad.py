"""`pad` and `pad_rows`."""

import pickle

import jax.numpy as jnp
import numpy as np
import pytest
import scipy.sparse
import torch
from torch.nn.utils.rnn import pad_sequence

from proofs_as_tests.model import exact
from runtime_train import DataLoader, Dataset, concat, pack, pad, pad_rows

from .test_stack import Derived, Point, nested


def test_each_field_gets_its_own_fill():
    collate = pad(
        {"input_ids": 0, "labels": -100}, masks={"input_ids": "attention_mask"}
    )
    samples = [
        {"input_ids": [5, 6], "labels": [0, 1], "id": "a"},
        {"input_ids": [7], "labels": [0], "id": "b"},
    ]
    assert exact(collate(samples).unwrap()) == exact(
        {
            "input_ids": np.array([[5, 6], [7, 0]]),
            "labels": np.array([[0, 1], [0, -100]]),
            "id": ["a", "b"],
            "attention_mask": np.array([[True, True], [True, False]]),
        }
    )


PADDED = np.array([[1, 2], [3, 9]])


@pytest.mark.parametrize(
    ("fill", "samples", "batch"),
    [
        (9, [(1, 2), (3,)], PADDED),
        ({0: 9}, [([1, 2], "a"), ([3], "b")], (PADDED, ["a", "b"])),
        ({"y": 9}, [Point("a", [1, 2]), Point("b", [3])], Point(["a", "b"], PADDED)),
        ({1: 9}, [Point("a", [1, 2]), Point("b", [3])], Point(["a", "b"], PADDED)),
        (
            {"a": {"b": 9}},
            [{"a": {"b": [1, 2]}}, {"a": {"b": [3]}}],
            {"a": {"b": PADDED}},
        ),
        (9, [np.array([]), np.uint8([1]), []], np.uint8([[9], [1], [9]])),
        (9, [[], []], np.empty((2, 0), np.int64)),
        (
            np.nan,
            [np.float32([[1, 2]]), []],
            np.float32([[[1, 2]], [[np.nan, np.nan]]]),
        ),
        (np.float32(0.1), [np.float32([1]), []], np.float32([[1], [0.1]])),
        (9, [jnp.int8([1, 2]), jnp.int8([3])], jnp.int8(PADDED)),
    ],
)
def test_each_way_to_name_a_field(fill, samples, batch):
    assert exact(pad(fill)(samples).unwrap()) == exact(batch)


@pytest.mark.parametrize("dtype", [torch.int32, torch.bfloat16])
def test_tensors_pad_as_pad_sequence_does(dtype):
    sequences = [torch.ones(n, 2, dtype=dtype) for n in (3, 0, 1)]
    batch = pad({"x": -1}, masks={"x": "real"})([{"x": x} for x in sequences]).unwrap()
    torch.testing.assert_close(
        batch["x"], pad_sequence(sequences, batch_first=True, padding_value=-1)
    )
    torch.testing.assert_close(batch["real"], batch["x"][..., 0] == 1)


@pytest.mark.parametrize(
    ("collate", "samples", "parts"),
    [
        (pad({"y": -100}), [{"y": np.uint8([1])}], ["['y']", "uint8", "fill -100"]),
        (pad(-100), [torch.ones(1, dtype=torch.uint8)], ["uint8", "fill -100"]),
        (pad(0.5), [[1]], ["int64", "fill 0.5"]),
        (pad(2), [[True]], ["bool", "fill 2"]),
        (pad(1e300), [np.float32([1])], ["float32"]),
        (pad(0, length=2), [[1], [1, 2, 3]], ["sample 1 has length 3", "length=2"]),
        (pad(0), [[], [1], [0.5, 2**53 + 1]], ["sample 2 has 9007199254740993"]),
        (
            pad(0),
            [np.ones((1, 2)), np.ones((1, 3))],
            ["sample 1 has items of shape (3,)", "first axis"],
        ),
        (pad(0), [np.ones(1), np.ones(2, "f4")], ["float64", "float32"]),
        (pad(0), [[1], 2], ["sample 1 has 2, which is not a sequence"]),
        (pad(0), [torch.tensor(1)], ["not a sequence"]),
        (pad(0), [nested(torch.jagged)] * 2, ["sample 0 has a nested tensor"]),
        (pad(0), [nested(torch.strided)], ["sample 0 has a nested tensor"]),
        (pad(0), [torch.ones(2).to_sparse()], ["sample 0 has a sparse tensor"]),
        (pad(0), ["text"], ["a str that is no list or array"]),
        (pad(0), [scipy.sparse.eye(2).tocsr()], ["not a sequence"]),
        (pad(0), [{"ids": [1]}], ["name the fields"]),
        (pad(0), [([1], [2])], ["name the fields"]),
        (pad({"id": 0}), [{"ids": [1]}], ["no field 'id', only ['ids']"]),
        (pad({"ids": 0}), [[1]], ["one number as its fill"]),
        (
            pad({"a": 0}),
            [{"a": [1], "b": [1]}, {"a": [1], "b": []}],
            ["['b']", "length 0"],
        ),
        (pad({"x": 0}, masks={"x": "m"}), [Derived(1)], ["no room for a mask"]),
        (pad({"x": 0}, masks={"x": "m"}), [{"x": [1], "m": [1]}], ["'m' already"]),
    ],
)
def test_refusals(collate, samples, parts):
    message = collate(samples).message
    assert all(part in message for part in ["pad: ", *parts]), message


@pytest.mark.parametrize(
    ("make", "kind", "message"),
    [
        (lambda: pad("<pad>"), TypeError, "must be a number"),
        (lambda: pad([[1], [2, 3]]), TypeError, r"pass pad\(0\) .* not pad"),
        (lambda: pad(0, multiple_of=0), ValueError, "multiple_of"),
        (lambda: pad(0, side="top"), ValueError, "'left' or 'right'"),
        (lambda: pad(0, length=-1), ValueError, "length"),
        (lambda: pad(0, length=10, multiple_of=8), ValueError, "not a multiple"),
        (lambda: pad({"a": 0}, masks=["a"]), TypeError, "masks must map"),
        (
            lambda: pad({"a": 0}, masks={"b": "m"}),
            ValueError,
            "'b', which is not padded",
        ),
        (
            lambda: pad({"a": 0, "b": 0}, masks={"a": "m", "b": "m"}),
            ValueError,
            "one name",
        ),
    ],
)
def test_bad_settings_are_refused_at_once(make, kind, message):
    with pytest.raises(kind, match=message):
        make()


@pytest.mark.parametrize("array", [torch.tensor, jnp.array])
def test_pad_rows_stays_in_the_framework(array):
    expected = {"x": array([1, 2, 2]), "s": ["a", "b", "b"]}, array([True, True, False])
    assert exact(pad_rows({"x": array([1, 2]), "s": ["a", "b"]}, 3).unwrap()) == exact(
        expected
    )


@pytest.mark.parametrize(
    ("batch", "part"),
    [
        (np.ones(5), "5 rows"),
        (np.ones(0), "0 rows"),
        ({"x": np.ones(2), "y": np.ones(3)}, "2 rows in ['x'] and 3 rows in ['y']"),
        ({"x": np.ones(2), "n": 2}, "['n']"),
        ([np.ones(2), np.ones(2)], "not a column of rows"),
    ],
)
def test_pad_rows_refusals(batch, part):
    assert part in pad_rows(batch, 4).message


@pytest.mark.parametrize("side", ["left", "right"])
@pytest.mark.parametrize("fill", [0, -100])
@pytest.mark.parametrize("item", [(), (3,)])
def test_long_columns_pad_as_their_rows_do(side, fill, item):
    rng = np.random.default_rng(0)
    rows = [rng.integers(1, 99, (n, *item)) for n in rng.integers(0, 900, 40)]
    loader = DataLoader(Dataset.of_arrays(rows), 3, shuffle=True)
    collate = pad(fill, side=side)
    expected = [collate(batch).unwrap() for batch in loader.epoch().unwrap()[1]]
    assert exact(loader.epoch_collate(collate).unwrap()[1]) == exact(expected)


@pytest.mark.parametrize("dtype", ["i4", "i8", "u8"])
@pytest.mark.parametrize("extreme", [-1, 2**16 - 1, 2**16, 2**31 - 1, 2**31])
def test_many_tokens_keep_their_values_and_dtype_however_they_are_held(dtype, extreme):
    rows = [np.full(n % 150 + 1, n).astype(dtype) for n in range(1000)]
    rows[7] = np.array([extreme]).astype(dtype)
    dataset = Dataset.of_arrays(rows)
    joined = concat([dataset[:500], Dataset.of_arrays(rows[500:])])
    for held in (dataset, joined, pickle.loads(pickle.dumps(dataset))):
        assert exact(held.to_list()) == exact(rows)
        assert exact(pickle.loads(pickle.dumps(held[:9])).to_list()) == exact(rows[:9])
        assert pack(held, 150, 0)[0]["input_ids"].dtype == dtype
        loader = DataLoader(held, 100, shuffle=True)
        for collate in (pad(0), pad(70_000), pad(0, side="left")):
            expected = [collate(batch).unwrap() for batch in loader.epoch().unwrap()[1]]
            assert exact(loader.epoch_collate(collate).unwrap()[1]) == exact(expected)
