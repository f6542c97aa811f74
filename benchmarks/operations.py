"""Every other public operation, beside the obvious hand-written code or a peer."""

import pickle

import datasets
import numpy as np
import pandas as pd
import torch

from runtime_train import (
    DataLoader,
    Dataset,
    Run,
    balanced,
    by_length,
    pad,
    pad_rows,
    stack,
)

from .contenders import numpy_loop, ours, pytorch, random_array
from .timing import drain, versus, versus_heading

SIZE = 200_000


def main():
    versus_heading("Other operations, 200,000 samples")
    x, y = random_array((SIZE, 16)), random_array(SIZE, "int64")
    _datasets(x, y)
    _epochs(x, y)


def _by_hand(operation, ours, theirs):
    versus(operation, ours, {"by hand": theirs})


def _datasets(x, y):
    ds, twin, nested, frame = (
        Dataset.of_arrays((x, y)),
        Dataset.of_arrays((x, y)),
        x.tolist(),
        pd.DataFrame(x),
    )
    picks, labels = np.random.default_rng(0).permutation(SIZE), y.tolist()
    listed, x2 = Dataset.of_list(labels), x.copy()

    def rows():
        return zip(x.copy(), y, strict=True)

    _by_hand(
        "`of_arrays`", lambda: Dataset.of_arrays((x, y)), lambda: (x.copy(), y.copy())
    )
    _by_hand(
        "`of_arrays` of lists",
        lambda: Dataset.of_arrays(nested),
        lambda: np.array(nested),
    )
    _by_hand(
        "`of_arrays` of a frame",
        lambda: Dataset.of_arrays(frame),
        lambda: np.array(frame, order="C"),
    )
    _by_hand("`of_list`", lambda: Dataset.of_list(labels), lambda: tuple(labels))
    _by_hand("`to_list`", ds.to_list, lambda: list(rows()))
    _by_hand("Iteration", lambda: drain(ds), lambda: drain(rows()))
    _by_hand("`ds[i]`, arrays", lambda: ds[77], lambda: (x[77].copy(), y[77]))
    _by_hand("`ds[i]`, a list", lambda: listed[77], lambda: labels[77])
    _by_hand("`map`", lambda: listed.map(str), lambda: [str(label) for label in labels])
    _by_hand(
        "`append`",
        lambda: ds.append(twin),
        lambda: (np.concatenate([x, x2]), np.concatenate([y, y])),
    )
    _by_hand(
        "`split_at`", lambda: ds.split_at(77), lambda: (x[:77], y[:77], x[77:], y[77:])
    )
    _by_hand("`take`", lambda: ds.take(picks), lambda: (x[picks], y[picks]))
    _by_hand("`==`", lambda: ds == twin, lambda: np.array_equal(x, x2, equal_nan=True))
    _by_hand("`pickle.dumps`", lambda: pickle.dumps(ds), lambda: pickle.dumps((x, y)))
    _by_hand(
        "`batches(64)`, a list", lambda: listed.batches(64), lambda: _slices(labels, 64)
    )
    _by_hand(
        "`batches(1)`, a list", lambda: listed.batches(1), lambda: _slices(labels, 1)
    )
    batch = x[:50], y[:50]
    _by_hand(
        "`pad_rows`",
        lambda: pad_rows(batch, 64),
        lambda: [np.concatenate([a, a[[-1] * 14]]) for a in batch],
    )


def _slices(xs, size):
    return [xs[at : at + size] for at in range(0, len(xs), size)]


def _epochs(x, y):
    rng, loader = np.random.default_rng(0), DataLoader(Dataset.of_arrays((x, y)), 64)
    run, few = Run(loader, stack), DataLoader(loader.dataset[:20_000], 64)

    def flip(sample, rng):
        return (sample[0][::-1] if rng.random() < 0.5 else sample[0]), sample[1]

    def flipped():
        for indices in _slices(range(20_000), 64):
            batch = [
                flip((x[i].copy(), y[i]), np.random.default_rng([0, i]))
                for i in indices
            ]
            yield [np.array(field) for field in zip(*batch, strict=True)]

    def by_class():
        weights = 1 / np.bincount(y)[y]
        return rng.choice(SIZE, SIZE, p=weights / weights.sum())

    def bucketed():
        order = rng.permutation(SIZE)
        return rng.permutation(order[y[order].argsort(kind="stable")].reshape(-1, 64))

    _by_hand("`balanced`", lambda: balanced(y)(loader, rng), by_class)
    _by_hand("`by_length`", lambda: by_length(y)(loader, rng), bucketed)
    _by_hand(
        "`stacked`",
        run.stacked,
        lambda: [np.stack(_slices(column, 64)) for column in (x, y)],
    )
    _by_hand(
        "`run[i].batch`",
        lambda: run[77].batch,
        lambda: (x[4928:4992].copy(), y[4928:4992].copy()),
    )
    transformed = Run(few, stack, transform=flip)
    _by_hand(
        "A transform, 20,000",
        lambda: drain(s.batch for s in transformed),
        lambda: drain(flipped()),
    )

    tokens = [
        rng.integers(1, 999, length).tolist() for length in rng.integers(5, 201, 20_000)
    ]

    def padded():
        for indices in _slices(rng.permutation(len(tokens)).tolist(), 64):
            width = max(len(tokens[i]) for i in indices)
            yield np.array(
                [tokens[i] + [0] * (width - len(tokens[i])) for i in indices]
            )

    _by_hand(
        "`pad` of lists, 20,000",
        ours(Dataset.of_list(tokens), 64, pad(0)),
        lambda: drain(padded()),
    )
    mixed = loader.dataset[: SIZE // 2].append(
        Dataset.of_source(loader.dataset[SIZE // 2 :].to_list())
    )
    versus(
        "Arrays appended to a source",
        ours(mixed, 64),
        {"PyTorch": pytorch(mixed.to_list(), 64)},
    )
    table = datasets.Dataset.from_dict({"x": x[:20_000], "y": y[:20_000]})
    own = {
        "its own `iter`": lambda: drain(
            table.with_format("numpy").shuffle(keep_in_memory=True).iter(64)
        )
    }
    versus(
        "A Hugging Face source, 20,000",
        ours(Dataset.of_source(table), 64),
        {"PyTorch": pytorch(table, 64)} | own,
    )
    halves = torch.from_numpy(x).bfloat16(), torch.from_numpy(y)
    _by_hand(
        "bfloat16 tensors",
        ours(Dataset.of_arrays(halves), 64),
        numpy_loop(halves, 64, to_order=torch.from_numpy),
    )
