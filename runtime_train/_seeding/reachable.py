"""What a dataset, a sampler or a function holds, found without running its code."""

import types
from collections.abc import Callable, Iterator
from functools import partial
from itertools import islice
from typing import Any

from .._arrays.frameworks import framework_of
from .._arrays.trees import ATOMS

_DEEPEST = 20
_PROBED = 16  # a long container is searched on only if its first items hold something
_ENDS = type, types.ModuleType
_METHODS = types.FunctionType, staticmethod, classmethod
_CODE_OF_OTHERS = "torch", "numpy", "runtime_train"


def find(wanted: Callable[[object], object], root: object) -> dict[str, object]:
    """The wanted objects under `root`, by a path that is the same in any process.

    It follows attributes, items, closures and the globals that code names.
    """
    found: dict[str, object] = {}
    seen: dict[int, object] = {}

    def search(path: str, value: object, depth: int) -> None:
        if type(value) in ATOMS or id(value) in seen:
            return
        seen[id(value)] = value
        if wanted(value):
            found[path] = value
        elif depth < _DEEPEST and not (
            issubclass(type(value), _ENDS) or framework_of(value)
        ):
            for name, part in _attributes(value):
                search(f"{path}.{name}", part, depth + 1)
            known, items = len(found), enumerate(_items(value))
            for at, item in islice(items, _PROBED):
                search(f"{path}.{at}", item, depth + 1)
            if len(found) > known:
                for at, item in items:
                    search(f"{path}.{at}", item, depth + 1)

    search("", root, 0)
    return found


def _items(value: Any) -> Iterator[object]:
    cls = type(value)  # `isinstance` would wake a lazy proxy, or believe it
    if issubclass(cls, dict):
        return iter(dict.values(value))
    if issubclass(cls, list):
        return list.__iter__(value)
    if issubclass(cls, tuple):
        return tuple.__iter__(value)
    return iter(())


def _attributes(value: object) -> Iterator[tuple[str, object]]:
    if type(value) is types.FunctionType:
        yield from _used_by(value)
    elif type(value) is types.MethodType:
        yield from (("self", value.__self__), ("function", value.__func__))
    elif type(value) is types.BuiltinMethodType:
        yield "self", value.__self__
    elif type(value) is partial:
        yield from (("f", value.func), ("args", value.args), ("kw", value.keywords))
    elif type(value) not in (dict, list, tuple):
        yield from _fields(value)


def _fields(value: object) -> Iterator[tuple[str, object]]:
    cls = type(value)
    if cls.__dictoffset__:
        yield from sorted(vars(value).items())
    methods: list[tuple[str, Any]] = []
    for base in cls.__mro__[:-1]:
        theirs = base.__module__.partition(".")[0] in _CODE_OF_OTHERS
        for name, member in vars(base).items():
            if isinstance(member, types.MemberDescriptorType):
                try:
                    yield name, member.__get__(value)
                except AttributeError:  # an empty slot
                    continue
            elif not theirs and isinstance(member, _METHODS):
                methods.append((name, getattr(member, "__func__", member)))
    yield from _called(methods)


def _called(methods: list[tuple[str, Any]]) -> Iterator[tuple[str, object]]:
    """The methods that make a sample, and those that they name in turn."""
    names = ["__getitem__", "__getitems__", "__call__", "__iter__"]
    for wanted in names:  # which grows
        for name, method in methods:
            if name == wanted and isinstance(method, types.FunctionType):
                yield name, method
                names += [n for n in _names_in(method.__code__) if n not in names]


def _names_in(code: types.CodeType) -> list[str]:
    """Its globals and attributes, and those of its comprehensions and lambdas."""
    names = list(code.co_names)
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            names += _names_in(constant)
    return list(dict.fromkeys(names))


def _used_by(function: types.FunctionType) -> Iterator[tuple[str, object]]:
    code = function.__code__
    yield "defaults", (function.__defaults__, function.__kwdefaults__)
    for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
        try:
            yield name, cell.cell_contents
        except ValueError:  # not yet assigned
            continue
    if str(function.__module__).partition(".")[0] not in _CODE_OF_OTHERS:
        for name in _names_in(code):
            yield name, function.__globals__.get(name)
