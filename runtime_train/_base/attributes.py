"""What a plain object holds, read without running any of its code."""

from collections.abc import Iterator
from types import MemberDescriptorType


def in_slots(value: object) -> Iterator[tuple[str, object]]:
    """Each slot that is filled, from its own class to its furthest base."""
    for base in type(value).__mro__[:-1]:
        for name, member in vars(base).items():
            if isinstance(member, MemberDescriptorType):
                try:
                    yield name, member.__get__(value)
                except AttributeError:  # an empty slot
                    continue


def in_dict(value: object) -> dict[str, object]:
    """Its `__dict__`, but for dunders and for what a `cached_property` left there."""
    cls = type(value)
    held = getattr(value, "__dict__", {}) if cls.__dictoffset__ else {}
    return {
        name: part
        for name, part in held.items()
        if name[:2] != "__" and not hasattr(getattr(cls, name, None), "__get__")
    }


def attributes(value: object) -> dict[str, object]:
    """Those in its slots and `in_dict`."""
    slots = {name: part for name, part in in_slots(value) if name[:2] != "__"}
    return slots | in_dict(value)
