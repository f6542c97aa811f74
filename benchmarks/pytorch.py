"""Our PyTorch loaders against `torch.utils.data.DataLoader` with the same arguments."""

import time
import warnings

import torch
from torch.utils import data

from runtime_train.pytorch import ReplayDataLoader, build_dataloader

from .contenders import random_array
from .timing import drain, duration, heading, race, ratio, row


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


class Shuffling(data.Sampler):
    def __len__(self):
        return 20_000

    def __iter__(self):
        return iter(torch.randperm(len(self)).tolist())


def main():
    warnings.simplefilter("ignore")
    x, y = random_array((20_000, 16)), random_array(20_000, "int64")
    tensors = torch.from_numpy(x), torch.from_numpy(y)
    images = torch.from_numpy(random_array((2048, 3, 64, 64)))
    heading(
        "PyTorch's loaders",
        "Workload",
        "PyTorch",
        "`ReplayDataLoader`",
        "More a batch",
        "`build_dataloader`",
    )
    _row("`TensorDataset`, 64", data.TensorDataset(*tensors), 64)
    for count in (2, 8):
        pieces = zip(*(each.chunk(count) for each in tensors), strict=True)
        joined = data.ConcatDataset([data.TensorDataset(*each) for each in pieces])
        _row(f"`ConcatDataset` of {count} of those, 64", joined, 64)
    _row("NumPy rows, 64", Rows(x, y.tolist()), 64)
    _row("Tensor rows, 64", Rows(*tensors), 64)
    _row("Tensor rows, 64, unshuffled", Rows(*tensors), 64, shuffle=False)
    _row("Tensor rows, 8", Rows(*tensors), 8)
    _row("Bare ints, 64", range(20_000), 64)
    _row("Bare ints, 64, a user's sampler", range(20_000), 64, sampler=Shuffling())
    for name, dataset, batch_size in [
        ("tensor rows, 313 batches", Rows(*tensors), 64),
        ("tensor rows, 4 batches", Rows(tensors[0][:256], tensors[1]), 64),
        ("3 MB a batch, 32 batches", Rows(images, y), 64),
        ("1 ms a sample, 32 batches", Rows(x[:1024], y, 0.001), 32),
        ("1 ms a sample, 4 batches", Rows(x[:128], y, 0.001), 32),
    ]:
        _row(f"2 workers, {name}", dataset, batch_size, num_workers=2)
        persistent = {"num_workers": 2, "persistent_workers": True}
        _row(f"2 persistent workers, {name}", dataset, batch_size, **persistent)


def _row(workload, dataset, batch_size, sampler=None, shuffle=True, **options):
    arguments = dataset, batch_size, shuffle and sampler is None, sampler
    loaders = {
        "theirs": data.DataLoader(*arguments, **options),
        "ours": ReplayDataLoader(*arguments, **options),
    }
    if "persistent_workers" not in options:
        params = {"bs": batch_size, "shuffle": shuffle, **options}
        loaders["config"] = build_dataloader(dataset, params, sampler)
    times = race({name: lambda x=each: drain(x) for name, each in loaders.items()})
    theirs, ours = times["theirs"], times["ours"]
    more = (ours - theirs) / len(loaders["ours"])
    config = ratio(theirs, times["config"]) if "config" in times else ""
    row(workload, duration(theirs), ratio(theirs, ours), f"{more * 1e6:.0f} µs", config)
