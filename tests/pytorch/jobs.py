"""Data, a model and datasets that the tests and their child processes share."""

import os
import random
import signal

import numpy as np
import torch

from runtime_train import DataLoader, Dataset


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
