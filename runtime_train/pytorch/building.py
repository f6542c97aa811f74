"""Building an epoch's batches as tensors, here or in `torch.utils.data.DataLoader`'s workers."""

from collections.abc import Generator
from typing import Any

import numpy as np
import torch
from torch.utils import data, dlpack

from .._arrays.frameworks import framework_of
from .._arrays.trees import map_leaves
from .._collate.pad import Pad
from .._collate.stack import Stack
from .._run.global_generators import call_seeded
from .._run.run import Run
from .._run.step import Step
from .._storage.samples import view_of

_LEFT_ALONE = torch.Tensor, np.generic, np.ma.MaskedArray


def built(
    run: Run[Any], num_workers: int, pin_memory: bool
) -> Generator[Any, None, None]:
    """The batches of these steps, in order. Closing the generator ends its workers."""
    steps = _Steps(run)
    if not num_workers and not pin_memory:
        yield from map(steps.tensors, run)
        return
    batches = iter(
        data.DataLoader(
            steps,
            batch_size=None,
            sampler=range(len(run)),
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

    def __init__(self, run: Run[Any]) -> None:
        self.run, self.seeded = run, _runs_user_code(run)

    def __getitem__(self, index: int) -> Any:
        return self.tensors(self.run[index])

    def tensors(self, step: Step[Any]) -> Any:
        try:
            batch = (
                call_seeded(step.seed, lambda: step.batch)
                if self.seeded
                else step.batch
            )
        except StopIteration as error:  # PyTorch would take it for the end of the epoch
            raise RuntimeError(
                "a source, transform or collate raised StopIteration"
            ) from error
        return map_leaves(_tensor, batch)


def _runs_user_code(run: Run[Any]) -> bool:
    ours = isinstance(run.collate, Stack | Pad) and run.transform is None
    return not ours or view_of(run.loader.dataset).store.runs_user_code


class _Parcel:
    """Carries a batch through PyTorch's pinning, which knows only some containers."""

    def __init__(self, batch: Any) -> None:
        self.batch = batch

    def pin_memory(self) -> "_Parcel":
        if hasattr(self.batch, "pin_memory") and not isinstance(
            self.batch, torch.Tensor
        ):
            return _Parcel(self.batch.pin_memory())
        return _Parcel(map_leaves(_pinned, self.batch))


def _pinned(array: Any) -> Any:
    return (
        array.pin_memory()
        if isinstance(array, torch.Tensor) and array.is_cpu
        else array
    )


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
