"""What a plain object holds, read without running any of its code."""

from types import MemberDescriptorType


def attributes(value: object) -> dict[str, object]:
    """Those in its slots and its `__dict__`, but for what a `cached_property` left."""
    cls = type(value)
    held: dict[str, object] = {}
    for base in cls.__mro__[:-1]:
        for name, member in vars(base).items():
            if isinstance(member, MemberDescriptorType) and name[:2] != "__":
                try:
                    held[name] = member.__get__(value)
                except AttributeError:  # an empty slot
                    continue
    if cls.__dictoffset__:
        cached = [n for n in vars(value) if hasattr(getattr(cls, n, None), "__get__")]
        held |= {n: part for n, part in vars(value).items() if n not in cached}
    return held
