"""`build_dataloader` against `torch.utils.data.DataLoader` with the same arguments."""

import time

import torch
from torch.utils import data

from runtime_train.pytorch import build_dataloader

from .contenders import pytorch, random_array
from .timing import drain, versus, versus_heading


class Rows(data.Dataset):
    def __init__(self, x, y, seconds=0.0):
        self.x, self.y, self.seconds = x, y, seconds

    def __len__(self):
        return len(self.x)

    def __getitem__(self, index):
        if self.seconds:
            until = time.process_time() + self.seconds
            while time.process_time() < until:
                pass
        return self.x[index], self.y[index]


def main():
    x, y = random_array((20_000, 16)), random_array(20_000, "int64")
    tensors = torch.from_numpy(x), torch.from_numpy(y)
    versus_heading("Through `build_dataloader`")
    _both("`TensorDataset`, 20,000 x 16, 64", data.TensorDataset(*tensors), 64)
    _both("Map-style, NumPy rows, 64", Rows(x, y.tolist()), 64)
    _both("Map-style, tensor rows, 64", Rows(*tensors), 64)
    _both("Map-style, tensor rows, 8", Rows(*tensors), 8)
    _both("Map-style, bare ints, 64", range(20_000), 64)
    _both(
        "Map-style, 1 ms a sample, 32, 2 workers",
        Rows(x[:1024], y, 0.001),
        32,
        num_workers=2,
    )


def _both(workload, dataset, batch_size, num_workers=0):
    loader = build_dataloader(
        dataset, {"bs": batch_size, "shuffle": True, "num_workers": num_workers}
    )
    versus(
        workload,
        lambda: drain(loader),
        {"PyTorch": pytorch(dataset, batch_size, num_workers=num_workers)},
    )
