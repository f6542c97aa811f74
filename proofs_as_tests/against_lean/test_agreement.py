"""The Python answers generated programs as the Lean model does."""

import pytest

from .programs import check_agreement, check_programs, large_programs


def test_the_python_answers_as_the_model_does(lean):
    check_programs(lean)


# Here the fast shuffle ends a block of keys, may change its sort, or grows a table.
@pytest.mark.parametrize("size", [2**14, 2**14 + 1, 2**15 + 1, 2**16 + 1])
def test_large_shuffles_are_the_models(lean, size):
    check_agreement(lean, large_programs(size), max_examples=3)
