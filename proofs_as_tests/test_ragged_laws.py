"""A ragged column is its rows, to `pad` as to everything else."""

import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from hypothesis.extra import numpy as npst

from runtime_train import DataLoader, Dataset, pad
from tests.support import is_gathered

from . import model
from .storage_laws import (
    check_indistinguishable,
    check_pads_as_its_rows,
    pads,
    programs,
)
from .strategies import numeric_dtypes, row_shapes, seeds


@st.composite
def sequences(draw):
    dtype, shape = draw(numeric_dtypes), draw(row_shapes)
    shapes = st.integers(0, 5).map(lambda n: (n, *shape))
    return draw(st.lists(npst.arrays(dtype, shapes), min_size=1, max_size=9))


@given(sequences(), programs, seeds)
def test_a_ragged_column_is_indistinguishable_from_a_list(xs, program, seed):
    dataset, other = Dataset.of_arrays(xs), Dataset.of_arrays(xs[::-1])
    check_indistinguishable(dataset, other, xs, program, seed)


@given(sequences(), pads(), programs, seeds)
def test_pad_on_a_ragged_column_equals_pad_on_its_rows(xs, collate, program, seed):
    dataset, other = (
        Dataset.of_arrays({"x": rows, "y": range(len(xs))}) for rows in (xs, xs[::-1])
    )
    for operation in program:
        dataset = operation(dataset, other)
    check_pads_as_its_rows(dataset, collate, seed)


@given(sequences())
def test_no_write_reaches_a_ragged_column(xs):
    dataset, before = Dataset.of_arrays(xs), model.exact(xs)
    batches = DataLoader(dataset, 1).epoch_collate(pad(0)).unwrap()[1]
    model.scribble([xs, dataset.to_list(), batches])
    assert model.exact(dataset.to_list()) == before


@given(st.lists(st.lists(st.integers(1, 9), max_size=4), min_size=1))
@example([[1], [], [2, 3]])
def test_left_padding_puts_the_fill_first(xs):
    collate = pad({"x": 0}, length=4, masks={"x": "real"}, side="left")
    batch = collate([{"x": x} for x in xs]).unwrap()
    assert batch["x"].tolist() == [[0] * (4 - len(x)) + x for x in xs]
    assert (batch["real"] == (batch["x"] > 0)).all()


RAGGED = [[1, 2], [3], [4, 5, 6]]


@pytest.mark.parametrize(
    ("tree", "collate", "gathered"),
    [
        (RAGGED, pad(0), True),
        ((RAGGED, list("abc")), pad({-2: 0}), True),
        ({"a": {"b": RAGGED}, "c": np.eye(3)}, pad({"a": {"b": 0}, "c": 2}), True),
        ({"a": RAGGED, "b": RAGGED}, pad({"a": 0}), True),
        ({"a": RAGGED, "b": [["x"], [], []]}, pad({"a": 0}), True),
        ({"a": RAGGED, "b": RAGGED}, pad({"b": 0, "a": 0}, masks={"b": 1, "a": 2}), 1),
        ({"a": RAGGED}, pad(0), False),
        ({"a": RAGGED}, pad({"b": 0}), False),
        ({"a": RAGGED}, pad({"a": {"b": 0}}), False),
        ({"a": RAGGED}, pad({"a": 0.5}), False),
        ({"a": [1, 2, 3]}, pad({"a": 0}), False),
        ({"a": RAGGED}, pad({"a": 0}, masks={"a": "a"}), False),
        ((RAGGED,), pad({0: 0}, masks={0: 1}), False),
    ],
)
def test_any_structure_pads_or_is_refused_as_its_rows_are(tree, collate, gathered):
    dataset = Dataset.of_arrays(tree)
    assert is_gathered(dataset, collate) == gathered
    check_pads_as_its_rows(dataset, collate, 0)


@pytest.mark.parametrize("dtype", ["i8", "u1", "f4", "?"])
@given(pads(), seeds)
def test_pad_equals_pad_on_rows_far_from_a_columns_ends(dtype, collate, seed):
    rng = np.random.default_rng(seed)
    xs = [rng.integers(1, 9, n).astype(dtype) for n in rng.integers(0, 8, 40)]
    check_pads_as_its_rows(Dataset.of_arrays({"x": xs}), collate, seed)
