"""Memory maps: recognise one behind a view, and pickle it as its path."""

import mmap
from typing import Any

import attrs
import numpy as np


def map_behind(array: object) -> "np.memmap[Any, Any] | None":
    """The memory map that `array` is, or is a view of."""
    while hasattr(array, "__array_interface__"):  # a sliding window's base is not an ndarray
        if isinstance(array, np.memmap) and isinstance(array.base, mmap.mmap):
            return array
        array = getattr(array, "base", None)
    return None


def by_path(array: Any) -> Any:
    """A stand-in that unpickles as the same bytes of the same file, or else `array` itself."""
    root = map_behind(array)
    if root is None or root.filename is None or root.mode == "c" or not array.size:
        return array
    offset = root.offset + array.ctypes.data - root.ctypes.data  # a view's own `offset` is stale
    return _Region((str(root.filename), array.shape, array.dtype, offset, array.strides))


@attrs.frozen
class _Region:
    where: tuple[Any, ...]

    def __reduce__(self) -> tuple[Any, ...]:
        return _reopen, self.where


def _reopen(path: str, shape: Any, dtype: Any, offset: int, strides: Any) -> Any:
    try:
        return np.ndarray(shape, dtype, np.memmap(path, mode="r"), offset, strides)
    except (TypeError, ValueError) as error:
        raise ValueError(f"{path} is shorter than when it was mapped; restore the file") from error
