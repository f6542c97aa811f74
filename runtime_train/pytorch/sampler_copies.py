"""A user's sampler: its layers, its calls of `set_epoch`, and copies to draw from."""

import copy
import functools
import inspect
import numbers
import threading
from collections.abc import Callable
from typing import Any, TypeVar
from weakref import WeakKeyDictionary

from torch.utils import data

from .._arrays.trees import copy_leaf, map_leaves
from .._seeding.held_generators import methods_of
from .trainers.internals import wrapped_by

S = TypeVar("S")

_DATA = "data_source", "dataset"

_listening: WeakKeyDictionary["EpochListener", None] = WeakKeyDictionary()
_ours = threading.local()


class EpochListener:
    """Tells a loader of each call of `set_epoch` on a layer of its sampler.

    The method is wrapped on the class, so the sampler itself is left as it was.
    """

    def __init__(self, sampler: object, tell: Callable[[int], None]) -> None:
        self.layers, self.tell = layers(sampler), tell
        classes: set[Any] = set(map(type, self.layers))
        for cls in classes:
            method = inspect.getattr_static(cls, "set_epoch", None)
            if inspect.isfunction(method) and not hasattr(method, "is_heard"):
                cls.set_epoch = _heard(method)
        _listening[self] = None


def _heard(method: Callable[..., object]) -> Callable[..., object]:
    @functools.wraps(method)
    def set_epoch(sampler: object, *given: object, **named: object) -> object:
        epoch = next(iter((*given, *named.values())), None)
        if isinstance(epoch, numbers.Integral) and not getattr(_ours, "call", False):
            for listener in list(_listening):
                if any(sampler is layer for layer in listener.layers):
                    listener.tell(int(epoch))
        return method(sampler, *given, **named)

    vars(set_epoch)["is_heard"] = True
    return set_epoch


def set_epoch_unheard(sampler: object, epoch: int) -> None:
    """Set every layer's epoch, in a way that no loader takes for its user's word."""
    _ours.call = True
    try:
        for layer in reversed(layers(sampler)):
            if hasattr(layer, "set_epoch"):
                layer.set_epoch(epoch)
    finally:
        _ours.call = False


def layers(sampler: object) -> list[Any]:
    """A sampler and those that it wraps, outermost first."""
    found = [sampler]
    for outer in found:
        inner = wrapped_by(outer).values()
        found += [each for each in inner if not any(each is f for f in found)]
    return found


def copied_sampler(
    sampler: S,
    renew: Callable[[object], object] = lambda generator: generator,
    then: Callable[[Any], None] = lambda sampler: None,
) -> S:
    """A copy with its own indices and inner samplers, but the same dataset.

    Each generator is replaced by `renew` of it, and `then` gets each sampler's copy.
    """
    copies: dict[int, Any] = {}

    def copy_of(original: Any) -> Any:
        own = copies[id(original)] = copy.copy(original)
        attributes, inner = getattr(own, "__dict__", {}), wrapped_by(original)
        for name, value in list(attributes.items()):
            if name in inner and hasattr(value, "__dict__") and id(value) not in copies:
                attributes[name] = copy_of(value)
            elif name not in _DATA or id(value) in copies:
                attributes[name] = map_leaves(copy_part, value, copy=True)
        then(own)
        return own

    def copy_part(value: object) -> object:
        if id(value) in copies:
            return copies[id(value)]
        if isinstance(value, data.Sampler):
            return copy_of(value)
        if methods_of(value):
            return copies.setdefault(id(value), renew(value))
        return copy_leaf(value)

    own: S = copy_of(sampler)
    return own
