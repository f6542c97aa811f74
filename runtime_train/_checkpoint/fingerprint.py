"""A dataset's fingerprint: a few ints from its samples, the same in any process.

Checkpoints store them, so how they are worked out never changes within a format.
"""

import array
import datetime
import math
import zlib
from collections import UserDict, deque
from collections.abc import Iterable, Mapping, Sequence, Set
from decimal import Decimal
from enum import Enum
from pathlib import PurePath
from typing import NamedTuple

import numpy as np

from .._arrays.frameworks import Array, framework_of
from .._arrays.trees import Tree
from .._base.attributes import attributes
from .._base.indices import Floats, Order, evenly_spaced, order_digest
from .._base.libraries import Extensible
from .._base.refusal import Path
from .._order.seeds import derive_bytes

_UNIT = 2**24  # a float sum is counted in units of 1 / _UNIT, modulo 2**31
_TOLERANCE = 2**-16  # far above the last bits of float32, far below other data
_HALF_TOLERANCE = 2**-6  # the same for 16-bit floats
_ITEMS = 64  # of a list, or of an array's axes together
_TEXT = 1024  # characters from each end
_VALUES = 2048  # of one sample, where an array counts as one
_DEPTH = 12
_BY_TEXT = datetime.date, datetime.time, datetime.timedelta, Decimal


class Fingerprint(NamedTuple):
    """Each is below 2**31. The first two must match, and the others nearly."""

    data_view: int
    data_values: int
    data_floats_1: int
    data_floats_2: int

    @staticmethod
    def of(record: Mapping[str, int]) -> "Fingerprint":
        """The one that a checkpoint holds."""
        return Fingerprint(*(record[name] for name in Fingerprint._fields))

    def difference(self, other: "Fingerprint") -> str | None:
        """How the two datasets differ, if they do."""
        if self.data_view != other.data_view:
            return "it is split, shuffled or joined differently"
        apart = [abs(a - b) for a, b in zip(self[2:], other[2:], strict=True)]
        near = all(min(gap, 2**31 - gap) <= _TOLERANCE * _UNIT for gap in apart)
        if self.data_values != other.data_values or not near:
            return "its samples, or their order, or its source's key differ"
        return None


def fingerprint(order: Order, evidence: Iterable[Tree]) -> Fingerprint:
    """Of all of a dataset's order, and of a bounded part of each piece of evidence."""
    probe = _Probe()
    for item in evidence:
        probe.add(item)
    return Fingerprint(order_digest(order), probe.crc % 2**31, *probe.float_sums())


class _Probe:
    """Hashes exact values as it meets them, and keeps each field's floats.

    It leaves out what may differ between processes: reprs, the names of types, and
    the order of sets and of dicts.
    """

    def __init__(self) -> None:
        self.crc = 0
        self._left = 0
        self._floats: dict[tuple[Path, float], tuple[list[float], list[int]]] = {}

    def add(self, sample: Tree) -> None:
        """Take in a bounded part of a sample."""
        self._left = _VALUES
        self._add(sample, (), 0)

    def _add(self, value: Tree, field: Path, column: int) -> None:
        self._left -= 1
        if self._left < 0 or len(field) > _DEPTH:
            return
        value = _plainer(value)
        if isinstance(value, int):
            self._hash(hex(value))
        elif isinstance(value, float):
            self._keep([value], [column], field, _TOLERANCE)
        elif isinstance(value, str | bytes):
            for end in (value[:_TEXT], value[_TEXT:][-_TEXT:]):
                self._hash(end if isinstance(end, str) else end.hex())
        elif framework_of(value):
            self._add_array(value, field)
        elif isinstance(value, list | range | deque | tuple):
            self._add_items(value, field)
        else:
            for name, child in sorted(_fields(value).items()):
                self._hash(name)
                self._add(child, (*field, name), column)

    def _hash(self, text: str) -> None:
        self.crc = zlib.crc32(text.encode(errors="surrogatepass") + b"\xff", self.crc)

    def _add_items(self, items: Sequence[Tree], field: Path) -> None:
        """A tuple's items are fields of their own; a list's are one field's columns."""
        self._hash(f"[{len(items)}")
        for column, at in enumerate(evenly_spaced(len(items), _ITEMS).tolist()):
            if isinstance(items, tuple):
                self._add(items[at], (*field, at), 0)
            else:
                self._add(items[at], (*field, None), column)

    def _add_array(self, array: Array, field: Path) -> None:
        self._hash(str(tuple(array.shape)))
        values = _spread_values(array)
        types = set(map(type, values))
        if types <= {int, bool}:
            self._hash(str(values))
        elif types != {float} or str(array.dtype) == "object":
            self._add_items(values, field)
        elif array.dtype.itemsize > 2:
            self._keep(values, range(len(values)), field, _TOLERANCE)
        else:
            self._keep(values, range(len(values)), field, _HALF_TOLERANCE)

    def _keep(
        self, values: list[float], columns: Sequence[int], field: Path, tolerance: float
    ) -> None:
        kept, their_columns = self._floats.setdefault((field, tolerance), ([], []))
        kept.extend(values)
        their_columns.extend(columns)

    def float_sums(self) -> tuple[int, int]:
        """Two sums of the floats with pseudo-random weights.

        A hash of rounded floats would change whenever one lay near a rounding edge.
        A sum moves only as far as they do.
        """
        sums = np.zeros(2)
        for number, ((_, tolerance), floats) in enumerate(self._floats.items()):
            terms = _terms(np.array(floats[0], np.float64), floats[1])
            noise = derive_bytes(2 * len(terms), "fingerprint", number)
            weights = np.frombuffer(noise, np.int8).reshape(2, -1) / 128
            sums += weights @ terms * (_TOLERANCE / tolerance)
        sums /= math.sqrt(len(self._floats) or 1)
        first, second = (round(total * _UNIT) % 2**31 for total in sums.tolist())
        return first, second


def _terms(values: Floats, columns: list[int]) -> Floats:
    """One field's values and the logarithms of its scales, about 1 in norm together.

    Each column has its own scale, so that a large one hides no other. No scale is far
    below the middle one, so that a column of mere rounding errors stays small.
    """
    peaks = np.zeros(max(columns) + 1)
    np.maximum.at(peaks, columns, np.where(np.isfinite(values), abs(values), 0))
    middle = np.sort(peaks)[(len(peaks) - 1) // 2]
    scales = np.maximum(peaks, max(middle / 8, peaks.max() * 2**-40) or 1.0)
    scaled = np.nan_to_num(values / scales[columns], nan=2, posinf=3, neginf=-3)
    norm = math.sqrt(np.square(scaled).sum()) or 1.0
    return np.append(scaled / norm, np.log(scales) / (4 * math.sqrt(len(scales))))


def _plainer(value: Tree) -> Tree:
    """Plain data that says the same, for the types that have one."""
    if type(value) in (int, float, str):
        return value
    if isinstance(value, PurePath):
        return value.as_posix()
    if isinstance(value, Enum):
        return value.name
    if isinstance(value, _BY_TEXT):
        return str(value)
    if isinstance(value, complex):
        return [value.real, value.imag]
    if isinstance(value, Set):
        return sorted(repr(item) for item in value if type(item) in (int, str, bytes))
    if isinstance(value, array.array | bytearray | memoryview):
        return np.asarray(value)
    return plain_data(value)


@Extensible
def plain_data(value: object) -> object:
    """What to probe in place of another library's object."""
    return value


def _spread_values(array: Array) -> list[Tree]:
    """Up to `_ITEMS` values from all over an array, if it has any to give."""
    size = math.prod(array.shape)
    try:
        if array.ndim and size > _ITEMS:
            array = array[np.unravel_index(evenly_spaced(size, _ITEMS), array.shape)]
        values: list[Tree] = array.reshape(-1).tolist()
    except (RuntimeError, TypeError, AttributeError):  # sparse, meta, random keys
        return []
    return values


def _fields(value: Tree) -> dict[str, Tree]:
    """A dict's items, or any other object's public attributes, by name."""
    if isinstance(value, UserDict):
        value = value.data
    if isinstance(value, dict):
        items = dict.items(value)
        return {str(key): item for key, item in items if isinstance(key, str | int)}
    held = attributes(value)
    return {name: held[name] for name in held if not name.startswith("_")}
