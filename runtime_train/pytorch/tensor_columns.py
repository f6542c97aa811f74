"""A `TensorDataset` as columns, which PyTorch's collate would only stack again."""

from typing import NamedTuple

import numpy as np
import torch
from torch.utils import data
from torch.utils.data._utils import collate

from .._base.indices import Indices

_DTYPES = {
    *(torch.bool, torch.uint8, torch.int8, torch.int16, torch.int32, torch.int64),
    *(torch.float16, torch.bfloat16, torch.float32, torch.float64),
    *(torch.complex64, torch.complex128),
}


class TensorColumns(NamedTuple):
    """Tensors, and which of their rows are the samples: all, if `rows` is `None`."""

    tensors: tuple[torch.Tensor, ...]
    rows: Indices | None

    def gather(self, indices: Indices) -> list[torch.Tensor]:
        """What `default_collate` makes of these samples."""
        if self.rows is not None:
            indices = self.rows[indices]
        index = torch.from_numpy(indices)
        return [
            tensor.index_select(0, index if tensor.is_cpu else index.to(tensor.device))
            for tensor in self.tensors
        ]


def tensor_columns(dataset: object) -> TensorColumns | None:
    """The columns of a plain `TensorDataset`, or of a `Subset` of one.

    A subclass of either, or of a tensor, may read its samples in another way.
    """
    if collate.default_collate_fn_map[torch.Tensor] is not collate.collate_tensor_fn:
        return None
    if type(dataset) is data.TensorDataset:
        tensors = tuple(dataset.tensors)
        if tensors and all(map(_is_plain, tensors)):
            return TensorColumns(tensors, None)
    if type(dataset) is not data.Subset:
        return None
    whole = tensor_columns(dataset.dataset)
    if whole is None:
        return None
    rows = as_rows(dataset.indices, len(dataset.dataset))  # type: ignore[arg-type]
    if rows is None:
        return None
    if whole.rows is not None:
        rows = whole.rows[rows]
    return TensorColumns(whole.tensors, rows)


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
