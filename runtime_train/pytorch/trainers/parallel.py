"""Which part of a batch is this rank's. Ranks that hold one model share their part."""

import sys
from collections.abc import Callable, Mapping

import torch
from torch.utils import data

from ..._order.shard import Shard
from .. import ranks

# The trainers that are running, each with a way to ask for this rank's part.
running: dict[str, Callable[[], Shard | None]] = {}


def data_parallel() -> Shard:
    """This rank's part, as the running trainer or else the process group has it."""
    for name in ("lightning", "fabric"):
        shard = name in running and running[name]()
        if shard:
            return shard
    if ranks.size() > 1 and "accelerate" in sys.modules:
        from accelerate.state import AcceleratorState

        mesh = AcceleratorState._shared_state.get("device_mesh")
        if mesh is not None:
            return shard_in_mesh(mesh)
    return Shard(ranks.rank(), ranks.size())


def shard_of(sampler_arguments: Mapping[str, int] | None) -> Shard | None:
    """The part that a `DistributedSampler` with these arguments would take."""
    if sampler_arguments is None:
        return None
    return Shard(sampler_arguments["rank"], sampler_arguments["num_replicas"])


def shard_in_mesh(mesh: object) -> Shard:
    """The part that Accelerate would give this rank of a plain loader."""
    from accelerate.data_loader import BatchSamplerShard, prepare_data_loader

    one = data.DataLoader(data.TensorDataset(torch.zeros(1)))
    batches = prepare_data_loader(one, torch_device_mesh=mesh).batch_sampler
    if isinstance(batches, BatchSamplerShard):
        return Shard(batches.process_index, batches.num_processes)
    return Shard(0, 1)
