"""The calls of an ordinary script, on 50,000 rows of 32 floats and a label."""

import numpy as np
import torch
from torch.utils import data

from runtime_train import DataLoader, Dataset, Run, lazy_map, stack

from .contenders import ours, pytorch, random_array
from .timing import drain, duration, heading, race, ratio, row, versus, versus_heading

SIZE = 50_000
BATCH = 64


def main():
    versus_heading("Everyday calls, 50,000 rows in batches of 64")
    x, y = random_array((SIZE, 32)), random_array(SIZE, "int64")
    _lazy_map(x, y)
    _indexing(x, y)
    _transform(x, y)
    _steps(x, y)


class Rows(data.Dataset):
    """What a PyTorch user writes: `f` of a row of each array."""

    def __init__(self, x, y, f):
        self.x, self.y, self.f = x, y, f

    def __len__(self):
        return len(self.y)

    def __getitem__(self, index):
        return self.f((self.x[index], self.y[index]))


def _doubled(sample):
    return sample[0] * 2, sample[1]


def _lazy_map(x, y):
    versus(
        "`lazy_map` of a cheap function",
        ours(lazy_map(_doubled, Dataset.of_arrays((x, y))), BATCH),
        {"PyTorch": pytorch(Rows(x, y, _doubled), BATCH)},
    )


def _indexing(x, y):
    tensors = torch.from_numpy(x), torch.from_numpy(y)
    theirs = data.TensorDataset(*tensors)

    def each(dataset):
        return lambda: drain(map(dataset.__getitem__, range(0, SIZE, 10)))

    for name, columns in {"arrays": (x, y), "tensors": tensors}.items():
        versus(
            f"`dataset[i]` of {name}, 5,000 times",
            each(Dataset.of_arrays(columns)),
            {"`TensorDataset`": each(theirs)},
        )


def _scaled(sample, rng):
    return sample[0] * rng.random(), sample[1]


def _transform(x, y):
    loader = DataLoader(Dataset.of_arrays((x, y)), BATCH, shuffle=True)
    rng = np.random.default_rng(0)
    versus(
        "`transform=` with one cheap draw",
        lambda: drain(step.batch for step in Run(loader, stack, transform=_scaled)),
        {"PyTorch": pytorch(Rows(x, y, lambda sample: _scaled(sample, rng)), BATCH)},
    )


def _steps(x, y):
    loader = DataLoader(Dataset.of_arrays((x, y)), BATCH, shuffle=True)
    counts = y % 8

    def epoch(read, **options):
        return lambda: drain(map(read, Run(loader, stack, **options)))

    times = race(
        {
            "`step.batch`": epoch(lambda step: step.batch),
            "`step.padded()`": epoch(lambda step: step.padded()),
            "`step.batch`, with `counts`": epoch(
                lambda step: step.batch, counts=counts
            ),
            "The same, and `step.weight`": epoch(
                lambda step: (step.batch, step.weight), counts=counts
            ),
            "`step.split(4)`": epoch(lambda step: step.split(4)),
            "The same, and its four batches": epoch(
                lambda step: [micro.batch for micro in step.split(4)]
            ),
        }
    )
    heading("One step of those rows", "", "Time", "Over a plain step")
    for name, seconds in times.items():
        each = duration(seconds / loader.num_batches)
        row(name, each, ratio(seconds, times["`step.batch`"]))
