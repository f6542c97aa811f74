"""A `Run`'s batches as PyTorch wants them: numeric arrays as tensors, and pinned."""

from collections import deque

import numpy as np
import torch
from torch.utils import dlpack

from .._arrays.frameworks import framework_of
from .._arrays.trees import Tree, assembler, children, is_node_type, map_leaves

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
        fields = children(batch)
        return assembler(batch, tuple(fields))(list(map(pinned, fields.values())))
    if type(batch) in (list, deque):
        return type(batch)(map(pinned, batch))
    return batch
