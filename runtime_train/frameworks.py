"""The few array operations that differ between NumPy, PyTorch and JAX.

PyTorch and JAX are looked up among the loaded modules: whoever holds such an array has imported
its framework already.
"""

import sys
from collections.abc import Callable, Hashable, Iterable, Sequence
from copy import deepcopy
from functools import cache, lru_cache, partial
from typing import Any, TypeAlias, TypeVar

import numpy as np
from numpy.typing import NDArray

from .orders import Order, as_indices, as_ints, as_slice

T = TypeVar("T")

Reader: TypeAlias = Callable[[slice], Any]

_CACHE_LINE = 64


class Framework:
    """The operations, as NumPy does them. The other frameworks override what differs."""

    def label(self, array: Any) -> str:
        """What arrays must share to be joined, apart from shape."""
        dtype = array.dtype
        name = {"U": "str", "S": "bytes", "V": str(dtype)}.get(dtype.kind, dtype.name)
        return f"NumPy dtype {name}"

    def copy(self, array: Any) -> Any:
        """An array that no write to `array` can reach."""
        return deepcopy(array) if array.dtype.hasobject else array.copy()

    def hold(self, array: Any, copy: bool) -> Any:
        """`array` as a column. A copy starts on a cache line, so that a row spans the fewest."""
        array = np.asarray(array)
        if not copy:
            return array
        if array.dtype.hasobject or not array.nbytes:
            return self.copy(array)
        memory = np.empty(array.nbytes + _CACHE_LINE, np.uint8)
        held = np.ndarray(array.shape, array.dtype, memory, -memory.ctypes.data % _CACHE_LINE)
        held[...] = array
        return held

    def stack(self, arrays: Sequence[Any]) -> Any:
        """Join along a new first axis."""
        return np.array(arrays)

    def concatenate(self, arrays: Sequence[Any]) -> Any:
        """Join along the first axis."""
        return np.concatenate(arrays)

    def beside(self, host: NDArray[Any], like: Any) -> Any:
        """A NumPy array moved to the framework and device of `like`."""
        return host

    def scalar(self, number: Any, like: Any) -> Any:
        """The Python number that `number` becomes in the dtype of `like`."""
        return np.array(number, like.dtype).item()

    def spread(self, rows: Any, mask: NDArray[np.bool_], fill: Any) -> Any:
        """`rows` in turn where the 2-D `mask` is set, and `fill` elsewhere."""
        out = np.full(mask.shape + rows.shape[1:], fill, rows.dtype)
        out[mask] = rows
        return out

    def place(self, column: Any) -> Hashable:
        """Equal for the columns that one `reader` can gather together."""
        return self

    def reader(self, columns: Sequence[Any], order: Order) -> Reader:
        """A function from a slice of `order` to a new array of those rows for each column."""
        if isinstance(order, range):
            views = [column[as_slice(order)] for column in columns]
            return lambda cut: [view[cut].copy() for view in views]
        takes = [column.take if _dense(column) else partial(_take_strided, column) for column in columns]

        def read(cut: slice) -> list[Any]:
            indices = order[cut]
            return [take(indices, 0) for take in takes]

        return read

    def take(self, column: Any, order: Order) -> Any:
        """A new array of these rows."""
        return self.reader([column], order)(slice(None))[0]

    def rows(self, column: Any, order: Order) -> Iterable[Any]:
        """New rows, one by one."""
        rows: Iterable[Any] = self.take(column, order)
        return rows


class Torch(Framework):
    """The operations on PyTorch tensors."""

    def label(self, array: Any) -> str:
        return f"dtype {array.dtype} on {array.device}"

    def copy(self, array: Any) -> Any:
        return array.clone()

    def hold(self, array: Any, copy: bool) -> Any:
        array = array.detach()
        if not copy:
            return array
        if (host := _numpy_view(array)) is not None and array.numel():
            return sys.modules["torch"].from_numpy(super().hold(host, copy))
        return array.clone()

    def stack(self, arrays: Sequence[Any]) -> Any:
        return sys.modules["torch"].stack(arrays)

    def concatenate(self, arrays: Sequence[Any]) -> Any:
        return sys.modules["torch"].cat(arrays)

    def beside(self, host: NDArray[Any], like: Any) -> Any:
        return sys.modules["torch"].from_numpy(host).to(like.device)

    def scalar(self, number: Any, like: Any) -> Any:
        return sys.modules["torch"].tensor(number, dtype=like.dtype, device="cpu").item()

    def spread(self, rows: Any, mask: NDArray[np.bool_], fill: Any) -> Any:
        if (host := _numpy_view(rows)) is not None:
            return self.beside(super().spread(host, mask, fill), rows)
        out = rows.new_full(mask.shape + rows.shape[1:], fill)
        out[self.beside(mask, rows)] = rows
        return out

    def place(self, column: Any) -> Hashable:
        return self, column.device, _numpy_view(column) is None

    def reader(self, columns: Sequence[Any], order: Order) -> Reader:
        if _numpy_view(columns[0]) is not None:  # NumPy's calls cost a third of PyTorch's
            read = super().reader([column.numpy() for column in columns], order)
            from_numpy = sys.modules["torch"].from_numpy
            return lambda cut: [*map(from_numpy, read(cut))]
        indices = self.beside(as_indices(order), columns[0])
        return lambda cut: [column.index_select(0, indices[cut]) for column in columns]


class Jax(Framework):
    """The operations on JAX arrays. Each new shape costs a compilation, so shapes are kept few."""

    def label(self, array: Any) -> str:
        return f"JAX dtype {array.dtype} on {', '.join(sorted(map(str, array.devices())))}"

    def copy(self, array: Any) -> Any:
        return array

    def hold(self, array: Any, copy: bool) -> Any:
        return array

    def stack(self, arrays: Sequence[Any]) -> Any:
        return sys.modules["jax"].numpy.stack(arrays)

    def concatenate(self, arrays: Sequence[Any]) -> Any:
        if not isinstance(arrays[0].dtype, np.dtype):  # random keys cannot pass through NumPy
            return sys.modules["jax"].numpy.concatenate(arrays)
        return self.beside(np.concatenate([np.asarray(array) for array in arrays]), arrays[0])

    def beside(self, host: NDArray[Any], like: Any) -> Any:
        device, *others = like.devices()
        return sys.modules["jax"].device_put(host, device if like.committed and not others else None)

    def spread(self, rows: Any, mask: NDArray[np.bool_], fill: Any) -> Any:
        return self.beside(super().spread(np.asarray(rows), mask, fill), rows)

    def place(self, column: Any) -> Hashable:
        return self, column.committed, frozenset(column.devices()), _in_host_memory(column)

    def reader(self, columns: Sequence[Any], order: Order) -> Reader:
        gather, _, to_jax = _jitted()
        if _in_host_memory(columns[0]):  # where NumPy gathers several times faster than XLA
            on_host = super().reader([np.asarray(column) for column in columns], order)
            return lambda cut: to_jax(on_host(cut))
        indices, positions = self.beside(as_indices(order), columns[0]), range(len(order))

        def read(cut: slice) -> Any:
            span = positions[cut]
            return gather(columns, indices, span.start, len(span))

        return read

    def rows(self, column: Any, order: Order) -> Iterable[Any]:
        row = _jitted()[1]
        return [row(column, index) for index in as_ints(order)]


NUMPY, TORCH, JAX = Framework(), Torch(), Jax()


def framework_of(value: object) -> Framework | None:
    """The framework of an array or a NumPy scalar, or `None` for anything else."""
    return framework_of_type(type(value))


def operations(array: object) -> Framework:
    """`framework_of` a value that is known to be an array."""
    return framework_of_type(type(array)) or NUMPY


def per_type(f: Callable[[type], T]) -> Callable[[type], T]:
    """Remember `f`'s answer for each type: asking once a type, not once a value, keeps collates fast."""
    return lru_cache(maxsize=1024)(f)


@per_type
def framework_of_type(cls: type) -> Framework | None:
    """`framework_of`, from the type alone. NumPy's strings count as strings."""
    if issubclass(cls, np.ndarray | np.generic):
        return None if issubclass(cls, str | bytes) else NUMPY
    if issubclass(cls, getattr(sys.modules.get("torch"), "Tensor", ())):
        return TORCH
    return JAX if issubclass(cls, getattr(sys.modules.get("jax"), "Array", ())) else None


def _dense(column: Any) -> bool:
    """Whether `take` reads a column where it is. Any other, it copies whole on every call."""
    return bool(column.flags.c_contiguous and column.flags.aligned)


def _take_strided(column: Any, indices: Any, _axis: int) -> Any:
    return np.ascontiguousarray(column[indices])


def _numpy_view(tensor: Any) -> Any:
    """The tensor's own memory as a NumPy array; `None` on a GPU, for bfloat16 and the like."""
    try:
        return tensor.numpy()
    except (TypeError, RuntimeError):
        return None


def _in_host_memory(array: Any) -> bool:
    plain = isinstance(array.dtype, np.dtype)  # random keys are not
    return plain and not array.committed and {device.platform for device in array.devices()} == {"cpu"}


@cache
def _jitted() -> tuple[Any, Any, Any]:
    """A gather of rows, a read of one row, and a transfer that costs far less than `device_put`."""
    jax = sys.modules["jax"]

    def gather(columns: Sequence[Any], order: Any, start: int, size: int) -> Any:
        indices = jax.lax.dynamic_slice_in_dim(order, start, size)
        return [column[indices] for column in columns]

    return jax.jit(gather, static_argnums=3), jax.jit(lambda column, index: column[index]), jax.jit(list)
