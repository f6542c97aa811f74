"""The values that each release pickled into its folder here, by public names alone.

In a new release's folder, `python -m tests.pickles.values` stores them. A stored file
is never edited.
"""

import json
import pickle
from collections import namedtuple
from pathlib import Path

import attrs
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pyarrow as pa
import scipy.sparse
import torch

from runtime_train import (
    DataLoader,
    Dataset,
    Err,
    Ok,
    Run,
    Shard,
    balanced,
    by_length,
    concat,
    in_order,
    lazy_map,
    mixture,
    pack,
    pad,
    random_split,
    reshuffled,
    stack,
    weighted,
    windows,
)
from runtime_train.pytorch import (
    ReplayDataLoader,
    TorchLoader,
    build_dataloader,
    seeded,
)

Pair = namedtuple("Pair", "left right")


def jitter(sample, rng):
    return sample + rng.bit_generator.random_raw() % 1000


def add_global_draw(sample):
    return sample + np.random.randint(1000)


def mapped():
    rows = np.load("rows.npy", mmap_mode="r")
    rows.filename = "rows.npy"  # relative, so that the stored file opens in any clone
    return Dataset.of_arrays(rows[1:, ::2])


def datasets():
    x = np.arange(20, dtype=np.float32).reshape(10, 2)
    columns = Dataset.of_arrays({"x": x, "pair": Pair(np.arange(10), [*"abcdefghij"])})
    ragged = np.fromiter(([1] * n for n in range(1, 5)), object)
    return {
        "list": Dataset.of_list([1, "a", None, (2, 3)]),
        "columns": columns,
        "split": columns.shuffle(3)[1].split_at(4)[1],
        "objects": Dataset.of_arrays({"ids": ragged}),
        "tensors": Dataset.of_arrays((torch.arange(6), torch.ones(6, 2)))[::-2],
        "jax": Dataset.of_arrays(jnp.arange(5)),
        "source": Dataset.of_source(range(100, 110)).take([7, 0, 7]),
        "chain": Dataset.of_list([-1]).append(Dataset.of_source(range(4)))[::-1],
        "map": mapped(),
        "maps": mapped().append(mapped()).shuffle(1)[1],
    }


def runs():
    numbers = Dataset.of_arrays(np.arange(10))
    plain, shuffled = DataLoader(numbers, 4, seed=11), DataLoader(numbers, 4, True, 3)
    texts = DataLoader(Dataset.of_list([{"ids": [n] * n} for n in range(1, 7)]), 2)
    padding = pad({"ids": -1}, multiple_of=2, masks={"ids": "real"})
    run = Run(shuffled, stack, epochs=3, transform=jitter)
    return {
        "run": run,
        "resumed": run.resume(run[3].checkpoint()).unwrap(),
        "sliced": run[7:1:-2],
        "rank": Run(shuffled, list, epochs=2, shard=Shard(2, 3), idle="skip"),
        "in_order": Run(plain, stack, sampler=in_order([3, 3, 1])),
        "weighted": Run(plain, stack, epochs=2, sampler=weighted(range(10), 9, False)),
        "balanced": Run(plain, stack, epochs=2, sampler=balanced([*"aaaaaaabbc"])),
        "by_length": Run(texts, padding, epochs=2, sampler=by_length(range(6))),
        "seeded": Run(shuffled, stack, transform=seeded(add_global_draw)),
    }


def torch_loaders():
    """Each has served one epoch."""
    numbers = Dataset.of_arrays(np.arange(10))
    sampler = torch.utils.data.RandomSampler(range(10))
    loaders = {
        "torch_loader": TorchLoader(DataLoader(numbers, 4, True, 3), transform=jitter),
        "torch_sampler": TorchLoader(DataLoader(numbers, 4), sampler=sampler),
        "configured": build_dataloader(range(10), {"bs": 4, "shuffle": True}, seed=2),
    }
    for loader in loaders.values():
        list(loader)
    return loaders


def others():
    loader = DataLoader(datasets()["columns"], 3, True, 10**30, True)
    following, batches = loader.batches(stack).unwrap()
    return {
        "loader": loader,
        "next_loader": following,
        "batches": batches[1:],
        "data": loader.dataset.data,
        "step": runs()["run"][4],
        "results": [Ok(loader), Err("no")],
        "shard": Shard(1, 2),
    }


def since_0_2():
    texts = Dataset.of_arrays(
        {"ids": [[n] * n for n in range(1, 9)], "s": [*"abcdefgh"]}
    )
    table = Dataset.of_arrays(pa.table({"ids": [[1], [2, 3]], "s": ["a", None]}))
    packed = pack(texts.shuffle(1)[1], 8, {"ids": 0})
    mixed = Run(
        DataLoader(concat([packed, packed[::-1]]), 3, seed=4),
        stack,
        steps=7,
        sampler=mixture([5, 5], [2, 1]),
        counts=range(10),
        shard=Shard(1, 2),
        idle="pad",
    )
    vast = DataLoader(Dataset.of_source(range(2**18 + 1), key="v1"), 3)
    budget = by_length(range(1, 9), budget=12)
    replay = ReplayDataLoader(
        range(10), 4, True, generator=torch.Generator().manual_seed(1)
    )
    list(replay)
    return {
        "ragged": texts,
        "table": table,
        "few_rows": texts.take([5]),
        "sparse": Dataset.of_arrays(scipy.sparse.eye_array(3, format="csr")),
        "windows": windows(np.arange(9), 3, 2),
        "lazy_map": lazy_map(str, random_split(Dataset(range(9)), [6, 3], seed=1)[0]),
        "packed": packed,
        "mixed": mixed.resume(mixed[1].checkpoint()).unwrap(),
        "packed_step": attrs.evolve(mixed, loader=DataLoader(mixed.loader.dataset, 1))[
            2
        ],
        "reshuffled": Run(vast, stack, sampler=reshuffled(), batch_transform=jitter)[
            -3:
        ],
        "budget": Run(
            DataLoader(texts, 4), pad({"ids": 0}, side="left"), sampler=budget
        ),
        "replay_loader": replay,
    }


def in_pairs(loader, rng):
    return [[0, 1], [], [rng.bit_generator.random_raw() % 4]]


def since_0_3():
    parts = [Dataset.of_arrays(np.arange(size) + 10 * size) for size in (5, 3, 4)]
    loader, sampler = DataLoader(concat(parts[:2]), 3), mixture(parts[:2], [2, 1])
    changed = (
        Run(loader, stack, steps=9, sampler=sampler, transform=jitter)
        .then(1, skip=1, without=[6])
        .then(2, batch_size=4)
        .then(3, dataset=concat(parts), sampler=mixture(parts, [1, 0, 2]))
        .then(7, sampler=reshuffled(), counts=range(12))
    )
    documents = Dataset.of_arrays({"ids": [[n] * n for n in range(1, 9)]})
    in_order_only = ReplayDataLoader(range(10), 4)
    next(iter(in_order_only))
    return {
        "split_packing": pack(documents, 3, {"ids": 0}, overflow="split"),
        "mapped_split": random_split(parts[0], [3, 2], seed=1)[0].map(int),
        "frame": Dataset.of_arrays(pd.DataFrame({"age": [1, 2], "income": [3, 4]})),
        "served_run": TorchLoader(changed[4:]),
        "unseeded_loader": in_order_only,
        "seeded_loader": ReplayDataLoader(range(10), 4, True, seed=1),
        "changed": changed[4:],
        "changed_step": changed[4],
        "own_batches": Run(loader, stack, epochs=2, sampler=in_pairs),
    }


def everything():
    earlier = datasets() | runs() | torch_loaders() | others()
    return earlier | since_0_2() | since_0_3()


def every_run():
    """One over each dataset too, so that each one's fingerprint is stored."""
    found = {}
    for name, value in everything().items():
        if isinstance(value, Dataset):
            found[name] = Run(DataLoader(value, 1, shuffle=True), list, epochs=2)
        elif isinstance(value, Run) and name != "sliced":
            found[name] = value
    return found


def checkpoints():
    return {
        name: {"saved": run[0].checkpoint(), "next": run[1].indices}
        for name, run in every_run().items()
        if len(run) > 1
    }


if __name__ == "__main__":
    from tests.pickles import values  # so that its functions pickle by this name

    np.save("rows.npy", np.arange(24, dtype=np.int16).reshape(6, 4))
    for name, value in values.everything().items():
        Path(f"{name}.pickle").write_bytes(pickle.dumps(value))
    Path("checkpoints.json").write_text(json.dumps(checkpoints(), indent=1) + "\n")
    torch.save({"run": values.runs()["run"]}, "run.pt")
