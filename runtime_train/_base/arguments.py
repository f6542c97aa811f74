"""The checks that stand in for Lean's types, made where an argument comes in."""

import operator
from typing import SupportsIndex, cast

import numpy as np

from .display import brief


def integer(name: str, value: object) -> int:
    """`value` as a Python int. Bools and floats are refused."""
    if type(value) is int:
        return value
    if not isinstance(value, bool | np.bool_):
        try:
            return operator.index(cast(SupportsIndex, value))
        except TypeError:
            pass
    given = f"{type(value).__name__} {brief(value)}"
    raise TypeError(f"{name} must be an int, not the {given}")


def natural(name: str, value: object, least: int = 0) -> int:
    """`value` as a Python int of at least `least`: Lean's `Nat`."""
    number = integer(name, value)
    if number < least:
        raise ValueError(f"{name} must be {least} or more, not {brief(number)}")
    return number


def flag(name: str, value: object) -> bool:
    """`value` as a Python bool. Nothing else counts as true or false."""
    if type(value) is bool:
        return value
    if not isinstance(value, np.bool_):
        raise TypeError(f"{name} must be True or False, not {brief(value)}")
    return bool(value)


def function(name: str, value: object, example: str) -> None:
    """Refuse a `value` that cannot be called."""
    if not callable(value):
        raise TypeError(
            f"{name} must be a function such as {example}, not {brief(value)}"
        )


def position(key: SupportsIndex, size: int, things: str, hint: str = "") -> int:
    """An index into `size` things, counted from the end if it is negative."""
    try:
        at = operator.index(key)
    except TypeError:
        raise TypeError(
            f"an index must be an int or a slice, not {type(key).__name__}{hint}"
        ) from None
    if not -size <= at < size:
        raise IndexError(f"index {at} is out of range for {size} {things}")
    return at % size
