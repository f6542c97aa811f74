"""Pickles that name no private module, so that the code is free to move.

A record pickles as `runtime_train.migrate.restore`, a name and its constructor's
arguments. Those names and arguments are a stored format: they never change.
"""

from collections.abc import Callable
from typing import Any, TypeAlias, TypeVar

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

    An attrs record with no `__reduce__` of its own stores the fields that it takes.
    """

    def reduce_fields(record: Any) -> Reduced:
        fields = [field for field in attrs.fields(type(record)) if field.init]
        return reduced(name, **{f.alias: getattr(record, f.name) for f in fields})

    def register(maker: Maker) -> Maker:
        if attrs.has(maker) and "__reduce__" not in vars(maker):  # type: ignore[arg-type]
            maker.__reduce__ = reduce_fields  # type: ignore[method-assign, assignment]
        _MAKERS[name] = maker
        return maker

    return register
