"""Loaders whose code draws from the global generators, and from ones that it holds.

In a release's `noise/` folder, `python -m tests.pickles.noise` stores each one's state
and pickle after `DONE` batches, and the batches that came after.
"""

import json
import pickle
import random
from itertools import islice
from pathlib import Path

import numpy as np
import torch
from torch.utils import data

from runtime_train import DataLoader, Dataset, Run, concat, lazy_map, stack
from runtime_train.pytorch import ReplayDataLoader, TorchLoader, build_dataloader

DONE = 4
EPOCHS = 3


class Draws:
    def __init__(self, seed):
        self.numpy = np.random.default_rng(seed)
        self.others = [random.Random(seed), np.random.RandomState(seed)]
        self.torch = torch.Generator().manual_seed(seed)

    def numbers(self):
        held = [self.numpy.random(), *(each.random() for each in self.others)]
        held.append(torch.rand((), generator=self.torch).item())
        drawn = [*held, random.random(), np.random.rand(), torch.rand(()).item()]
        return np.array([int(1000 * each) for each in drawn])


class Source(Draws):
    def __len__(self):
        return 6

    def __getitem__(self, index):
        return np.append(index, self.numbers())


class Adding(Draws):
    def __call__(self, sample, rng=None):
        return np.append(sample, self.numbers())


class Collating(Draws):
    def __call__(self, samples):
        return np.append(samples, self.numbers())


class Shuffling(Draws):
    def __len__(self):
        return 6

    def __iter__(self):
        for _ in range(6):
            yield int(self.numbers().sum() % 6)


def datasets():
    source = Dataset.of_source(Source(1))
    return {
        "source": source,
        "split": source.shuffle(1)[1],
        "concat": concat([source[:3], Dataset.of_source(Source(2))[3:]]),
        "lazy_map": lazy_map(Adding(3), source),
    }


def options():
    return {"transform": Adding(4), "batch_transform": Adding(5)}


def loaders():
    tensors = data.TensorDataset(torch.arange(6))
    sharded = data.DistributedSampler(range(6), 1, 0)
    shuffled = DataLoader(datasets()["source"], 2, True, 7)
    return {
        "replay": ReplayDataLoader(Source(1), 2, True, collate_fn=Collating(2)),
        "replay_in_order": ReplayDataLoader(Source(1), 2),
        "replay_sharded": ReplayDataLoader(Source(1), 2, sampler=sharded),
        "replay_sampler": ReplayDataLoader(Source(1), 2, sampler=Shuffling(2)),
        "config": build_dataloader(Source(1), {"bs": 2, "shuffle": True}),
        "config_in_order": build_dataloader(Source(1), {"bs": 2}),
        "config_sampler": build_dataloader(Source(1), {"bs": 2}, Shuffling(2)),
        "config_tensors": build_dataloader(tensors, {"bs": 2, "shuffle": True}),
        "torch_options": TorchLoader(shuffled, Collating(6), **options()),
    } | {
        f"torch_{name}": TorchLoader(DataLoader(dataset, 2, True, 7))
        for name, dataset in datasets().items()
    }


def plain(batch):
    return batch[0].tolist() if isinstance(batch, list) else batch.tolist()


def rest(loader):
    return (plain(batch) for _, each in loader.epochs(EPOCHS) for batch in each)


def prefetched():
    runs = {
        name: Run(DataLoader(dataset, 3, True), stack)
        for name, dataset in datasets().items()
    }
    runs["options"] = Run(runs["source"].loader, Collating(6), **options())
    return {
        name: [plain(step.batch) for step in run.prefetch(1, processes=True)]
        for name, run in runs.items()
    }


if __name__ == "__main__":
    from tests.pickles import noise  # so that its classes pickle by this name

    stored = {}
    for name, loader in noise.loaders().items():
        batches = rest(loader)
        list(islice(batches, DONE))
        Path(f"{name}.pickle").write_bytes(pickle.dumps(loader))
        stored[name] = {"state": loader.state_dict(), "batches": list(batches)}
    Path("states.json").write_text(json.dumps(stored) + "\n")
    Path("prefetched.json").write_text(json.dumps(noise.prefetched()) + "\n")
