"""Extreme shapes, through each interface and storage, beside hand-written code."""

import tempfile
from pathlib import Path

import numpy as np
import torch

from runtime_train import DataLoader, Dataset, Run, stack
from runtime_train.pytorch import TorchLoader

from .contenders import numpy_loop, ours, random_array
from .timing import drain, duration, heading, race, ratio, row

# samples, float32s in a row, columns, batch size
SHAPES = {
    "10 samples, batches of 4": (10, 16, 2, 4),
    "10,000,000 rows of 4 B, 1,024": (10_000_000, 1, 1, 1024),
    "20,000 samples, batches of 1": (20_000, 16, 2, 1),
    "1,000,000 samples, 65,536": (1_000_000, 16, 2, 65_536),
    "50 columns, 256": (100_000, 1, 50, 256),
    "Rows of 600 KB, 16": (400, 150_000, 1, 16),
}
INTERFACES = [
    "`batches`",
    "`Run`",
    "`TorchLoader`",
    "Tensors",
    "Memory map",
    "`of_list`",
    "`of_source`",
]


def main():
    heading(
        "Speed-up on a hand-written loop",
        "Shape",
        "Shuffled",
        "NumPy loop",
        *INTERFACES,
    )
    for name, (size, width, count, batch_size) in SHAPES.items():
        columns = tuple(
            random_array((size, width) if width > 1 else size) for _ in range(count)
        )
        for shuffle in (True, False):
            with tempfile.TemporaryDirectory() as folder:
                times = race(_on_columns(columns, batch_size, shuffle, Path(folder)))
            loop = times.pop("loop")
            cells = [ratio(loop, seconds) for seconds in times.values()]
            times = race(_on_rows(columns, batch_size, shuffle))
            by_hand = times.pop("loop")
            cells += [ratio(by_hand, seconds) for seconds in times.values()]
            row(name, "yes" if shuffle else "no", duration(loop), *cells)


def _on_columns(columns, batch_size, shuffle, folder):
    loader = DataLoader(Dataset.of_arrays(columns), batch_size, shuffle)
    shell, maps = TorchLoader(loader), []
    for at, column in enumerate(columns):
        np.save(folder / f"{at}.npy", column)
        maps.append(np.load(folder / f"{at}.npy", mmap_mode="r"))
    return {
        "loop": numpy_loop(columns, batch_size, shuffle),
        "batches": ours(loader.dataset, batch_size, shuffle=shuffle),
        "run": lambda: drain(step.batch for step in Run(loader, stack)),
        "shell": lambda: drain(shell),
        "tensors": ours(
            Dataset.of_arrays(tuple(map(torch.from_numpy, columns))),
            batch_size,
            shuffle=shuffle,
        ),
        "map": ours(Dataset.of_arrays(tuple(maps)), batch_size, shuffle=shuffle),
    }


def _on_rows(columns, batch_size, shuffle):
    """At most 200,000 values, as tuples, against a bare `np.array` of each field."""
    samples = list(
        zip(*(column[: 200_000 // len(columns)] for column in columns), strict=True)
    )
    rng = np.random.default_rng(0)

    def loop():
        order = (
            rng.permutation(len(samples)).tolist() if shuffle else range(len(samples))
        )
        for start in range(0, len(order), batch_size):
            batch = [samples[index] for index in order[start : start + batch_size]]
            yield [np.array(field) for field in zip(*batch, strict=True)]

    return {
        "loop": lambda: drain(loop()),
        "list": ours(Dataset.of_list(samples), batch_size, shuffle=shuffle),
        "source": ours(Dataset.of_source(samples), batch_size, shuffle=shuffle),
    }
