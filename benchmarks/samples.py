"""Records, token sequences, JAX arrays and plain objects."""

import random
from functools import partial

import jax
import numpy as np
import torch
from torch.nn.utils.rnn import pad_sequence

from runtime_train import DataLoader, Dataset, pad

from .arrays import WORKLOADS
from .contenders import mlx_records, numpy_loop, ours, pytorch, random_array
from .timing import versus, versus_heading


def main():
    versus_heading("Other kinds of data")
    _records()
    _tokens()
    _jax()
    _objects()


def _records(size=50_000):
    x, y = random_array((size, 16)), random_array(size, "int64")
    records = [
        {"x": x[i].copy(), "y": int(y[i]), "weight": i / size} for i in range(size)
    ]
    listed, columns = (
        Dataset.of_list(records),
        Dataset.of_arrays({"x": x, "y": y, "weight": y / 256}),
    )
    mlx = {"mlx-data": mlx_records(records, 128)}
    versus(
        "50,000 dict records, `of_list`, 128",
        ours(listed, 128),
        {"PyTorch": pytorch(records, 128)},
    )
    versus("The same, against mlx-data's own buffer", ours(listed, 128), mlx)
    versus("The same as columns, `of_arrays`", ours(columns, 128), mlx)


def _tokens():
    rng = np.random.default_rng(0)
    arrays = [
        rng.integers(1, 30_000, length) for length in rng.integers(5, 201, 20_000)
    ]
    tensors = list(map(torch.tensor, arrays))
    peer = {
        "PyTorch, `pad_sequence`": pytorch(
            tensors, 64, collate_fn=partial(pad_sequence, batch_first=True)
        )
    }
    versus(
        "20,000 token arrays of 5 to 200, `pad`, 64",
        ours(Dataset.of_list(arrays), 64, pad(0)),
        peer,
    )
    versus("The same as tensors", ours(Dataset.of_list(tensors), 64, pad(0)), peer)


def _jax():
    def finish(batches):
        for batch in batches:
            jax.block_until_ready(batch)

    for name, (shape, dtype, batch_size) in list(WORKLOADS.items())[::2]:
        columns = (
            jax.numpy.asarray(random_array(shape, dtype)),
            jax.numpy.arange(shape[0]),
        )
        loops = {
            "indexing loop": numpy_loop(columns, batch_size, finish=finish),
            "jitted loop": _jitted_loop(columns, batch_size, finish),
        }
        for kind, loop in loops.items():
            versus(
                f"JAX, {name}",
                ours(Dataset.of_arrays(columns), batch_size, finish=finish),
                {kind: loop},
            )


def _jitted_loop(columns, batch_size, finish):
    gather = jax.jit(lambda columns, indices: [column[indices] for column in columns])
    rng, size = np.random.default_rng(0), len(columns[0])

    def epoch():
        order = rng.permutation(size).astype(np.int32)
        finish(
            gather(columns, order[at : at + batch_size])
            for at in range(0, size, batch_size)
        )

    return epoch


def _objects():
    objects = [object() for _ in range(1_000_000)]

    def by_hand():
        order = objects.copy()
        random.shuffle(order)
        return [order[at : at + 256] for at in range(0, len(order), 256)]

    loader = DataLoader(Dataset.of_list(objects), 256, shuffle=True)
    versus(
        "`epoch()` on 1,000,000 objects, 256",
        loader.epoch,
        {"`random.shuffle`, slices": by_hand},
    )
