"""What a dataset, a sampler or a function holds, found without running its code."""

import sys
import types
from collections.abc import Callable, Iterator
from functools import partial
from itertools import islice
from typing import Any

from .._arrays.frameworks import framework_of
from .._arrays.trees import ATOMS
from .._base.attributes import in_slots

_DEEPEST = 20
_PROBED = 16  # a long container is searched on only if its first items hold something
_ENDS = type, types.ModuleType
_METHODS = types.FunctionType, staticmethod, classmethod
_CODE_OF_OTHERS = "torch", "numpy", "runtime_train"


def find(
    wanted: Callable[[object], object], root: object, shared: bool = False
) -> dict[str, object]:
    """The wanted objects under `root`, by a path that is the same in any process.

    It follows attributes, items, closures and the globals that code names. With
    `shared`, it then looks on their classes, and in the modules that their code names.
    Stored checkpoints depend on these paths, and so on the order of the search.
    """
    found: dict[str, object] = {}
    seen: dict[int, object] = {}
    later: list[tuple[str, object, int]] = [("", root, 0)]

    def search(path: str, value: object, depth: int) -> None:
        if type(value) in ATOMS or id(value) in seen:
            return
        seen[id(value)] = value
        if wanted(value):
            found[path] = value
            return
        if depth >= _DEEPEST or framework_of(value):
            return
        if shared:
            later.extend((f"{path}.{n}", part, depth + 1) for n, part in _shared(value))
        if issubclass(type(value), _ENDS):
            return
        for name, part in _attributes(value):
            search(f"{path}.{name}", part, depth + 1)
        known, items = len(found), enumerate(_items(value))
        for at, item in islice(items, _PROBED):
            search(f"{path}.{at}", item, depth + 1)
        if len(found) > known:
            for at, item in items:
                search(f"{path}.{at}", item, depth + 1)

    for start in later:  # which grows
        search(*start)
    return found


def _shared(value: Any) -> Iterator[tuple[str, object]]:
    """An object's class, a class's data, or what a function names in a module."""
    if type(value) is types.FunctionType:
        if _is_users(value.__module__):
            names = _names_in(value.__code__)
            yield from _in_modules(value.__globals__, names, set())
    elif not issubclass(type(value), type):
        if _is_users(type(value).__module__):
            yield "class", type(value)
    elif _is_users(value.__module__):
        yield from ((base.__name__, base) for base in value.__bases__)
        for name, member in vars(value).items():
            if name[:2] != "__" and not hasattr(type(member), "__get__"):
                yield name, member


def _in_modules(
    scope: dict[str, object], names: list[str], entered: set[str]
) -> Iterator[tuple[str, object]]:
    for name in names:
        module = scope.get(name)
        if type(module) is not types.ModuleType or module.__name__ in entered:
            continue
        entered.add(module.__name__)
        if _is_users(module.__name__):
            held = vars(module)
            yield from ((f"{name}.{n}", held[n]) for n in names if n in held)
            for path, part in _in_modules(held, names, entered):
                yield f"{name}.{path}", part


def _is_users(module: object) -> bool:
    package = str(module).partition(".")[0]
    return package not in _CODE_OF_OTHERS and package not in sys.stdlib_module_names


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
    if cls.__dictoffset__:  # as a TypeVar's is, though it shows no dict
        yield from sorted(getattr(value, "__dict__", {}).items())
    yield from in_slots(value)
    methods = [
        (name, getattr(member, "__func__", member))
        for base in cls.__mro__[:-1]
        if base.__module__.partition(".")[0] not in _CODE_OF_OTHERS
        for name, member in vars(base).items()
        if isinstance(member, _METHODS)
    ]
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
