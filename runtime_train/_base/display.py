"""One short line for any value, for reprs and error messages."""

import reprlib
from typing import Any

_WIDTH = 180
_SAMPLES_NAMED = 256


class _Brief(reprlib.Repr):
    def __init__(self) -> None:
        super().__init__()
        self.maxlevel = 3
        self.maxstring = self.maxother = _WIDTH

    def repr1(self, x: Any, level: int) -> str:
        if hasattr(type(x), "dtype") and getattr(x, "ndim", None):
            return f"{x.dtype}{list(x.shape)}"
        if isinstance(x, int) and x.bit_length() > 1000:  # `repr` raises on these
            return f"<{x.bit_length()}-bit int>"
        return super().repr1(x, level)


def brief(value: object) -> str:
    """`repr`, cut to one short line; an array shows as its dtype and shape.

    >>> brief(list(range(1000)))
    '[0, 1, 2, 3, 4, 5, ...]'
    """
    text = " ".join(_Brief().repr(value).splitlines())
    if len(text) <= _WIDTH:
        return text
    return text[: _WIDTH - 3] + "..."


def type_name(value: object) -> str:
    """Its type with its package, as other libraries have a `Dataset` too."""
    package = str(type(value).__module__).partition(".")[0]
    return f"{package}.{type(value).__name__}".removeprefix("builtins.")


def name_samples(indices: list[int]) -> str:
    """Names all the samples of an ordinary batch, and the start of a huge one.

    >>> name_samples([4]), name_samples([4, 2])
    ('sample 4', 'samples 4, 2')
    """
    if len(indices) == 1:
        return f"sample {indices[0]}"
    text = "samples " + ", ".join(map(str, indices[:_SAMPLES_NAMED]))
    if len(indices) > _SAMPLES_NAMED:
        text += f" and {len(indices) - _SAMPLES_NAMED} more"
    return text
