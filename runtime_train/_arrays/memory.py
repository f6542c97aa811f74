"""The memory behind a view: fewer bytes if its rows overlap, or a file's map.

A map pickles as its path, with checksums that tell if the file has changed.
"""

import mmap
import os
import zlib
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple, TypeAlias
from weakref import WeakValueDictionary

import numpy as np
from numpy.lib.array_utils import byte_bounds
from numpy.lib.stride_tricks import as_strided
from numpy.typing import NDArray

from .._base.indices import evenly_spaced
from .._base.stored import StandIn, stored

Bytes: TypeAlias = NDArray[np.uint8]
Strided: TypeAlias = NDArray[np.generic]
Check: TypeAlias = tuple[int, int, int]  # a start and a stop in a file, and a checksum

_BLOCK = 4096
_BLOCKS = 64
_WORTH_ASKING = 2**20  # below this, copying costs less than asking the system
_SYSTEMS_MAPS = Path("/proc/self/maps")
_SHARED_MEMORY = "/dev/", "/memfd:", "/SYSV"

_OPEN: WeakValueDictionary[tuple[object, ...], Bytes] = WeakValueDictionary()


def _bytes_behind(array: Strided) -> tuple[Bytes, int]:
    """All from its lowest byte to its highest, and where its first item is in that."""
    low, high = byte_bounds(array)
    corner = [slice(-1, None) if step < 0 else slice(1) for step in array.strides]
    lowest = np.asarray(array[tuple(corner)]).reshape(1).view(np.uint8)
    return as_strided(lowest, (high - low,), (1,)), array.ctypes.data - low


def footprint(array: Strided) -> int:
    """How many bytes a copy of it need take."""
    if not array.size or array.dtype.hasobject:
        return array.nbytes
    low, high = byte_bounds(array)
    return min(array.nbytes, high - low)


def overlapping_copy(array: Strided) -> Strided:
    """The same view of a copy of the bytes behind it."""
    memory, offset = _bytes_behind(array)
    return _viewed(memory.copy(), array.shape, array.dtype, offset, array.strides)


def overlapping_pickle(array: Strided) -> StandIn:
    """Unpickles as the same view of a copy of the bytes behind it."""
    memory, offset = _bytes_behind(array)
    return StandIn("overlapping view", memory=memory, offset=offset, **_geometry(array))


def _geometry(array: Strided) -> dict[str, object]:
    """What `_viewed` needs beside the memory and the offset."""
    return {"shape": array.shape, "dtype": array.dtype, "strides": array.strides}


@stored("overlapping view")
def _viewed(
    memory: Bytes,
    shape: tuple[int, ...],
    dtype: np.dtype[np.generic],
    offset: int,
    strides: tuple[int, ...],
) -> Strided:
    """An array over these bytes."""
    return np.ndarray(shape, dtype, memory, offset, strides)


class Map(NamedTuple):
    """The map that an array lies in."""

    path: str | None  # None unless the file is there, and has what the array has
    address: int = 0  # where the file's first byte is, or would be
    writable: bool = True
    checks: tuple[Check, ...] = ()  # of what must not change while it is in use


def map_behind(array: Strided) -> Map | None:
    """The map that `array` is a view of, if there is one."""
    if not array.size or array.dtype.hasobject:
        return None
    found = _numpys_map(array) or _systems_map(array)
    if found is None or found.path is None or found.writable:
        return found
    return found._replace(checks=(*found.checks, _contents(array, found)))


def is_memmap(value: object) -> bool:
    """Whether this is a view of an `np.memmap`."""
    owner = _owner(value)
    return isinstance(owner, np.memmap) and owner.base is not None  # else it is a copy


def _owner(array: object) -> object:
    """The `np.memmap` behind a view, or else the last object that it leads to."""
    while hasattr(array, "__array_interface__"):  # a sliding window's is no ndarray
        base = getattr(array, "base", None)
        is_root = isinstance(array, np.memmap) and isinstance(base, mmap.mmap)
        if is_root or base is None:
            break
        array = base
    return array


def _numpys_map(array: Strided) -> Map | None:
    root = _owner(array)
    if not isinstance(root, np.memmap) or not isinstance(root.base, mmap.mmap):
        return None
    if root.filename is None or root.mode == "c":
        return Map(None)
    mapped_before = root.offset % mmap.ALLOCATIONGRANULARITY
    header = np.frombuffer(root.base, np.uint8, mapped_before)  # says an .npy's dtype
    check = root.offset - len(header), root.offset, _checksum(header)
    address = root.ctypes.data - root.offset
    return Map(str(root.filename), address, root.mode != "r", (check,))


def _systems_map(array: Strided) -> Map | None:
    """For memory that NumPy does not own, such as a tensor's. Only Linux tells."""
    if isinstance(_owner(array), np.ndarray) or not _SYSTEMS_MAPS.exists():
        return None
    if len(_bytes_behind(array)[0]) < _WORTH_ASKING:
        return None
    with _SYSTEMS_MAPS.open("rb") as lines:
        for line in lines:
            span, _, rest = os.fsdecode(line).rstrip("\n").partition(" ")
            start, _, stop = span.partition("-")
            if int(stop, 16) > array.ctypes.data:
                mode, offset, _, _, *name = rest.split(maxsplit=4)
                address = int(start, 16) - int(offset, 16)
                return _listed_map("".join(name), mode, address)
    return None


def _listed_map(name: str, mode: str, address: int) -> Map | None:
    if not name.startswith("/") or name.startswith(_SHARED_MEMORY):
        return None
    has_own_writes = "w" in mode and "p" in mode
    if has_own_writes or not os.path.exists(name):
        return Map(None)
    return Map(name, address, "w" in mode)


def _contents(array: Strided, file: Map) -> Check:
    memory, _ = _bytes_behind(array)
    start = memory.ctypes.data - file.address
    return start, start + len(memory), _checksum(memory)


def _checksum(memory: Bytes) -> int:
    """Of blocks from all over it, which are all of it up to 256 KiB."""
    crc = 0
    for block in evenly_spaced(-(-len(memory) // _BLOCK), _BLOCKS).tolist():
        crc = zlib.crc32(memory[block * _BLOCK :][:_BLOCK].data, crc)
    return crc


def by_path(array: Strided, file: Map) -> StandIn:
    """Unpickles as the same bytes of the same file, which has a path."""
    checks = file.checks
    if file.writable:
        checks += (_contents(array, file),)
    where = {"path": file.path, "offset": array.ctypes.data - file.address}
    return StandIn("mapped region", **where, **_geometry(array), checks=checks)


@stored("mapped region")
def _reopened(
    path: str,
    shape: tuple[int, ...],
    dtype: np.dtype[np.generic],
    offset: int,
    strides: tuple[int, ...],
    checks: Sequence[Check] = (),
) -> Strided:
    """These bytes of a file, mapped for reading."""
    status = os.stat(path)
    key = os.path.abspath(path), status.st_dev, status.st_ino, status.st_size
    memory = _OPEN.get(key)  # one map of a file for all, as each keeps a descriptor
    try:
        if memory is None:
            memory = _OPEN[key] = np.memmap(path, mode="r")
        array = _viewed(memory, shape, dtype, offset, strides)
    except (TypeError, ValueError) as error:
        raise ValueError(
            f"{path} is shorter than when it was mapped; restore the file"
        ) from error
    plain = np.asarray(memory)
    if any(_checksum(plain[start:stop]) != crc for start, stop, crc in checks):
        raise ValueError(
            f"{path} has changed since it was mapped; "
            "restore the file, or build the dataset again"
        )
    return array
