"""Lean's `Result`: a value, or a message that says why there is none."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Generic, NoReturn, TypeAlias, TypeVar, final

import attrs

from ._arrays.equality import equal
from ._base.display import brief

T = TypeVar("T")
U = TypeVar("U")
T_co = TypeVar("T_co", covariant=True)


class ResultError(Exception):
    """An `Err` was unwrapped. The text is its message."""


class _Outcome:
    """Refuses the two habits that would take an `Err` for a value."""

    __slots__ = ()

    if not TYPE_CHECKING:  # hidden, so that a type checker rejects unpacking too

        def __iter__(self):
            raise TypeError(
                f"cannot unpack or iterate {self!r}; call .unwrap() on it first"
            )

        def __bool__(self):
            raise TypeError(
                f"{self!r} is neither true nor false; use isinstance(result, Ok)"
            )


@final
@attrs.frozen(eq=False, repr=False)
class Ok(_Outcome, Generic[T_co]):
    """A success.

    >>> Ok(2).map(str).and_then(lambda text: Ok(text * 2))
    Ok('22')
    """

    value: T_co

    def unwrap(self) -> T_co:
        """The value."""
        return self.value

    def map(self, f: Callable[[T_co], U]) -> "Ok[U]":
        """`Ok` of `f` applied to the value."""
        return Ok(f(self.value))

    def and_then(self, f: "Callable[[T_co], Result[U]]") -> "Result[U]":
        """The result of `f` on the value."""
        result = f(self.value)
        if not isinstance(result, _Outcome):
            raise TypeError(
                f"and_then needs an Ok or Err back, not {brief(result)}; use map"
            )
        return result

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Ok):
            return NotImplemented
        return equal(self.value, other.value)

    def __repr__(self) -> str:
        return f"Ok({brief(self.value)})"


@final
@attrs.frozen(repr=False, unsafe_hash=False)
class Err(_Outcome):
    """A failure. It passes through `map` and `and_then` unchanged."""

    message: str = attrs.field(validator=attrs.validators.instance_of(str))

    def unwrap(self) -> NoReturn:
        """Raise `ResultError` with the message."""
        raise ResultError(self.message)

    def map(self, f: Callable[[Any], object]) -> "Err":
        """This error."""
        return self

    def and_then(self, f: "Callable[[Any], Result[object]]") -> "Err":
        """This error."""
        return self

    def __repr__(self) -> str:
        return f"Err({brief(self.message)})"

    def __str__(self) -> str:
        return f"Err({self.message!r})"


Result: TypeAlias = Ok[T] | Err


def tag_error(tag: str, message: str) -> str:
    """Lean's `tagError`.

    >>> tag_error("epoch", "empty dataset")
    'epoch: empty dataset'
    """
    return f"{tag}: {message}"
