"""Data, a model and datasets that the tests and their child processes share."""

import os
import random
import signal

import numpy as np
import torch

from runtime_train import DataLoader, Dataset
from runtime_train.pytorch import ReplayDataLoader, TorchLoader, build_dataloader


def index_loader(size=10, batch_size=4, **options):
    return DataLoader(
        Dataset.of_arrays(np.arange(size)),
        batch_size,
        **{"shuffle": True, "seed": 5, **options},
    )


def lists(batches):
    return [batch.tolist() for batch in batches]


def global_draws(_=None):
    return random.random(), np.random.rand(), np.random.randn(), torch.rand(1).item()


def global_states():
    numpy = np.random.get_state()
    return (
        random.getstate(),
        numpy[1].tolist(),
        numpy[2:],
        torch.get_rng_state().tolist(),
    )


class Crops:
    """Draws from all the global generators, as a random crop would."""

    def __len__(self):
        return 10

    def __getitem__(self, index):
        return index, global_draws()


class Faulty:
    """Fails on sample 7, by raising or by killing its process."""

    def __init__(self, fatal):
        self.fatal = fatal

    def __len__(self):
        return 20

    def __getitem__(self, index):
        if index == 7 and self.fatal:
            os.kill(os.getpid(), signal.SIGKILL)
        return index // (index != 7 or self.fatal is None)


class Noisy:
    """Each sample is its index, with a fraction drawn from a global generator."""

    def __init__(self, size=10):
        self.size = size

    def __len__(self):
        return self.size

    def __getitem__(self, index):
        return torch.tensor(index + random.random() / 2, dtype=torch.float64)


def replay_loader(dataset, batch_size, shuffle, **options):
    return ReplayDataLoader(dataset, batch_size, shuffle, **options)


def torch_loader(dataset, batch_size, shuffle, **options):
    loader = DataLoader(Dataset.of_source(dataset), batch_size, shuffle, seed=5)
    return TorchLoader(loader, idle="fill" if shuffle else "skip", **options)


def config_loader(dataset, batch_size, shuffle, **options):
    params = {"bs": batch_size, "shuffle": shuffle, "exact_sharding": not shuffle}
    return build_dataloader(dataset, params | options)


WAYS = {"replay": replay_loader, "torch": torch_loader, "config": config_loader}


def launch(way, size=10, batch_size=4, *, seed=0, shuffle=True, **options):
    """A loader of `Noisy`, as a program that seeds PyTorch with `seed` builds it."""
    torch.manual_seed(seed)
    return WAYS[way](Noisy(size), batch_size, shuffle, **options)


def used(loader):
    """The loader, with its seed drawn now."""
    loader.state_dict()
    return loader


def passes(loader, count):
    return [batch.tolist() for _ in range(count) for batch in loader]


def indices(batches):
    return [[int(sample) for sample in batch] for batch in batches]


def earlier_programs():
    """Loaders whose states, as release 0.1.0 wrote them, are in `stored/`."""
    sampler = torch.utils.data.WeightedRandomSampler(range(1, 11), 10)
    return {
        "torch": lambda: torch_loader(Noisy(), 4, True),
        "config": lambda: build_dataloader(Noisy(), {"bs": 4, "shuffle": True}),
        "sampler": lambda: build_dataloader(Noisy(), {"bs": 4}, sampler),
    }
