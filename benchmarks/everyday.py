"""The calls of an ordinary script, on 50,000 rows of 32 floats and a label."""

import torch
from torch.utils import data

from runtime_train import Dataset, lazy_map

from .contenders import ours, pytorch, random_array
from .timing import drain, versus, versus_heading

SIZE = 50_000
BATCH = 64


def main():
    versus_heading("Everyday calls, 50,000 rows in batches of 64")
    x, y = random_array((SIZE, 32)), random_array(SIZE, "int64")
    _lazy_map(x, y)
    _indexing(x, y)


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
