"""Token lists, Hugging Face datasets, and sparse, HDF5 and Zarr rows."""

import tempfile
import warnings
from pathlib import Path

import datasets
import h5py
import numpy as np
import scipy.sparse
import torch
import zarr
from torch.nn.utils.rnn import pad_sequence

from runtime_train import Dataset, pad

from .contenders import mlx_records, ours, pytorch, random_array
from .timing import drain, versus, versus_heading

# Rows, the shortest and longest, their dtype and the batch size.
TOKENS = [
    (20_000, 5, 200, "int64", 64),
    (200_000, 5, 200, "int32", 64),
    (10_000, 1, 2048, "int32", 8),
    (50_000, 2, 40, "int64", 256),
]


def main():
    datasets.disable_progress_bars()
    warnings.filterwarnings("ignore", "The given NumPy array is not writable")
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        versus_heading("Token lists, padded")
        for workload in TOKENS:
            _token_lists(*workload)
        versus_heading("Hugging Face datasets")
        _hugging_face_tokens(folder)
        _hugging_face_numbers(folder)
        versus_heading("Against a loop with one read a batch")
        _sparse()
        _on_disk(folder)


def _sequences(size, shortest, longest, dtype):
    rng = np.random.default_rng(0)
    lengths = rng.integers(shortest, longest + 1, size)
    return [rng.integers(1, 30_000, length, dtype) for length in lengths]


def _token_lists(size, shortest, longest, dtype, batch_size):
    arrays = _sequences(size, shortest, longest, dtype)
    epoch = ours(Dataset.of_arrays({"ids": arrays}), batch_size, pad({"ids": 0}))
    name = f"{size:,} of {shortest} to {longest}, {dtype}, {batch_size}"
    records = [{"ids": ids} for ids in arrays]
    versus(name, epoch, {"mlx-data": mlx_records(records, batch_size)})
    tensors = list(map(torch.from_numpy, arrays))
    theirs = pytorch(tensors, batch_size, collate_fn=_pad_sequence)
    versus("The same", epoch, {"PyTorch, `pad_sequence`": theirs})


def _pad_sequence(sequences):
    return pad_sequence(sequences, batch_first=True)


def _held(columns, folder):
    """A dataset in memory, mapped from a file, and from four after a shuffle."""
    table = datasets.Dataset.from_dict(columns)
    yield "in memory", table
    table.save_to_disk(folder / "one")
    yield "mapped", datasets.load_from_disk(folder / "one")
    table.save_to_disk(folder / "four", num_shards=4)
    yield "in 4 files, shuffled", datasets.load_from_disk(folder / "four").shuffle(1)


def _hugging_face_tokens(folder):
    def collate(rows):
        return _pad_sequence([torch.as_tensor(row["ids"]) for row in rows])

    for where, table in _held({"ids": _sequences(*TOKENS[0][:4])}, folder / "tokens"):
        loaders = {
            f"PyTorch, {format or 'Python'} format": pytorch(
                table.with_format(format), 64, collate_fn=collate
            )
            for format in (None, "numpy", "torch")
        }
        epoch = ours(Dataset.of_arrays(table), 64, pad({"ids": 0}))
        versus(f"20,000 token lists, {where}, 64", epoch, loaders)


def _hugging_face_numbers(folder, size=50_000):
    def its_own(table):
        return lambda: drain(table.shuffle(keep_in_memory=True).iter(128))

    columns = {"x": random_array((size, 16)), "y": random_array(size, "int64")}
    for where, table in _held(columns, folder / "numbers"):
        loops = {
            f"`iter`, {format or 'Python'} format": its_own(table.with_format(format))
            for format in (None, "numpy")
        }
        epoch = ours(Dataset.of_arrays(table), 128)
        versus(f"50,000 rows of 16 floats, {where}, 128", epoch, loops)


def _by_hand(read, size, batch_size):
    rng = np.random.default_rng(0)

    def epoch():
        order = rng.permutation(size)
        drain(read(order[at : at + batch_size]) for at in range(0, size, batch_size))

    return epoch


def _sparse():
    for shape, density, batch_size in [
        ((50_000, 10_000), 0.005, 128),
        ((20_000, 1_000_000), 0.00001, 32),
    ]:
        x = scipy.sparse.random_array(shape, density=density, format="csr", rng=0)
        loop = _by_hand(x.__getitem__, shape[0], batch_size)
        name = f"CSR, {shape[0]:,} x {shape[1]:,}, {batch_size}"
        versus(name, ours(Dataset.of_arrays(x), batch_size), {"`x[indices]`": loop})


def _on_disk(folder):
    for shape, dtype, chunk, batch_size in [
        ((20_000, 64), "float32", 1000, 128),
        ((2000, 32, 32, 3), "uint8", 100, 64),
    ]:
        x, name = random_array(shape, dtype), " x ".join(f"{n:,}" for n in shape)
        with h5py.File(folder / f"{dtype}.h5", "w") as file:
            file["x"] = x
        chunks = chunk, *shape[1:]
        arrays = {
            "HDF5": h5py.File(folder / f"{dtype}.h5")["x"],
            "Zarr": zarr.create_array(folder / dtype, data=x, chunks=chunks),
        }
        for kind, array in arrays.items():
            loop = _by_hand(lambda at, x=array: x[np.sort(at)], len(x), batch_size)
            epoch = ours(Dataset.of_arrays(array), batch_size)
            versus(f"{kind}, {name}, {batch_size}", epoch, {"`x[sort(indices)]`": loop})
