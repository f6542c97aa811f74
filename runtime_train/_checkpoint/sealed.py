"""A flat record of ints under a checksum. `docs/architecture.md` gives the formats."""

import json
import zlib
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeAlias

import attrs

from .._arrays.frameworks import framework_of
from .._base.display import brief

Checkpoint: TypeAlias = dict[str, int]  # some of which are bools


class Misfit(Exception):
    """A checkpoint cannot be used. The message goes on from "the checkpoint"."""


@attrs.frozen(kw_only=True)
class Format:
    """Which fields a record has, and how its checksum is made of them."""

    number: int
    fields: tuple[str, ...]  # summed as a JSON list, after the format's number
    prefix: str | None = None  # then any fields whose names begin so, as pairs
    counter: str | None = None  # then this one in decimal, as it changes most often
    flags: tuple[str, ...] = ()  # the fields that are bools
    texts: tuple[str, ...] = ()  # those that may be strings
    checksum: str = "checksum"
    bits: int = 31  # which pass through JAX's int32

    def write(self, values: Mapping[str, int]) -> Checkpoint:
        """The record of these values, with its format and its checksum."""
        return self.writer(values)(values[self.counter] if self.counter else 0)

    def writer(self, values: Mapping[str, int]) -> Callable[[int], Checkpoint]:
        """`write` as a function of the counter, which costs little for each call."""
        more = {name: values[name] for name in self._prefixed(values)}
        fixed = {"format": self.number} | {name: values[name] for name in self.fields}
        seal = zlib.crc32(json.dumps([*fixed.values(), *more.items()]).encode())
        fixed |= more
        counter, checksum, mask = self.counter, self.checksum, 2**self.bits - 1

        def write(count: int) -> Checkpoint:
            record, total = fixed.copy(), seal
            if counter:
                record[counter] = count
                total = zlib.crc32(b"%d" % count, seal)
            record[checksum] = total & mask
            return record

        return write

    def _prefixed(self, names: Mapping[str, object]) -> list[str]:
        prefix = self.prefix
        return sorted(name for name in names if prefix and str(name).startswith(prefix))

    def _intact(self, saved: Mapping[str, Any], source: str) -> Checkpoint:
        names = ["format", *self.fields, *self._prefixed(saved), self.counter]
        record: Checkpoint = {}
        for name in filter(None, [*names, self.checksum]):
            if name not in saved:
                raise Misfit(
                    f"has no field {name!r} among {brief(list(saved))}; "
                    f"pass all that {source} gave"
                )
            record[name] = _plain(saved[name])
            if not self._allows(name, record[name]):
                raise Misfit(
                    f"is damaged: its field {name!r} is {brief(record[name])}; "
                    "restore an intact one"
                )
        if record != self.write(record):
            raise Misfit(
                f"is damaged: {self.checksum!r} does not match the rest "
                f"({', '.join(filter(None, names))}); restore an intact one"
            )
        return record

    def _allows(self, name: str, value: object) -> bool:
        if name in self.flags:
            return type(value) is bool
        if type(value) is str:
            return name in self.texts
        return type(value) is int and 0 <= value < 2**64


def read(saved: object, formats: Sequence[Format], source: str) -> Checkpoint:
    """The record in `saved`, or a `Misfit` if it is damaged or of another format.

    The formats ascend. `source` names the call that writes them, for errors.
    """
    if not isinstance(saved, Mapping):
        raise Misfit(f"must be the dict that {source} gave, not {brief(saved)}")
    number, latest = _plain(saved.get("format")), formats[-1]
    if type(number) is int and number > latest.number:
        raise Misfit(
            f"has format {brief(number)}, and this version reads up to format "
            f"{latest.number}; upgrade runtime_train"
        )
    known = (each for each in formats if type(number) is int and each.number == number)
    return next(known, latest)._intact(saved, source)


def _plain(value: Any) -> Any:
    """A NumPy, PyTorch or JAX scalar as the Python value that it holds."""
    if framework_of(value) and value.ndim == 0:
        return value.item()
    return str(value) if isinstance(value, str) else value
