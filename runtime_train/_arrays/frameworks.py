"""What differs between the arrays of NumPy, PyTorch and JAX.

Neither of the last two is imported: whoever holds such an array has done that.
"""

import math
import sys
import warnings
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from copy import deepcopy
from functools import cache, partial
from importlib import import_module
from operator import getitem
from typing import Any, NamedTuple, Protocol, TypeAlias

import numpy as np
from numpy.typing import NDArray

from .._base.indices import Indices, Mask, Order, as_indices, as_ints, as_slice
from .._base.libraries import derives, per_type
from .._base.refusal import Refusal
from .._base.stored import StandIn, stored
from .memory import footprint, overlapping_copy, overlapping_pickle

Array: TypeAlias = Any  # of NumPy, PyTorch or JAX, which share no type
Host: TypeAlias = NDArray[Any]  # a NumPy array of any dtype
Gather: TypeAlias = Callable[[slice], Sequence[Array]]  # a cut's rows of each column
Stretches: TypeAlias = Callable[[Indices], Host]  # from starts to the values from each

WIDTHS_KEPT = 4096  # making `Stretches` costs as much as a small gather

_CACHE_LINE = 64


class Tensor(Protocol):
    """To a type checker, an array of NumPy, PyTorch or JAX."""

    @property
    def shape(self) -> tuple[int, ...]: ...
    @property
    def mT(self) -> object: ...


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
        return array if isinstance(array, np.number) else array.copy()

    def column(self, array: Array, copy: bool) -> Array:
        """`array` as a column. A copy starts on a cache line, for fast gathers."""
        array = np.asarray(array)
        if not copy:
            return array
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

    def require_regular(self, array: Array, sample: int | None = None) -> None:
        """Refuse it unless it is an array of one shape."""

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
    return lambda indices, _: in_native_order(np.ascontiguousarray(column[indices]))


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


class Torch(Framework):
    """NumPy does the work wherever it can, as its calls cost a third of PyTorch's."""

    def label(self, array: Array) -> str:
        return f"dtype {array.dtype} on {array.device}"

    def memory(self, array: Array) -> Host | None:
        return None if array.is_nested else _numpy_view(array.detach())

    def footprint(self, array: Array) -> int:
        return int(min(array.numel(), _extent(array)) * array.element_size())

    def pickled(self, array: Array, host: object = None) -> object:
        return array if host is None else StandIn("tensor", host=host)

    def require_regular(self, array: Array, sample: int | None = None) -> None:
        if array.is_nested:
            repair = "use list(x.unbind()), its rows"
            raise Refusal([(sample, "a nested tensor")], repair)
        if array.layout != sys.modules["torch"].strided:
            raise Refusal([(sample, "a sparse tensor")], "use x.to_dense()")

    def copy(self, array: Array) -> Array:
        return array.clone()

    def column(self, array: Array, copy: bool) -> Array:
        array = array.detach()
        if not copy:
            return array
        host = _numpy_view(array)
        if host is not None and host.size:
            return sys.modules["torch"].from_numpy(super().column(host, copy))
        if self.footprint(array) == array.nbytes:
            return array.clone()
        memory = array.as_strided([_extent(array)], [1]).clone()
        return memory.as_strided(array.shape, array.stride())

    def stack(self, arrays: Sequence[Array]) -> Array:
        return sys.modules["torch"].stack(arrays)

    def concatenate(self, arrays: Sequence[Array]) -> Array:
        return sys.modules["torch"].cat(arrays)

    def from_host(self, host: Host, like: Array) -> Array:
        return sys.modules["torch"].from_numpy(host).to(like.device)

    def scalar(self, number: complex, like: Array) -> object:
        torch = sys.modules["torch"]
        return torch.tensor(number, dtype=like.dtype, device="cpu").item()

    def scatter(self, items: Array, mask: Mask, fill: complex) -> Array:
        host = _numpy_view(items)
        if host is not None:
            return self.from_host(super().scatter(host, mask, fill), items)
        out = items.new_full(mask.shape + items.shape[1:], fill)
        out[self.from_host(mask, items)] = items
        return out

    def gather_key(self, column: Array) -> Hashable:
        return self, column.device, _numpy_view(column) is None

    def gatherer(self, columns: Sequence[Array], order: Order) -> Gather:
        if _numpy_view(columns[0]) is not None:
            on_host = super().gatherer([column.numpy() for column in columns], order)
            from_numpy = sys.modules["torch"].from_numpy
            return lambda cut: [*map(from_numpy, on_host(cut))]
        on_cpu = as_indices(order).copy()  # as PyTorch takes no negative stride
        indices = self.from_host(on_cpu, columns[0])
        return lambda cut: [column.index_select(0, indices[cut]) for column in columns]

    def row_reader(self, column: Array) -> Callable[[int], Array]:
        host, from_numpy = _numpy_view(column), sys.modules["torch"].from_numpy
        if host is None:
            return lambda index: column[index].clone()
        return lambda index: from_numpy(host[index, ...].copy())


def _numpy_view(tensor: Array) -> Host | None:
    """The tensor's own memory in NumPy; `None` on a GPU, for bfloat16 and the like."""
    try:
        host: Host = tensor.numpy()
    except (TypeError, RuntimeError):
        return None
    return host


def _extent(tensor: Array) -> int:
    """How many items of memory there are from its first to its last."""
    steps = zip(tensor.shape, tensor.stride(), strict=True)
    return int(1 + sum(max(size - 1, 0) * step for size, step in steps))


@stored("tensor")
def _tensor_over(host: Host) -> Array:
    with warnings.catch_warnings(action="ignore"):  # that it is read-only, as it stays
        return import_module("torch").from_numpy(host)


class Jax(Framework):
    """Each new shape costs a compilation, so shapes are kept few.

    What is made of an array on several devices is whole on each of them.
    """

    def label(self, array: Array) -> str:
        devices = ", ".join(sorted(map(str, array.devices())))
        return f"JAX dtype {array.dtype} on {devices}"

    def on_host(self, array: Array) -> Host | None:
        return np.asarray(array) if _fits_numpy(array) else None

    def memory(self, array: Array) -> None:
        return None

    def footprint(self, array: Array) -> int:
        return int(array.nbytes)

    def copy(self, array: Array) -> Array:
        with _as_made(array):  # it cannot be written to, but it can be donated
            return sys.modules["jax"].device_put(array, may_alias=False)

    def column(self, array: Array, copy: bool) -> Array:
        return array

    def pickled(self, array: Array, host: object = None) -> object:
        if _is_wide(array):  # which JAX would unpickle in 32 bits
            return StandIn("64-bit jax array", host=np.asarray(array))
        return array

    def stack(self, arrays: Sequence[Array]) -> Array:
        with _as_made(arrays[0]):
            return sys.modules["jax"].numpy.stack(arrays)

    def concatenate(self, arrays: Sequence[Array]) -> Array:
        if not _fits_numpy(arrays[0]):
            with _as_made(arrays[0]):
                return sys.modules["jax"].numpy.concatenate(arrays)
        joined = np.concatenate([np.asarray(array) for array in arrays])
        return self.from_host(joined, arrays[0])

    def reshape(self, array: Array, shape: tuple[int, ...]) -> Array:
        with _as_made(array):
            return array.reshape(shape)

    def from_host(self, host: Host, like: Array) -> Array:
        with _as_made(like):
            return sys.modules["jax"].device_put(host, _placement(like))

    def scatter(self, items: Array, mask: Mask, fill: complex) -> Array:
        return self.from_host(super().scatter(np.asarray(items), mask, fill), items)

    def gather_key(self, column: Array) -> Hashable:
        place = _placement(column), frozenset(column.devices())
        return self, place, _is_wide(column), _in_host_memory(column)

    def gatherer(self, columns: Sequence[Array], order: Order) -> Gather:
        gather = self._gatherer(columns, order)
        return gather if _is_ordinary(columns[0]) else _as_made(columns[0])(gather)

    def _gatherer(self, columns: Sequence[Array], order: Order) -> Gather:
        gather, _, transfer = _jitted()
        first = columns[0]
        if _in_host_memory(first):  # NumPy gathers several times faster than XLA
            on_host = super().gatherer([np.asarray(each) for each in columns], order)
            return lambda cut: transfer(on_host(cut))
        indices = self.from_host(as_indices(order), first)
        positions = range(len(order))
        sharding = _placement(first) if _is_sharded(first) else None

        def on_device(cut: slice) -> Sequence[Array]:
            span = positions[cut]
            return gather(columns, indices, span.start, len(span), sharding)

        return on_device

    def rows(self, column: Array, order: Order) -> list[Array]:
        if _is_sharded(column):
            column, order = self.take(column, order), range(len(order))
        row = _jitted().row
        with _as_made(column):
            return [row(column, index) for index in as_ints(order)]

    def row_reader(self, column: Array) -> Callable[[int], Array]:
        return lambda index: self.rows(column, range(index, index + 1))[0]


def _fits_numpy(array: Array) -> bool:
    """False for random keys."""
    return isinstance(array.dtype, np.dtype)


def _in_host_memory(array: Array) -> bool:
    platforms = {device.platform for device in array.devices()}
    return _fits_numpy(array) and not array.committed and platforms == {"cpu"}


def _is_wide(array: Array) -> bool:
    """Whether JAX has its dtype in 64-bit mode alone."""
    return _fits_numpy(array) and array.dtype.char in "lLqQdD" and array.itemsize > 4


def _is_sharded(array: Array) -> bool:
    return len(array.devices()) > 1


def _placement(array: Array) -> Hashable:
    """Where `device_put` is to commit what is made of this array, if anywhere."""
    if _is_sharded(array):
        sharding = sys.modules["jax"].sharding
        whole: Hashable = sharding.NamedSharding(
            array.sharding.mesh, sharding.PartitionSpec()
        )
        return whole
    (device,) = array.devices()
    return device if array.committed else None


def _is_ordinary(array: Array) -> bool:
    """Whether no setting of JAX can change the dtype or device of its results."""
    if _is_wide(array):
        return False
    return bool(array.committed or array.devices() == {*sys.modules["jax"].devices()})


@contextmanager
def _as_made(array: Array) -> Iterator[None]:
    """The settings under which results keep this array's dtype and device."""
    jax = sys.modules["jax"]
    with ExitStack() as settings:
        if _is_wide(array) and not jax.config.jax_enable_x64:
            settings.enter_context(jax.enable_x64(True))
        if not (array.committed or _is_ordinary(array)):
            settings.enter_context(jax.default_device(*array.devices()))
        yield


@stored("64-bit jax array")
def _wide_array(host: Host) -> Array:
    jax = import_module("jax")
    with jax.enable_x64(True):
        return jax.device_put(host)


class _Jitted(NamedTuple):
    gather: Callable[[Sequence[Array], Array, int, int, Hashable], Sequence[Array]]
    row: Callable[[Array, int], Array]
    transfer: Callable[[Sequence[Host]], Sequence[Array]]  # cheaper than `device_put`


@cache
def _jitted() -> _Jitted:
    jax = sys.modules["jax"]

    def gather(
        columns: Sequence[Array], order: Array, start: int, size: int, to: Hashable
    ) -> list[Array]:
        indices = jax.lax.dynamic_slice_in_dim(order, start, size)
        if to is None:
            return [column[indices] for column in columns]
        return [column.at[indices].get(out_sharding=to) for column in columns]

    return _Jitted(
        gather=jax.jit(gather, static_argnums=(3, 4)),
        row=jax.jit(lambda column, index: column[index]),
        transfer=jax.jit(list),
    )


NUMPY = Framework()
TORCH = Torch()
JAX = Jax()


@per_type
def framework_of_type(cls: type) -> Framework | None:
    """`framework_of`, from the type alone. NumPy's strings count as strings."""
    if issubclass(cls, str | bytes):
        return None
    if issubclass(cls, np.ndarray | np.generic):
        return NUMPY
    if derives(cls, "torch", "Tensor"):
        return TORCH
    if derives(cls, "jax", "Array"):
        return JAX
    return None


def framework_of(value: object) -> Framework | None:
    """The framework of an array or a NumPy scalar, or `None` for anything else."""
    return framework_of_type(type(value))


def operations(array: Array) -> Framework:
    """`framework_of` a value that is known to be an array."""
    return framework_of_type(type(array)) or NUMPY


def moved_like(host: Host, like: Array) -> Array:
    """A NumPy array in the framework, and on the device, of `like`."""
    return operations(like).from_host(host, like)
