"""The memory behind a view, which is less than the view if its rows overlap."""

import numpy as np
from numpy.lib.array_utils import byte_bounds
from numpy.lib.stride_tricks import as_strided
from numpy.typing import NDArray

from .._base.stored import StandIn, stored

Bytes = NDArray[np.uint8]
Strided = NDArray[np.generic]


def bytes_behind(array: Strided) -> tuple[Bytes, int]:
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
    memory, offset = bytes_behind(array)
    return viewed(memory.copy(), array.shape, array.dtype, offset, array.strides)


def overlapping_pickle(array: Strided) -> StandIn:
    """Unpickles as the same view of a copy of the bytes behind it."""
    memory, offset = bytes_behind(array)
    return StandIn("overlapping view", memory=memory, offset=offset, **geometry(array))


def geometry(array: Strided) -> dict[str, object]:
    """What `viewed` needs beside the memory and the offset."""
    return {"shape": array.shape, "dtype": array.dtype, "strides": array.strides}


@stored("overlapping view")
def viewed(
    memory: Bytes,
    shape: tuple[int, ...],
    dtype: np.dtype[np.generic],
    offset: int,
    strides: tuple[int, ...],
) -> Strided:
    """An array over these bytes."""
    return np.ndarray(shape, dtype, memory, offset, strides)
