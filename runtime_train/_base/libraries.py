"""Telling other libraries' classes apart, and giving each its own case, unimported.

Whoever holds an object of a library has imported it, so a class that is not yet there
has no objects. The files in `_formats/` register the cases.
"""

import sys
from collections.abc import Callable
from functools import lru_cache
from typing import Any, Concatenate, Generic, NoReturn, ParamSpec, TypeAlias, TypeVar

from .display import type_name
from .floors import require_floor

P = ParamSpec("P")
T = TypeVar("T")
Case = TypeVar("Case", bound=Callable[..., object])

Foreign: TypeAlias = Any  # an object of a library that is not imported here
TypeTest: TypeAlias = Callable[[type], bool]


def per_type(f: Callable[[type], T]) -> Callable[[type], T]:
    """Remember `f`'s answers: asking once a type, not a value, keeps collates fast."""
    return lru_cache(maxsize=1024)(f)


def derives(cls: type, module: str, name: str) -> bool:
    """Whether `cls` is a kind of a library's class. Raises if that is too old."""
    if not issubclass(cls, getattr(sys.modules.get(module), name, ())):
        return False
    require_floor(module.partition(".")[0])
    return True


def any_of(module: str, *names: str) -> TypeTest:
    """A test for the kinds of any of these classes of a library."""
    return lambda cls: any(derives(cls, module, name) for name in names)


class Extensible(Generic[P, T]):
    """A function that has cases by the type of its first argument.

    >>> size = Extensible(len)
    >>> _ = size.register(any_of("builtins", "int"))(int.bit_length)
    >>> size("abc"), size(255)
    (3, 8)
    """

    def __init__(self, default: Callable[Concatenate[Foreign, P], T]) -> None:
        self.default = default
        self._cases: list[tuple[TypeTest, Callable[..., Any]]] = []
        self._case_for = per_type(self._find)

    def __call__(self, value: Foreign, /, *args: P.args, **kwargs: P.kwargs) -> T:
        return self._case_for(type(value))(value, *args, **kwargs)

    def _find(self, cls: type) -> Callable[..., T]:
        return next((case for test, case in self._cases if test(cls)), self.default)

    def covers(self, cls: type) -> bool:
        """Whether this type has a case of its own."""
        return self._case_for(cls) is not self.default

    def register(self, test: TypeTest) -> Callable[[Case], Case]:
        """Makes a function the case for the types that pass `test`."""

        def add(case: Case) -> Case:
            self._cases.append((test, case))
            self._case_for = per_type(self._find)
            return case

        return add


def refuse(test: TypeTest, why: str, *functions: Extensible[..., Any]) -> None:
    """Make each function raise for these types. `why` goes on from the type's name."""

    def refused(value: object, *_: object) -> NoReturn:
        raise TypeError(f"a {type_name(value)} {why}")

    for function in functions:
        function.register(test)(refused)
