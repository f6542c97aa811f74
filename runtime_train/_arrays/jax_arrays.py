"""The array operations on JAX arrays. Whoever holds one has imported JAX."""

import sys
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from functools import cache
from importlib import import_module
from typing import NamedTuple

import numpy as np

from .._base.indices import Mask, Order, as_indices, as_ints
from .._base.stored import StandIn, stored
from .numpy_arrays import Array, Framework, Gather, Host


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

    def lent_column(self, array: Array) -> Array:
        return array

    def owned_column(self, array: Array) -> Array:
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
        if _is_ordinary(columns[0]):
            return gather

        def as_made(cut: slice) -> Sequence[Array]:
            with _as_made(columns[0]):
                return gather(cut)

        return as_made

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


def _as_made(array: Array) -> AbstractContextManager[None]:
    """The settings under which results keep this array's dtype and device."""
    return nullcontext() if _is_ordinary(array) else _settings_of(array)


@contextmanager
def _settings_of(array: Array) -> Iterator[None]:
    jax = sys.modules["jax"]
    with ExitStack() as settings:
        if _is_wide(array) and not jax.config.jax_enable_x64:
            settings.enter_context(jax.enable_x64(True))
        if not array.committed:
            settings.enter_context(jax.default_device(*array.devices()))
        yield


@stored("64-bit jax array")
def _wide_array(host: Host) -> Array:
    jax = import_module("jax")
    if jax.config.jax_enable_x64:
        return jax.device_put(host)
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
