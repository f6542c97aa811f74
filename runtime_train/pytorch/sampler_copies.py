"""Copies of PyTorch's samplers, which can be drawn from without moving the original."""

import copy
from collections.abc import Callable, Iterable
from typing import Any, TypeVar

from torch.utils import data

from .._arrays.trees import copy_leaf, map_leaves
from .._seeding.held_generators import methods_of

S = TypeVar("S")

_DATA = "data_source", "dataset"
_WRAPPED = "sampler", "batch_sampler", "_sampler", "_batch_sampler"


class EpochListener:
    """Stands in for a sampler's `set_epoch`, so that its loaders learn of the calls."""

    def __init__(self, sampler: Any) -> None:
        self.sampler = sampler
        self.calls = 0
        self.epoch = getattr(sampler, "epoch", None)
        self.own = vars(sampler).get("set_epoch")  # if it is not the class's

    def __call__(self, epoch: int, *more: object, **named: object) -> object:
        self.calls += 1
        self.epoch = epoch
        if self.own is not None:
            return self.own(epoch, *more, **named)
        return type(self.sampler).set_epoch(self.sampler, epoch, *more, **named)


def _listen_to(sampler: object) -> EpochListener | None:
    """The sampler's listener, if it has a `set_epoch` that one can stand in for."""
    attributes = getattr(sampler, "__dict__", None)
    if attributes is None:
        return None
    if "set_epoch" not in attributes and not hasattr(type(sampler), "set_epoch"):
        return None
    if not isinstance(attributes.get("set_epoch"), EpochListener):
        attributes["set_epoch"] = EpochListener(sampler)
    listener: EpochListener = attributes["set_epoch"]
    return listener


def listeners(sampler: object) -> list[EpochListener]:
    """A listener for each layer that has a `set_epoch`, outermost first."""
    return list(filter(None, map(_listen_to, layers(sampler))))


def set_epoch_unheard(sampler: object, epoch: int) -> None:
    """Set every layer's epoch, in a way that no loader takes for its user's word."""
    heard = [(each, each.calls, each.epoch) for each in listeners(sampler)]
    for layer in reversed(layers(sampler)):
        if hasattr(layer, "set_epoch"):
            layer.set_epoch(epoch)
    for listener, calls, told in heard:
        listener.calls, listener.epoch = calls, told


def layers(sampler: object) -> list[Any]:
    """A sampler and those that it wraps, outermost first."""
    found = [sampler]
    for outer in found:
        attributes = getattr(outer, "__dict__", {})
        for name in _WRAPPED:
            inner = attributes.get(name)
            if isinstance(inner, Iterable) and not any(inner is f for f in found):
                found.append(inner)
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
        attributes = getattr(own, "__dict__", {})
        listener = attributes.get("set_epoch")
        if isinstance(listener, EpochListener) and listener.own is None:
            del attributes["set_epoch"]
        for name, value in list(attributes.items()):
            if _leads_to_sampler(name, value) and id(value) not in copies:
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


def _leads_to_sampler(name: str, value: object) -> bool:
    if not hasattr(value, "__dict__"):
        return False
    if name in _WRAPPED:
        return isinstance(value, Iterable)
    return name in _DATA and "_sampler" in vars(value)  # as Lightning wraps one
