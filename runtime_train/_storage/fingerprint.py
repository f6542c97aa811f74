"""A dataset's fingerprint: a few ints, the same in any process, that tell it apart.

Checkpoints store them, so how they are worked out never changes within a format.
"""

import datetime
import math
import zlib
from collections import UserDict, deque
from collections.abc import Iterator, Mapping, Sequence
from decimal import Decimal
from enum import Enum
from itertools import islice
from pathlib import PurePath
from typing import NamedTuple

import numpy as np

from .._arrays.frameworks import framework_of
from .._arrays.libraries import is_sparse_type, is_tensordict_type
from .._arrays.libraries.sparse import entries
from .._arrays.nodes import Tree, children, is_node_type
from .._arrays.numpy_arrays import Array
from .._base.indices import as_indices, compose, evenly_spaced, order_digest
from .._base.refusal import Path
from .._order.seeds import derive_bytes
from .view import View

_SAMPLES = 64  # how many are probed
_ITEMS = 64  # of a list, or of an array's axes together
_TEXT = 1024  # characters from each end
_VALUES = 2**15  # in all
_DEPTH = 12

_UNIT = 2**24  # a float sum is stored in units of 1 / _UNIT, modulo 2**31
_TOLERANCE = 2**-16  # far above the last bits of float32, far below other data
_HALF_TOLERANCE = 2**-6  # the same for 16-bit floats


class Fingerprint(NamedTuple):
    """Each is below 2**31. The first two must match, and the others nearly."""

    data_view: int
    data_values: int
    data_floats_1: int
    data_floats_2: int

    def difference(self, other: "Fingerprint") -> str | None:
        """How the two datasets differ, if they do."""
        if self.data_view != other.data_view:
            return "it is split, shuffled or joined differently"
        apart = [abs(a - b) for a, b in zip(self[2:], other[2:], strict=True)]
        near = all(min(gap, 2**31 - gap) <= _TOLERANCE * _UNIT for gap in apart)
        if self.data_values != other.data_values or not near:
            return "its samples, or their order, or its source's key differ"
        return None


def fingerprint(view: View[object]) -> Fingerprint:
    """Of all of the view's order, and of a bounded probe of its samples."""
    probed = as_indices(compose(view.order, evenly_spaced(view.size, _SAMPLES)))
    probe = _Probe()
    probe.add(view.store.evidence(probed), ())
    return Fingerprint(order_digest(view.order), probe.crc % 2**31, *probe.float_sums())


class _Probe:
    """Hashes exact values as it meets them, and keeps each field's floats."""

    def __init__(self) -> None:
        self.crc = 0
        self._left = _VALUES
        self._floats: dict[tuple[Path, float], list[float]] = {}

    def add(self, value: Tree, field: Path) -> None:
        self._left -= 1
        if self._left < 0 or len(field) > _DEPTH:
            return
        if isinstance(value, PurePath):
            value = value.as_posix()
        if isinstance(value, Enum):
            value = value.name
        if isinstance(value, str | bytes):
            self._add_text(value)
        elif isinstance(value, float):
            self._add_floats([value], field, _TOLERANCE)
        elif isinstance(value, int):
            self._hash(hex(value))
        elif framework_of(value):
            self._add_array(value, field)
        elif isinstance(value, list | range | deque) or type(value) is tuple:
            self._add_items(value, field)
        else:
            for name, child in _fields(value):
                self._hash(name)
                self.add(child, (*field, name))

    def _hash(self, text: str) -> None:
        self.crc = zlib.crc32(text.encode(errors="surrogatepass") + b"\xff", self.crc)

    def _add_text(self, text: str | bytes) -> None:
        ends = text[:_TEXT], text[_TEXT:][-_TEXT:]
        for end in ends:
            self._hash(end if isinstance(end, str) else end.hex())

    def _add_items(self, items: Sequence[Tree], field: Path) -> None:
        """A tuple's items are fields of their own; a list's are all one field."""
        self._hash(f"[{len(items)}")
        for at in evenly_spaced(len(items), _ITEMS).tolist():
            self.add(items[at], (*field, at if type(items) is tuple else None))

    def _add_array(self, array: Array, field: Path) -> None:
        self._hash(str(tuple(array.shape)))
        values = _spread_values(array)
        self._left -= len(values)
        types = set(map(type, values))
        if types <= {int, bool}:
            self._hash(str(values))
        elif types != {float} or str(array.dtype) == "object":
            for value in values:
                self.add(value, (*field, None))
        elif array.dtype.itemsize > 2:
            self._add_floats(values, field, _TOLERANCE)
        else:
            self._add_floats(values, field, _HALF_TOLERANCE)

    def _add_floats(self, values: list[float], field: Path, tolerance: float) -> None:
        self._floats.setdefault((field, tolerance), []).extend(values)

    def float_sums(self) -> tuple[int, int]:
        """Two sums of the floats with pseudo-random weights.

        A hash of rounded floats would change whenever one lay near a rounding edge.
        A sum moves only as far as they do. Each field is divided by its own scale.
        """
        sums = np.zeros(2)
        for number, ((_, tolerance), floats) in enumerate(self._floats.items()):
            values = np.array(floats, np.float64)
            finite = np.isfinite(values)
            peak = abs(values[finite]).max(initial=0) or 1.0
            scaled = np.nan_to_num(values / peak, nan=2, posinf=3, neginf=-3)
            scale = math.sqrt(np.square(scaled).sum()) or 1.0
            terms = np.append(scaled / scale, math.log(peak) / 4)
            noise = derive_bytes(2 * len(terms), "fingerprint", number)
            weights = np.frombuffer(noise, np.int8).reshape(2, -1) / 128
            sums += weights @ terms * (_TOLERANCE / tolerance)
        sums /= math.sqrt(len(self._floats) or 1)
        first, second = (round(total * _UNIT) % 2**31 for total in sums.tolist())
        return first, second


def _spread_values(array: Array) -> list[Tree]:
    """Up to `_ITEMS` values from all over an array. None, if it has no dense values."""
    size = math.prod(array.shape)
    try:
        if array.ndim and size > _ITEMS:
            array = array[np.unravel_index(evenly_spaced(size, _ITEMS), array.shape)]
        values: list[Tree] = array.reshape(-1).tolist()
    except (RuntimeError, TypeError, AttributeError):  # sparse, meta, random keys
        return []
    return values


def _fields(value: Tree) -> Iterator[tuple[str, Tree]]:
    """The named parts of a node, or a plain object's public attributes, by name.

    What may differ between processes is left out: reprs, types' names, sets' orders.
    """
    fields: Mapping[Tree, Tree]
    if isinstance(value, complex):
        fields = {"real": value.real, "imag": value.imag}
    elif isinstance(
        value, datetime.date | datetime.time | datetime.timedelta | Decimal
    ):
        fields = {"text": str(value)}
    elif isinstance(value, dict):
        fields = dict(dict.items(value))
    elif is_tensordict_type(type(value)):
        fields = dict(value)
    elif is_sparse_type(type(value)):
        fields = {"entries": entries(value)}
    elif isinstance(value, UserDict):
        fields = value.data
    elif is_node_type(type(value)) and not isinstance(value, Mapping):
        fields = dict(children(value))
    else:
        held = getattr(value, "__dict__", {})
        fields = {name: held[name] for name in held if not name.startswith("_")}
    named = {str(key): fields[key] for key in fields if isinstance(key, str | int)}
    return islice(sorted(named.items(), key=lambda item: item[0]), 16 * _ITEMS)
