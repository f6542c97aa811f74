"""A dataset module: token sequences of two classes, one of them rare."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from runtime_train.pytorch import TorchLoader, build_dataloader

Sample = dict[str, Any]
Transform = Callable[[Sample], Sample]


class Sequences:
    """One sample in ten is of class 1, whose tokens run higher."""

    def __init__(self, size: int, seed: int, transform: Transform | None) -> None:
        rng, self.transform = np.random.default_rng(seed), transform
        self.labels = [int(index % 10 == 0) for index in range(size)]
        self.ids = [
            rng.integers(1, 30, rng.integers(5, 20)) + 15 * label
            for label in self.labels
        ]

    def __len__(self) -> int:
        return len(self.labels)

    def __getitem__(self, index: int) -> Sample:
        sample = {"ids": self.ids[index], "label": self.labels[index]}
        return self.transform(sample) if self.transform else sample


def get_ds(
    ds_params: Mapping[str, Any], transform: Transform | None = None
) -> tuple[TorchLoader, dict[str, int]]:
    dataset = Sequences(ds_params["size"], ds_params["seed"], transform)
    return build_dataloader(dataset, ds_params), {"length": len(dataset)}
