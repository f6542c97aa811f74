"""The array operations on PyTorch tensors. Whoever holds one has imported PyTorch."""

import sys
import warnings
from collections.abc import Callable, Hashable, Sequence
from importlib import import_module

from .._base.indices import Mask, Order, as_indices
from .._base.stored import StandIn, stored
from .numpy_arrays import Array, Framework, Gather, Host


class Torch(Framework):
    """NumPy does the work wherever it can, as its calls cost a third of PyTorch's."""

    def label(self, array: Array) -> str:
        return f"dtype {array.dtype} on {array.device}"

    def memory(self, array: Array) -> Host | None:
        if self.refusal(array):
            return None
        return numpy_view(array.detach())

    def footprint(self, array: Array) -> int:
        return int(min(array.numel(), _extent(array)) * array.element_size())

    def pickled(self, array: Array, host: object = None) -> object:
        return array if host is None else StandIn("tensor", host=host)

    def refusal(self, array: Array) -> tuple[str, str] | None:
        if array.is_nested:
            return "a nested tensor", "use list(x.unbind()), its rows"
        if array.layout != sys.modules["torch"].strided:
            return "a sparse tensor", "use x.to_dense()"
        return None

    def copy(self, array: Array) -> Array:
        return array.clone()

    def lent_column(self, array: Array) -> Array:
        return array.detach()

    def owned_column(self, array: Array) -> Array:
        array = array.detach()
        host = numpy_view(array)
        if host is not None and host.size:
            return sys.modules["torch"].from_numpy(super().owned_column(host))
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
        host = numpy_view(items)
        if host is not None:
            return self.from_host(super().scatter(host, mask, fill), items)
        out = items.new_full(mask.shape + items.shape[1:], fill)
        out[self.from_host(mask, items)] = items
        return out

    def gather_key(self, column: Array) -> Hashable:
        return self, column.device, numpy_view(column) is None

    def gatherer(self, columns: Sequence[Array], order: Order) -> Gather:
        if numpy_view(columns[0]) is not None:
            on_host = super().gatherer([column.numpy() for column in columns], order)
            from_numpy = sys.modules["torch"].from_numpy
            return lambda cut: [*map(from_numpy, on_host(cut))]
        on_cpu = as_indices(order).copy()  # as PyTorch takes no negative stride
        indices = self.from_host(on_cpu, columns[0])
        return lambda cut: [column.index_select(0, indices[cut]) for column in columns]

    def row_reader(self, column: Array) -> Callable[[int], Array]:
        host, from_numpy = numpy_view(column), sys.modules["torch"].from_numpy
        if host is None:
            return lambda index: column[index].clone()
        return lambda index: from_numpy(host[index, ...].copy())


def numpy_view(tensor: Array) -> Host | None:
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
