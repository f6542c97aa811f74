"""Memory maps: recognise one behind a view, and pickle it as its path."""

import mmap

import attrs
import numpy as np

from .._base.stored import Reduced, reduced, stored
from .numpy_arrays import Array, Host


def map_behind(array: object) -> Array | None:
    """The `np.memmap` that `array` is, or is a view of."""
    # A sliding window's base is not an ndarray.
    while hasattr(array, "__array_interface__"):
        if isinstance(array, np.memmap) and isinstance(array.base, mmap.mmap):
            return array
        array = getattr(array, "base", None)
    return None


def by_path(array: Array) -> object:
    """A stand-in that unpickles as the same bytes of the same file, or else `array`."""
    root = map_behind(array)
    if root is None or root.filename is None or root.mode == "c" or not array.size:
        return array
    # A view's own `offset` is stale.
    offset = root.offset + array.ctypes.data - root.ctypes.data
    return _Region(str(root.filename), array.shape, array.dtype, offset, array.strides)


@attrs.frozen
class _Region:
    path: str
    shape: tuple[int, ...]
    dtype: np.dtype[np.generic]
    offset: int
    strides: tuple[int, ...]

    def __reduce__(self) -> Reduced:
        return reduced("mapped region", **attrs.asdict(self, recurse=False))


@stored("mapped region")
def reopen(
    path: str,
    shape: tuple[int, ...],
    dtype: np.dtype[np.generic],
    offset: int,
    strides: tuple[int, ...],
) -> Host:
    """These bytes of a file, mapped for reading."""
    try:
        return np.ndarray(shape, dtype, np.memmap(path, mode="r"), offset, strides)
    except (TypeError, ValueError) as error:
        raise ValueError(
            f"{path} is shorter than when it was mapped; restore the file"
        ) from error
