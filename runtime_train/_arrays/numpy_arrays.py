"""The few array operations that differ between frameworks, as NumPy does them."""

import math
from collections.abc import Callable, Hashable, Sequence
from copy import deepcopy
from functools import partial
from operator import getitem
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from .._base.indices import Indices, Mask, Order, as_indices, as_slice
from .memory import footprint, overlapping_copy, overlapping_pickle

Array: TypeAlias = Any  # of NumPy, PyTorch or JAX, which share no type
Host: TypeAlias = NDArray[Any]  # a NumPy array of any dtype
Gather: TypeAlias = Callable[[slice], Sequence[Array]]  # a cut's rows of each column
Stretches: TypeAlias = Callable[[Indices], Host]  # from starts to the values from each

WIDTHS_KEPT = 4096  # making `Stretches` costs as much as a small gather

_CACHE_LINE = 64


class Framework:
    """The operations on NumPy arrays. The other frameworks override what differs."""

    def label(self, array: Array) -> str:
        """What arrays must share to be joined, apart from shape."""
        dtype = array.dtype
        name = {"U": "str", "S": "bytes"}.get(dtype.kind)
        if name is None:
            name = str(dtype if dtype.isnative else dtype.newbyteorder("="))
        return f"NumPy dtype {name}"

    def on_host(self, array: Array) -> Host | None:
        """Its values in NumPy, if they are at hand there."""
        return self.memory(array)

    def memory(self, array: Array) -> Host | None:
        """A NumPy view of it, if it is one that may be mapped from a file."""
        memory: Host = np.asanyarray(array)
        return memory

    def footprint(self, array: Array) -> int:
        """How many bytes its data takes: less than `nbytes` if its rows overlap."""
        return footprint(array)

    def pickled(self, array: Array, host: object = None) -> object:
        """What to pickle for it. `host`, if given, unpickles as its `memory`."""
        if host is None and footprint(array) < array.nbytes:
            return overlapping_pickle(array)
        return host or array

    def copy(self, array: Array) -> Array:
        """An array that no write to `array` can reach."""
        if array.dtype.hasobject and array.dtype.kind != "T":
            return deepcopy(array)
        return array.copy()

    def lent_column(self, array: Array) -> Array:
        """`array` as a column that shares its memory."""
        return np.asarray(array)

    def owned_column(self, array: Array) -> Array:
        """A copy as a column. It starts on a cache line, so a row spans the fewest."""
        array = np.asarray(array)
        if array.dtype.hasobject or not array.nbytes:
            return self.copy(array)
        if footprint(array) < array.nbytes:
            return overlapping_copy(array)
        array = in_native_order(array)
        memory = np.empty(array.nbytes + _CACHE_LINE, np.uint8)
        offset = -memory.ctypes.data % _CACHE_LINE
        column = np.ndarray(array.shape, array.dtype, memory, offset)
        column[...] = array
        return column

    def stack(self, arrays: Sequence[Array]) -> Array:
        """Join along a new first axis."""
        return in_native_order(np.array(arrays))

    def concatenate(self, arrays: Sequence[Array]) -> Array:
        """Join along the first axis."""
        return in_native_order(np.concatenate(arrays))

    def reshape(self, array: Array, shape: tuple[int, ...]) -> Array:
        """The same values in another shape."""
        return array.reshape(shape)

    def refusal(self, array: Array) -> tuple[str, str] | None:
        """What it is and its repair, if it is not an array of one shape."""
        return None

    def from_host(self, host: Host, like: Array) -> Array:
        """A NumPy array moved to the framework and device of `like`."""
        return host

    def scalar(self, number: complex, like: Array) -> object:
        """The Python number that `number` becomes in the dtype of `like`."""
        return np.array(number, like.dtype).item()

    def scatter(self, items: Array, mask: Mask, fill: complex) -> Array:
        """`items` in turn where the 2-D `mask` is set, and `fill` elsewhere."""
        out = np.full(mask.shape + items.shape[1:], fill, items.dtype)
        out[mask] = items
        return out

    def gather_key(self, column: Array) -> Hashable:
        """Equal for the columns that one `gatherer` can read together."""
        return self

    def gatherer(self, columns: Sequence[Array], order: Order) -> Gather:
        """A function from a cut of `order` to new arrays of those rows."""
        if isinstance(order, range) and all(x.dtype.isnative for x in columns):
            views = [column[as_slice(order)] for column in columns]
            return lambda cut: [view[cut].copy() for view in views]
        every = as_indices(order)
        takes = [_taker(column) for column in columns]

        def gather(cut: slice) -> list[Array]:
            indices = every[cut]
            return [take(indices, 0) for take in takes]

        return gather

    def take(self, column: Array, order: Order) -> Array:
        """A new array of these rows."""
        return self.gatherer([column], order)(slice(None))[0]

    def rows(self, column: Array, order: Order) -> list[Array]:
        """New rows, one by one."""
        return list(self.take(column, order))

    def row_reader(self, column: Array) -> Callable[[int], Array]:
        """A function from an index to that one of `rows`."""
        if column.dtype.kind == "V" or not column.dtype.isnative:
            return lambda index: self.rows(column, range(index, index + 1))[0]
        if column.ndim == 1:  # whose scalars cannot be written to
            return partial(getitem, column)
        return lambda index: column[index].copy()


def is_host_numbers(array: Array) -> bool:
    """Whether this is a NumPy array of bools or numbers."""
    return isinstance(array, np.ndarray) and array.dtype.kind in "biufc"


def in_native_order(array: Host) -> Host:
    """`array`, or a copy if its bytes are in another order than the machine's."""
    if array.dtype.isnative:
        return array
    return array.astype(array.dtype.newbyteorder("="))


def _taker(column: Host) -> Callable[[Indices, int], Host]:
    """`take`, unless the column is strided: that it would copy whole on every call."""
    flags = column.flags
    if flags.c_contiguous and flags.aligned and column.dtype.isnative:
        return column.take
    return partial(_take_strided, column)


def _take_strided(column: Host, indices: Indices, _axis: int) -> Host:
    return in_native_order(np.ascontiguousarray(column[indices]))


def stretches_of(values: Host, shape: tuple[int, ...], step: int = 1) -> Stretches:
    """From some starts to a new array of the values from each, in this shape.

    It raises `IndexError` for a stretch that would reach past the end. With a `step` of
    -1, starts count back from the last one.

    >>> stretches_of(np.arange(9), (3,))(np.array([5, 0])).tolist()
    [[5, 6, 7], [0, 1, 2]]
    """
    size = math.prod(shape)
    if not shape and step == 1 and values.flags.aligned:
        return values.take  # which is twice as fast, but would copy any other array
    if not shape:
        return values[::step].__getitem__
    if not size:
        return lambda starts: np.empty((len(starts), *shape), values.dtype)
    # As one opaque item, a stretch is copied twice as fast as a sliding window.
    stretch = np.dtype((values.dtype, shape))
    count = max(len(values) - size + 1, 0)
    opaque = np.dtype((np.void, stretch.itemsize))
    every: Host = np.ndarray(count, opaque, values, 0, values.itemsize)[::step]
    return lambda starts: every[starts].view(stretch)
