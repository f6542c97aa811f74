"""Which part of a batch is this rank's. Ranks that hold one model share their part."""

import sys

from runtime_train_entry_points import running

from ..._order.shard import Shard
from .. import ranks


def data_parallel() -> Shard:
    """This rank's part, as the running trainer or else the process group has it."""
    shard = _lightnings("trainer") or _lightnings("fabric")
    if shard is None and ranks.size() > 1 and "accelerate" in sys.modules:
        from . import accelerate

        shard = accelerate.shard_in_use()
    return shard or Shard(ranks.rank(), ranks.size())


def _lightnings(name: str) -> Shard | None:
    """The part that this one's `DistributedSampler` would take."""
    runner = running.get(name)
    if runner is None or (name == "fabric" and not runner._launched):
        return None
    arguments = getattr(runner.strategy, "distributed_sampler_kwargs", None)
    if arguments is None:
        return None
    return Shard(arguments["rank"], arguments["num_replicas"])
