"""The three theorems that Lean proves, under their Lean names."""

from hypothesis import example, given
from hypothesis import strategies as st

from runtime_train import Dataset

from .strategies import anything

lists = st.lists(anything, max_size=8)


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
