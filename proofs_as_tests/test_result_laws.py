"""`Result` is a monad, and refuses to be taken for its value."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from runtime_train import Err, Ok, ResultError, tag_error

results = st.integers().map(Ok) | st.text().map(Err)


def halve(n):
    return Err(f"{n} is odd") if n % 2 else Ok(n // 2)


@given(st.integers())
def test_ok_is_a_left_identity(n):
    assert Ok(n).and_then(halve) == halve(n)


@given(results)
def test_ok_is_a_right_identity(result):
    assert result.and_then(Ok) == result


@given(results)
def test_and_then_is_associative(result):
    assert result.and_then(halve).and_then(halve) == result.and_then(
        lambda n: halve(n).and_then(halve)
    )


@given(results)
def test_map_is_and_then_ok(result):
    assert result.map(str) == result.and_then(lambda n: Ok(str(n)))


@given(results, results)
def test_results_are_equal_when_their_contents_are(a, b):
    def contents(result):
        match result:
            case Ok(value):
                return "ok", value
            case Err(message):
                return "err", message

    assert a == type(a)(contents(a)[1])
    assert (a == b) == (contents(a) == contents(b))


@given(st.text(), st.text())
def test_unwrapping_an_error_raises_its_message(tag, message):
    with pytest.raises(ResultError) as raised:
        Err(tag_error(tag, message)).unwrap()
    assert str(raised.value) == tag + ": " + message
