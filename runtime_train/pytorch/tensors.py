"""Arrays as tensors, tensors as columns, and batches in page-locked memory."""

from collections import deque

import attrs
import numpy as np
import torch
from torch.utils import data, dlpack

from .._arrays.frameworks import framework_of, operations
from .._arrays.trees import Tree, by_field, children, is_node_type, map_leaves, rebuilt
from .._base.indices import Indices, Order
from .._collate.protocol import Reader, Table
from .._storage.batches import gathers
from .._storage.columns import Columns, Dense
from .._storage.view import View, view_of
from .._views.concat import concat
from ..dataset import Dataset
from .trainers.internals import collate_stacks_tensors

_DTYPES = {
    *(torch.bool, torch.uint8, torch.int8, torch.int16, torch.int32, torch.int64),
    *(torch.float16, torch.bfloat16, torch.float32, torch.float64),
    *(torch.complex64, torch.complex128),
}
_LEFT_ALONE = torch.Tensor, np.generic, np.ma.MaskedArray


def as_tensors(batch: Tree) -> Tree:
    """Each numeric array as a tensor. Memory that one cannot safely share is copied."""
    return map_leaves(_tensor, batch)


def _tensor(array: Tree) -> Tree:
    if type(array) is not np.ndarray:
        if isinstance(array, _LEFT_ALONE) or not framework_of(array):
            return array
        if not isinstance(array, np.ndarray):  # JAX
            return dlpack.from_dlpack(array).clone()
    dtype = array.dtype
    if dtype.kind not in "biufc":
        return array
    if dtype.char in "gG":
        raise TypeError(
            f"a field has the dtype {dtype.type.__name__}, which PyTorch lacks; "
            "convert it to float64 or complex128 in the dataset or a transform"
        )
    # An axis of length 1 counts as contiguous whatever its stride, even a negative one.
    shareable = array.flags.writeable and array.flags.c_contiguous and dtype.isnative
    if not shareable or min(array.strides, default=0) < 0:
        array = np.array(array, dtype.newbyteorder("="), order="C")
    return torch.from_numpy(array)


def pinned(batch: Tree) -> Tree:
    """The batch in page-locked memory. What has a `pin_memory` method pins itself."""
    if isinstance(batch, torch.Tensor) and not batch.is_cpu:
        return batch
    if hasattr(batch, "pin_memory"):
        return batch.pin_memory()
    if is_node_type(type(batch)):
        return rebuilt(batch, by_field(pinned, children(batch)))
    if type(batch) in (list, deque):
        return type(batch)(map(pinned, batch))
    return batch


@attrs.frozen
class CollateTensors:
    """PyTorch's collate, for the samples of `tensor_rows`."""

    def __call__(self, samples: list[Tree]) -> Tree:
        return data.default_collate(samples)

    def gatherer(self, table: Table, order: Order) -> Reader:
        gather, tensor = table.group.gatherer(order), torch.from_numpy
        return lambda cut: [
            tensor(x) if type(x) is np.ndarray else x for x in gather(cut)
        ]


def tensor_rows(dataset: object, for_one_pass: bool) -> Dataset[Tree] | None:
    """A plain `TensorDataset` as columns, through `Subset`s.

    A subclass of one of these, or of a tensor, may read its samples in another way.
    Columns for one pass are never stored, so they may be made in quicker ways, and
    of a `ConcatDataset` too, which stored states know as a source.
    """
    if type(dataset) is data.TensorDataset and collate_stacks_tensors():
        tensors = tuple(dataset.tensors)
        if tensors and all(map(_is_plain, tensors)):
            if not for_one_pass:
                return Dataset.of_arrays(tensors, copy=False)
            return Dataset(View.of(Columns(tuple(map(_on_host, tensors)))))
    elif type(dataset) is data.Subset:
        whole = tensor_rows(dataset.dataset, for_one_pass)
        rows = None if whole is None else as_rows(dataset.indices, whole.size)
        if whole is not None and rows is not None:
            return whole.take(rows)
    elif type(dataset) is data.ConcatDataset and for_one_pass:
        parts = [
            part for d in dataset.datasets if (part := tensor_rows(d, for_one_pass))
        ]
        if len(parts) == len(dataset.datasets):
            whole = concat(parts)
            return whole if gathers(view_of(whole), CollateTensors()) else None
    return None


def _on_host(tensor: torch.Tensor) -> Dense:
    """NumPy's view of it, if there is one, as NumPy joins small arrays faster."""
    host = operations(tensor).memory(tensor)
    return Dense(tensor if host is None else host)


def as_rows(keys: object, size: int) -> Indices | None:
    """Keys as rows from 0, if they are a flat run of ints that index `size` samples."""
    if isinstance(keys, torch.Tensor):
        keys = keys.tolist()
    try:
        rows = np.asarray(keys)
    except ValueError:  # they are nested unevenly
        return None
    if rows.ndim != 1 or rows.dtype.kind != "i" or not len(rows):
        return None
    if rows.min() < -size or rows.max() >= size:
        return None
    return rows.astype(np.intp) % size


def _is_plain(tensor: object) -> bool:
    if type(tensor) is not torch.Tensor or tensor.is_nested or tensor.requires_grad:
        return False
    return tensor.layout is torch.strided and tensor.dtype in _DTYPES
