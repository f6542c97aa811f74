"""Pickles that name no private module, so that the code is free to move.

A record pickles as `runtime_train.migrate.restore`, a name and its constructor's
arguments. Those names and arguments are a stored format: they never change.
"""

import inspect
from collections.abc import Callable
from typing import TypeAlias, TypeVar

import attrs

Maker = TypeVar("Maker", bound=Callable[..., object])
Reduced: TypeAlias = tuple[Callable[..., object], tuple[object, ...]]

_MAKERS: dict[str, Callable[..., object]] = {}


def restore(name: str, arguments: dict[str, object]) -> object:
    """What a pickle stored under `name`."""
    if name not in _MAKERS:
        raise ValueError(
            f"the pickle holds a {name!r}, which this version does not know; "
            "upgrade runtime_train"
        )
    return _MAKERS[name](**arguments)


restore.__module__ = "runtime_train.migrate"


def reduced(name: str, /, **arguments: object) -> Reduced:
    """What `__reduce__` returns to be made again by the maker of this name."""
    return restore, (name, arguments)


class StandIn:
    """Unpickles as what the maker of this name makes of these arguments."""

    def __init__(self, name: str, /, **arguments: object) -> None:
        self._reduced = reduced(name, **arguments)

    def __reduce__(self) -> Reduced:
        return self._reduced


def stored(name: str) -> Callable[[Maker], Maker]:
    """Gives a class or a function its name in pickles.

    A class with no `__reduce__` of its own stores the attributes that it is made from.
    """

    def register(maker: Maker) -> Maker:
        if isinstance(maker, type) and "__reduce__" not in vars(maker):
            held = _attributes_taken(maker)

            def reduce(self: object) -> Reduced:
                return reduced(name, **{key: getattr(self, held[key]) for key in held})

            maker.__reduce__ = reduce  # type: ignore[method-assign, assignment]
        _MAKERS[name] = maker
        return maker

    return register


def _attributes_taken(cls: type) -> dict[str, str]:
    """For each parameter of its constructor, the attribute that keeps the argument."""
    if attrs.has(cls):
        return {field.alias: field.name for field in attrs.fields(cls) if field.init}
    return {name: name for name in inspect.signature(cls).parameters}
