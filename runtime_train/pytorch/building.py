"""Building an epoch's batches as tensors, here or in `torch.utils.data.DataLoader`'s workers."""

from collections.abc import Generator
from typing import Any

import numpy as np
import torch
from torch.utils import data, dlpack

from ..collate import stack
from ..frameworks import framework_of
from ..padding import Pad
from ..plan import Epoch, Plan
from ..step import Step
from ..trees import map_leaves
from .seeding import call_seeded

_LEFT_ALONE = torch.Tensor, np.generic, np.ma.MaskedArray


def built(epoch: Epoch, indices: range, num_workers: int, pin_memory: bool) -> Generator[Any, None, None]:
    """The batches of these steps, in order. Closing the generator ends its workers."""
    steps = _Steps(epoch)
    if not num_workers and not pin_memory:
        for index in indices:
            yield steps[index]
        return
    batches = iter(
        data.DataLoader(
            steps,
            batch_size=None,
            sampler=indices,
            collate_fn=_Parcel,  # the default turns tuples into lists
            num_workers=num_workers,
            pin_memory=pin_memory,
            generator=torch.Generator(),  # or `iter` would draw from the caller's
        )
    )
    try:
        for parcel in batches:
            yield parcel.batch
    finally:
        if num_workers:  # a traceback can keep the iterator, and so its workers, alive
            batches._shutdown_workers()  # type: ignore[attr-defined]


class _Steps(data.Dataset[Any]):
    """An epoch as a map-style dataset of whole batches."""

    def __init__(self, epoch: Epoch) -> None:
        self.epoch, self.seeded = epoch, _runs_user_code(epoch.plan)

    def __getitem__(self, index: int) -> Any:
        build = self.epoch.build
        try:
            batch = call_seeded(Step(self.epoch, index).seed, build, index) if self.seeded else build(index)
        except StopIteration as error:  # PyTorch would take it for the end of the epoch
            raise RuntimeError("a source, transform or collate raised StopIteration") from error
        return map_leaves(_tensor, batch)


def _runs_user_code(plan: Plan) -> bool:
    ours = plan.collate is stack or isinstance(plan.collate, Pad)
    return not (ours and plan.transform is None and plan.schedule.loader.dataset.data.in_memory)


class _Parcel:
    """Carries a batch through PyTorch's pinning, which knows only some containers."""

    def __init__(self, batch: Any) -> None:
        self.batch = batch

    def pin_memory(self) -> "_Parcel":
        if hasattr(self.batch, "pin_memory") and not isinstance(self.batch, torch.Tensor):
            return _Parcel(self.batch.pin_memory())
        return _Parcel(map_leaves(_pinned, self.batch))


def _pinned(array: Any) -> Any:
    return array.pin_memory() if isinstance(array, torch.Tensor) and array.is_cpu else array


def _tensor(array: Any) -> Any:
    """A numeric array as a tensor. Memory that a tensor cannot safely share is copied."""
    if type(array) is not np.ndarray:
        if isinstance(array, _LEFT_ALONE) or not framework_of(array):
            return array
        if not isinstance(array, np.ndarray):  # JAX
            return dlpack.from_dlpack(array).clone()
    if array.dtype.kind not in "biufc":
        return array
    flags = array.flags
    if not (flags.writeable and flags.c_contiguous and array.dtype.isnative):
        array = np.array(array, array.dtype.newbyteorder("="), order="C")
    return torch.from_numpy(array)
