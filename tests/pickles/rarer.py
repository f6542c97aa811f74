"""Values whose pickles hold the stored names that those of `values.py` do not.

In a release's `rarer/` folder, `python -m tests.pickles.rarer` stores them, with the
files that they read. Those are named by relative paths, to open in any clone.
"""

import pickle
from pathlib import Path

import datasets
import h5py
import jax
import numpy as np
import pyarrow as pa
import torch
import zarr
from numpy.lib.stride_tricks import sliding_window_view
from tensordict import TensorDict

from runtime_train import DataLoader, Dataset, Run, concat, origins, stack

ROWS = np.arange(24, dtype=np.int16).reshape(6, 4)


def write_files():
    np.save("wide.npy", np.arange(2**18 + 2, dtype=np.int32).reshape(2, -1) % 7)
    with h5py.File("rows.h5", "w") as file:
        file["rows"] = ROWS
    zarr.save_array("rows.zarr", ROWS)
    table = pa.table({"ids": [[1], [2, 3], [4]], "n": [7, 8, 9]})
    with pa.ipc.new_stream("rows.arrow", table.schema) as writer:
        writer.write_table(table)


def tensor():
    rows = np.load("wide.npy", mmap_mode="r+")
    return Dataset.of_arrays(torch.from_numpy(rows)[:, :: 2**16])


def wide_jax():
    with jax.enable_x64(True):
        return Dataset.of_arrays(jax.numpy.arange(3) + 2**40)


def hugging_face():
    return datasets.Dataset.from_file("rows.arrow")


def chunks():
    return pa.table({"ids": pa.chunked_array([[[1], [2, 3]], [[4, 5, 6]]])})


def micro_step():
    loader = DataLoader(Dataset.of_arrays(ROWS), 5, shuffle=True)
    return Run(loader, stack, counts=range(6))[0].split(2)[1]


MAKERS = {
    "hdf5": lambda: Dataset.of_arrays(h5py.File("rows.h5")["rows"]),
    "zarr": lambda: Dataset.of_arrays(zarr.open_array("rows.zarr", mode="r")),
    "tensor": tensor,
    "tensordict": lambda: Dataset.of_arrays(TensorDict({"x": torch.eye(3)}, [3])),
    "wide_jax": wide_jax,
    "overlapping": lambda: Dataset.of_arrays(sliding_window_view(np.arange(9), 4)),
    "hugging_face": lambda: Dataset.of_arrays(hugging_face()),
    "selection": lambda: Dataset.of_arrays(hugging_face().select([2, 0])),
    "joined": lambda: Dataset.of_arrays(chunks()),
    "micro_step": micro_step,
    "origin": lambda: list(origins(concat([Dataset("ab"), Dataset("cd")]), 3)),
}


class Relative(pickle._Pickler):
    def save(self, value, *rest):
        if type(value) is str:
            value = value.removeprefix(f"{Path.cwd()}/")
        super().save(value, *rest)


if __name__ == "__main__":
    write_files()
    for name, make in MAKERS.items():
        with open(f"{name}.pickle", "wb") as file:
            Relative(file).dump(make())
