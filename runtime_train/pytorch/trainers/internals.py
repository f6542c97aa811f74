"""The private names of PyTorch, and of trainers' sampler wrappers, that are read."""

from collections.abc import Iterable
from typing import Any

import torch
from torch import distributed
from torch.utils.data._utils import collate

_WRAPPED = "sampler", "batch_sampler", "_sampler", "_batch_sampler"
_WRAPPERS = "torch", "accelerate", "ignite", "lightning", "pytorch_lightning"


def default_store() -> Any:
    """The store of the process group."""
    return distributed.distributed_c10d._get_default_store()


def collectives_so_far() -> int:
    """A clock that ranks in step share, whatever each has read alone."""
    try:
        return int(distributed.group.WORLD._get_sequence_number_for_group())  # type: ignore[union-attr]
    except RuntimeError:  # this backend keeps no count
        return 0


def collate_stacks_tensors() -> bool:
    """Whether nobody has changed what `default_collate` does with tensors."""
    return collate.default_collate_fn_map[torch.Tensor] is collate.collate_tensor_fn


def wrapped_by(sampler: object) -> dict[str, Any]:
    """The attributes through which a sampler reads another."""
    held = getattr(sampler, "__dict__", {})
    inner = {n: held[n] for n in _WRAPPED if isinstance(held.get(n), Iterable)}
    for name in ("dataset", "data_source"):  # as Lightning shards a user's sampler
        if "_sampler" in getattr(held.get(name), "__dict__", ()):
            inner[name] = held[name]
    return inner


def only_passes_on(sampler: object) -> bool:
    """Whether this is PyTorch's or a trainer's wrapper, which adds no order."""
    package = type(sampler).__module__.partition(".")[0]
    return package in _WRAPPERS and bool(wrapped_by(sampler))
