"""A mean over tokens under DDP, for `test_token_means.py`. Rank 0 saves the result."""

import os
import sys

import torch
from torch import distributed

from runtime_train import DataLoader, Dataset, Run, Shard, pad

# Whole ranks and micro-steps get only texts with no label in them.
COUNTS = [0, 0, 0, 9, 1, 2, 7, 0, 0, 0, 0, 1, 30]
TEXTS = [
    {"ids": torch.arange(n, n + count + 1) % 5, "scored": torch.arange(count + 1) > 0}
    for n, count in enumerate(COUNTS)
]


def gradients(k, shard=None, counts=COUNTS):
    torch.manual_seed(0)
    model = torch.nn.Embedding(5, 1).double()
    forward = torch.nn.parallel.DistributedDataParallel(model) if shard else model
    loader, collate = DataLoader(Dataset(TEXTS), 6), pad({"ids": 0, "scored": False})
    each = []
    for step in Run(loader, collate, counts=counts, shard=shard, idle="fill"):
        model.zero_grad()
        for micro in step.split(k):
            ids, scored = micro.batch["ids"], micro.batch["scored"]
            loss = (forward(ids)[..., 0] ** 2 * scored).sum() / scored.sum()
            (loss * micro.weight).backward()
        each.append(model.weight.grad.clone())
    return torch.stack(each)


if __name__ == "__main__":
    distributed.init_process_group("gloo")
    shard = Shard(distributed.get_rank(), distributed.get_world_size())
    results = [gradients(k, shard) for k in (1, 2, 5)], gradients(1, shard, None)
    if shard.rank == 0:
        torch.save(results, sys.argv[1])
    distributed.barrier()
    distributed.destroy_process_group()
    os._exit(0)  # gloo's threads can abort an interpreter that is shutting down
