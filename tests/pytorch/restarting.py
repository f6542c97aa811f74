"""The jobs of `test_restarts.py`. Each rank is a process that runs this module."""

import os
import signal
import sys
import time
from pathlib import Path

import torch
from torch import distributed
from torch.utils import data

from runtime_train.pytorch import ReplayDataLoader, build_dataloader
from runtime_train.pytorch.trainers.internals import default_store

from .jobs import Noisy


def loaders():
    sampler = data.DistributedSampler(range(12))
    return [
        ReplayDataLoader(Noisy(12), 2, sampler=sampler),
        build_dataloader(Noisy(12), {"bs": 4, "shuffle": True}),
    ]


def train(saved=None, dies_at=None):
    """A weight that every batch of every rank has moved, in its own way."""
    torch.manual_seed(distributed.get_rank())
    first, second = loaders()
    weight, step = torch.zeros((), dtype=torch.float64), 0
    if saved and saved.exists():
        weight, step, *states = torch.load(saved)
        first.load_state_dict(states[0]), second.load_state_dict(states[1])
    for (_, ones), (_, others) in zip(first.epochs(3), second.epochs(3), strict=True):
        for one, other in zip(ones, others, strict=True):
            gradient = (one * other).sum()
            distributed.all_reduce(gradient)
            weight, step = weight / 2 + gradient, step + 1
            if saved and distributed.get_rank() == 0:
                torch.save(
                    [weight, step, first.state_dict(), second.state_dict()], saved
                )
            distributed.barrier()
            if step == dies_at:
                if os.environ["AGENT"] == "1":
                    os.kill(os.getpid(), signal.SIGKILL)
                time.sleep(120)  # as under NCCL, until its agent sees a peer rejoin
    return weight.item()


def elastic(folder):
    saved = folder / "saved.pt"
    distributed.init_process_group("gloo")
    distributed.barrier()
    # After a restart, gloo itself could connect to the address that is under this key.
    assert default_store().delete_key(f"cpu//0/{distributed.get_rank()}")
    attempts = default_store().add(f"attempts/{distributed.get_rank()}", 1)
    weight = train(saved, None if saved.exists() else 4)
    results = os.environ["TORCHELASTIC_RESTART_COUNT"], attempts, weight, train()
    torch.save(results, folder / f"{os.environ['AGENT']}.pt")
    distributed.barrier()


def inference(folder):
    """Rank 0 hosts the store, and has ended before rank 1 reads a batch."""
    distributed.init_process_group("gloo")
    rank, sampler = (
        distributed.get_rank(),
        data.DistributedSampler(range(6), shuffle=False),
    )
    configs = [
        build_dataloader(range(6), {"bs": 2, "exact_sharding": True}) for _ in "12"
    ]
    plain = ReplayDataLoader(range(6), sampler=sampler)
    distributed.barrier()
    while rank and not (folder / "ended").exists():
        time.sleep(0.05)
    passes = plain, configs[0], next(configs[1].epochs(1))[1]
    torch.save([[int(b) for b in each] for each in passes], folder / f"{rank}.pt")


if __name__ == "__main__":
    globals()[sys.argv[1]](Path(sys.argv[2]))
    os._exit(0)  # gloo's threads can abort an interpreter that is shutting down
