"""The three theorems that Lean proves, under their Lean names."""

from hypothesis import example, given
from hypothesis import strategies as st

from runtime_train import Dataset

from .strategies import lists, makers


@given(makers, lists)
@example(Dataset.of_list, [])
def test_toList_ofList(of_list, xs):
    assert of_list(xs).to_list() == xs


@given(makers, lists)
@example(Dataset.of_list, [])
def test_size_ofList(of_list, xs):
    assert of_list(xs).size == len(xs)


@given(makers, st.integers(-99, 99), lists)
@example(Dataset.of_list, 0, [])
def test_isEmpty_ofList_cons(of_list, x, xs):
    assert of_list([x, *xs]).is_empty is False
