"""Collates lose nothing: what goes in can be read back out."""

import math

import numpy as np
from hypothesis import example, given
from hypothesis import strategies as st
from hypothesis.extra import numpy as npst

from runtime_train import Dataset, Err, pad, pad_rows, stack

from . import model
from .strategies import numeric_dtypes, row_shapes, tables

numbers = (
    st.booleans()
    | st.integers(-(2**64), 2**64)
    | st.floats()
    | st.integers(2**53 - 2, 2**53 + 2)
)


@st.composite
def sequences(draw, dtypes=numeric_dtypes):
    dtype, shape = draw(dtypes), draw(row_shapes)
    return draw(
        st.lists(
            npst.arrays(dtype, st.integers(0, 5).map(lambda n: (n, *shape))),
            min_size=1,
            max_size=5,
        )
    )


@given(tables())
def test_stack_then_unstacking_gives_the_samples_back(table):
    size, tree = table
    samples = model.rows(tree, size)
    assert model.exact(model.rows(stack(samples).value, size)) == model.exact(samples)


@given(tables())
def test_no_write_to_a_stacked_batch_reaches_its_samples(table):
    samples = model.rows(table[1], table[0])
    before = model.exact(samples)
    model.scribble(stack(samples).value)
    assert model.exact(samples) == before


@given(st.lists(numbers, min_size=1, max_size=5))
@example([2**53 + 1, 0.5])
@example([2**63])
@example([1, 0.5, math.nan])
def test_numbers_are_held_exactly_or_else_refused(xs):
    floats = any(isinstance(x, float) for x in xs)
    fits = all(x != x or float(x) == x if floats else -(2**63) <= x < 2**63 for x in xs)
    for result in (stack(xs), stack([xs]).map(np.ravel), pad(0)([xs]).map(np.ravel)):
        assert isinstance(result, Err) is not fits
        if fits:
            assert all(
                a == b or (a != a and b != b)
                for a, b in zip(result.value.tolist(), xs, strict=True)
            )
    if fits:
        assert model.exact(np.array(Dataset.of_arrays(xs).to_list())) == model.exact(
            stack(xs).value
        )


@given(sequences(), st.integers(1, 4))
def test_pad_then_masking_gives_the_sequences_back(xs, multiple):
    batch = pad({"x": 1}, multiple_of=multiple, masks={"x": "real"})(
        [{"x": x} for x in xs]
    ).value
    assert model.exact(
        [row[real] for row, real in zip(batch["x"], batch["real"], strict=True)]
    ) == model.exact(xs)
    assert (batch["x"][~batch["real"]] == 1).all()
    assert batch["x"].shape[1] == math.ceil(max(map(len, xs)) / multiple) * multiple


@given(
    st.lists(st.lists(st.integers(-9, 9), max_size=6), min_size=1), st.integers(0, 6)
)
def test_a_fixed_length_pads_or_refuses_and_never_cuts(xs, length):
    result = pad(-100, length=length)(xs)
    if max(map(len, xs)) > length:
        assert isinstance(result, Err)
    else:
        assert result.value.tolist() == [x + [-100] * (length - len(x)) for x in xs]


@given(tables(), st.integers(0, 3))
def test_pad_rows_equals_stacking_with_the_last_sample_repeated(table, extra):
    size, tree = table
    samples = model.rows(tree, size)
    batch, mask = pad_rows(stack(samples).value, size + extra).value
    assert model.exact(batch) == model.exact(
        stack(samples + samples[-1:] * extra).value
    )
    assert mask.tolist() == [True] * size + [False] * extra
