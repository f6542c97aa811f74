"""The array operations on JAX arrays. Whoever holds one has imported JAX."""

import sys
from collections.abc import Callable, Hashable, Iterable, Sequence
from functools import cache
from typing import NamedTuple

import numpy as np

from .._base.indices import Mask, Order, as_indices, as_ints
from .numpy_arrays import Array, Framework, Gather, Host


class Jax(Framework):
    """Each new shape costs a compilation, so shapes are kept few."""

    def label(self, array: Array) -> str:
        devices = ", ".join(sorted(map(str, array.devices())))
        return f"JAX dtype {array.dtype} on {devices}"

    def copy(self, array: Array) -> Array:
        return array

    def lent_column(self, array: Array) -> Array:
        return array

    def owned_column(self, array: Array) -> Array:
        return array

    def stack(self, arrays: Sequence[Array]) -> Array:
        return sys.modules["jax"].numpy.stack(arrays)

    def concatenate(self, arrays: Sequence[Array]) -> Array:
        if not _fits_numpy(arrays[0]):
            return sys.modules["jax"].numpy.concatenate(arrays)
        joined = np.concatenate([np.asarray(array) for array in arrays])
        return self.from_host(joined, arrays[0])

    def from_host(self, host: Host, like: Array) -> Array:
        device, *others = like.devices()
        if like.committed and not others:
            return sys.modules["jax"].device_put(host, device)
        return sys.modules["jax"].device_put(host)

    def scatter(self, items: Array, mask: Mask, fill: complex) -> Array:
        return self.from_host(super().scatter(np.asarray(items), mask, fill), items)

    def gather_key(self, column: Array) -> Hashable:
        devices = frozenset(column.devices())
        return self, column.committed, devices, _in_host_memory(column)

    def gatherer(self, columns: Sequence[Array], order: Order) -> Gather:
        gather, _, transfer = _jitted()
        if _in_host_memory(columns[0]):  # NumPy gathers several times faster than XLA
            on_host = super().gatherer([np.asarray(each) for each in columns], order)
            return lambda cut: transfer(on_host(cut))
        indices = self.from_host(as_indices(order), columns[0])
        positions = range(len(order))

        def on_device(cut: slice) -> Sequence[Array]:
            span = positions[cut]
            return gather(columns, indices, span.start, len(span))

        return on_device

    def rows(self, column: Array, order: Order) -> Iterable[Array]:
        row = _jitted().row
        return [row(column, index) for index in as_ints(order)]


def _fits_numpy(array: Array) -> bool:
    """False for random keys."""
    return isinstance(array.dtype, np.dtype)


def _in_host_memory(array: Array) -> bool:
    platforms = {device.platform for device in array.devices()}
    return _fits_numpy(array) and not array.committed and platforms == {"cpu"}


class _Jitted(NamedTuple):
    gather: Callable[[Sequence[Array], Array, int, int], Sequence[Array]]
    row: Callable[[Array, int], Array]
    transfer: Callable[[Sequence[Host]], Sequence[Array]]  # cheaper than `device_put`


@cache
def _jitted() -> _Jitted:
    jax = sys.modules["jax"]

    def gather(
        columns: Sequence[Array], order: Array, start: int, size: int
    ) -> list[Array]:
        indices = jax.lax.dynamic_slice_in_dim(order, start, size)
        return [column[indices] for column in columns]

    return _Jitted(
        gather=jax.jit(gather, static_argnums=3),
        row=jax.jit(lambda column, index: column[index]),
        transfer=jax.jit(list),
    )
