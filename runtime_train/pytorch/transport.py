"""A batch's way from a worker to the training process.

PyTorch pickles a batch on a thread that loses its errors, and gives each tensor a
file descriptor for life. Here an error is raised, and few descriptors are held.
"""

import io
import pickle
from collections.abc import Callable
from multiprocessing.reduction import ForkingPickler
from typing import Any

import torch
from torch.multiprocessing.reductions import StorageWeakRef, reduce_storage

from .._arrays.trees import Tree

_SMALL = 2**16  # bytes: up to here, a copy through the pipe is the faster way
_MOST_SHARED = 64

_shared: list[StorageWeakRef] = []


class Pickled:
    """A value that is pickled already, and unpickles as that value."""

    def __init__(self, value: Tree) -> None:
        file = io.BytesIO()
        try:
            _Pickler(file, pickle.HIGHEST_PROTOCOL).dump(value)
        except Exception as error:
            error.add_note(
                "a batch must pickle to leave its worker; return tensors and plain "
                "data from the collate, or use num_workers=0"
            )
            raise
        self._pickled = file.getvalue()

    def __reduce__(self) -> tuple[object, ...]:
        return pickle.loads, (self._pickled,)


class _Pickler(ForkingPickler):
    def reducer_override(self, value: object) -> Any:
        if type(value) is not torch.UntypedStorage or value.device.type != "cpu":
            return NotImplemented
        if value.nbytes() > _SMALL:
            return _receive, reduce_storage(value)  # type: ignore[no-untyped-call]
        octets = torch.empty(0, dtype=torch.uint8, device="cpu").set_(value)
        return _from_bytes, (octets.numpy().tobytes(),)


def _from_bytes(contents: bytes) -> torch.UntypedStorage:
    octets = torch.empty(len(contents), dtype=torch.uint8, device="cpu")
    octets.numpy().data[:] = contents
    return octets.untyped_storage()


def _receive(
    rebuild: Callable[..., torch.UntypedStorage], arguments: tuple[object, ...]
) -> torch.UntypedStorage:
    """Shared memory, or a private copy of it if the caller keeps many batches."""
    storage = rebuild(*arguments)
    _shared[:] = [kept for kept in _shared if not kept.expired()]  # type: ignore[no-untyped-call]
    if len(_shared) >= _MOST_SHARED:
        return storage.clone()  # type: ignore[no-untyped-call, no-any-return]
    _shared.append(StorageWeakRef(storage))  # type: ignore[no-untyped-call]
    return storage
