"""Each function does its set-up untimed, and returns a call that runs one epoch."""

import datasets
import grain
import jax_dataloader
import mlx.data
import numpy as np
import torch
from tensordict import TensorDict
from torch.utils import data

from runtime_train import DataLoader, stack

from .timing import drain


def random_array(shape, dtype="float32"):
    return np.random.default_rng(0).integers(0, 256, shape, np.uint8).astype(dtype)


def ours(dataset, batch_size, collate=stack, shuffle=True, finish=drain):
    loader = DataLoader(dataset, batch_size, shuffle=shuffle, seed=1)

    def epoch():
        nonlocal loader  # threaded as in training, so that the shuffles compose
        loader, batches = loader.batches(collate).unwrap()
        finish(batches)

    return epoch


def numpy_loop(columns, batch_size, shuffle=True, finish=drain, to_order=np.asarray):
    """`permutation`, then fancy indexing. Unshuffled, it copies slices, as we do."""
    rng, size = np.random.default_rng(0), len(columns[0])

    def shuffled():
        order = to_order(rng.permutation(size))
        for start in range(0, size, batch_size):
            indices = order[start : start + batch_size]
            yield [column[indices] for column in columns]

    def in_turn():
        for start in range(0, size, batch_size):
            yield [column[start : start + batch_size].copy() for column in columns]

    return lambda: finish(shuffled() if shuffle else in_turn())


def memory_copy(columns):
    targets = [column.copy() for column in columns]
    return lambda: drain(map(np.copyto, targets, columns))


def gather_alone(columns, batch_size):
    """Only the `take` calls, on a ready order: what no NumPy loader can leave out."""
    order = np.random.default_rng(0).permutation(len(columns[0]))
    parts = [
        order[start : start + batch_size] for start in range(0, len(order), batch_size)
    ]
    return lambda: drain(
        column.take(indices, 0) for indices in parts for column in columns
    )


def pytorch(dataset, batch_size, shuffle=True, **options):
    loader = data.DataLoader(dataset, batch_size, shuffle=shuffle, **options)
    return lambda: drain(loader)


def pytorch_plain(columns, batch_size):
    return pytorch(data.TensorDataset(*map(torch.from_numpy, columns)), batch_size)


def pytorch_batch_sampler(columns, batch_size):
    dataset = data.TensorDataset(*map(torch.from_numpy, columns))
    sampler = data.BatchSampler(
        data.RandomSampler(dataset), batch_size, drop_last=False
    )
    return pytorch(dataset, None, shuffle=False, sampler=sampler)


def tensordict(columns, batch_size):
    table = TensorDict(_named(map(torch.from_numpy, columns)), [len(columns[0])])
    return lambda: drain(
        table[indices] for indices in torch.randperm(len(table)).split(batch_size)
    )


def jax_loader(columns, batch_size):
    dataset = jax_dataloader.ArrayDataset(*columns)
    loader = jax_dataloader.DataLoader(
        dataset, "jax", batch_size=batch_size, shuffle=True
    )
    return lambda: drain(loader)


def mlx_records(records, batch_size):
    buffer = mlx.data.buffer_from_vector(records)
    return lambda: drain(buffer.shuffle().to_stream().batch(batch_size))


def mlx_data(columns, batch_size):
    return mlx_records(
        [_named(map(np.asarray, row)) for row in zip(*columns, strict=True)], batch_size
    )


def grain_loader(columns, batch_size):
    source = grain.MapDataset.source(list(zip(*columns, strict=True)))
    batches = source.shuffle(seed=0).batch(batch_size)
    options = grain.ReadOptions(
        num_threads=0, prefetch_buffer_size=0
    )  # its advice for in-memory data
    return lambda: drain(batches.to_iter_dataset(options))


def hugging_face(columns, batch_size):
    flat = [
        column.reshape(len(column), -1) if column.ndim > 2 else column
        for column in columns
    ]
    table = datasets.Dataset.from_dict(_named(flat))
    table = table.with_format("numpy")
    return lambda: drain(table.shuffle(keep_in_memory=True).iter(batch_size))


def _named(columns):
    return {f"c{at}": column for at, column in enumerate(columns)}


LIBRARIES = {
    "tensordict": tensordict,
    "jax-dataloader": jax_loader,
    "PyTorch, BatchSampler": pytorch_batch_sampler,
    "mlx-data": mlx_data,
    "PyTorch": pytorch_plain,
    "Hugging Face datasets": hugging_face,
    "Grain": grain_loader,
}
