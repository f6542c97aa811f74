"""A checkpoint refuses other data, and accepts the same data however it comes back."""

import array
import json
import pickle
import tracemalloc
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import datasets
import numpy as np
import pandas as pd
import pytest
import torch
from PIL import Image
from torch.utils import data

from runtime_train import (
    DataLoader,
    Dataset,
    Ok,
    Run,
    concat,
    lazy_map,
    pack,
    random_split,
    windows,
)

from .support import Counting, script

X = np.random.default_rng(0).normal(size=(1000, 8))
NAMES = [f"images/{n}.jpg" for n in range(1000)]


def run_of(dataset):
    return Run(DataLoader(dataset, 10), list)


def resumed(saved_on, resumed_on, **options):
    return run_of(resumed_on).resume(run_of(saved_on)[3].checkpoint(), **options)


def permuted(xs, seed):
    return [xs[at] for at in np.random.default_rng(seed).permutation(len(xs))]


class Folder:
    """Holds its file names, as an `ImageFolder` does, and must not be read."""

    def __init__(self, names, root=""):
        self.samples = [(root + name, 0) for name in names]
        self.cache = [None] * len(names)

    def __len__(self):
        return len(self.samples)

    def __getitem__(self, index):
        raise AssertionError("a fingerprint ran a user's code")


class Example:
    def __init__(self, text):
        self.text, self._token, self.tags = text, object(), {"a", "b", "c", text}


@dataclass
class Record:
    x: np.ndarray


def torch_split(dataset, seed):
    generator = torch.Generator().manual_seed(seed)
    return data.random_split(dataset, [800, 200], generator)[0]


def table():
    return datasets.Dataset.from_dict({"x": X, "name": NAMES})


def swapped(seed):
    order = np.arange(1000)
    order[[seed + 1, 500]] = order[[500, seed + 1]]
    return order


class Slotted:
    __slots__ = ("text", "unset")

    def __init__(self, text):
        self.text = text


def in_the_middle(small, size=10**5):
    return concat(
        [Dataset.of_source(range(size)), small, Dataset.of_source(range(size))]
    )


def beside_a_large_column(seed):
    return np.c_[1.7e9 + np.arange(1000), np.array(permuted(X, seed))]


BY_SEED = {
    "a small part's key": lambda s: in_the_middle(Dataset.of_source(range(9), key=s)),
    "a small part of a vast whole": lambda s: in_the_middle(Dataset(X + s), 10**12),
    "a small part's split": lambda s: in_the_middle(
        pack(random_split(Dataset([[n] for n in range(40)]), [30, 10], seed=s)[0], 1, 0)
    ).shuffle(0)[1],
    "the last of many wide parts": lambda s: concat(
        Dataset.of_arrays(dict.fromkeys(range(20), X + (part == 9) * s))
        for part in range(10)
    ),
    "beside a large column": lambda s: Dataset.of_arrays(beside_a_large_column(s)),
    "lists beside a large column": lambda s: Dataset(beside_a_large_column(s).tolist()),
    "a Dataset as a source": lambda s: Dataset.of_source(Dataset(X).shuffle(s)[1]),
    "images": lambda s: Dataset([Image.new("L", (4, 4), s)] * 50),
    "buffers": lambda s: Dataset([bytearray([s]), array.array("i", [s])] * 50),
    "sets": lambda s: Dataset([{"a", s}] * 50),
    "series": lambda s: Dataset([pd.Series([1.0, s])] * 50),
    "slots": lambda s: Dataset(map(Slotted, permuted(NAMES, s))),
    "shuffle, split_at": lambda s: Dataset.of_arrays(X).shuffle(s)[1].split_at(800)[0],
    "random_split": lambda s: random_split(Dataset(X), [0.8, 0.2], seed=s)[0],
    "a split of a source": lambda s: Dataset.of_source(Counting(1000)).shuffle(s)[1],
    "a slice": lambda s: Dataset.of_source(Counting(1000))[s : s + 800],
    "two samples swapped": lambda s: Dataset.of_source(Counting(1000)).take(swapped(s)),
    "a Subset": lambda s: Dataset.of_source(torch_split(Counting(1000), s)),
    "a Subset, swapped": lambda s: Dataset.of_source(
        data.Subset(Counting(1000), swapped(s))
    ),
    "a Subset inside": lambda s: Dataset.of_source(
        data.ConcatDataset([Counting(5), torch_split(Counting(1000), s)])
    ),
    "a TensorDataset": lambda s: Dataset.of_source(
        data.TensorDataset(torch.tensor(X + s))
    ),
    "names": lambda s: Dataset(permuted(NAMES, s)),
    "paths": lambda s: Dataset(map(Path, permuted(NAMES, s))),
    "names under lazy_map": lambda s: lazy_map(open, Dataset(permuted(NAMES, s))),
    "names as a source": lambda s: Dataset.of_source(permuted(NAMES, s)),
    "names in a source": lambda s: Dataset.of_source(Folder(permuted(NAMES, s))),
    "a key": lambda s: Dataset.of_source(
        Counting(1000), key=[NAMES[i] for i in swapped(s)]
    ),
    "a key of settings": lambda s: Dataset.of_source(Counting(1000), key={"fold": s}),
    "Hugging Face": lambda s: Dataset.of_source(table().shuffle(seed=s)),
    "float rows": lambda s: Dataset.of_arrays(np.array(permuted(X, s))),
    "tiny floats": lambda s: Dataset.of_arrays(np.array(permuted(X, s)) * 1e-30),
    "rescaled floats": lambda s: Dataset.of_arrays(X * (1 + s / 100)),
    "bfloat16": lambda s: Dataset.of_arrays(
        torch.tensor(np.array(permuted(X, s))).bfloat16()
    ),
    "labels alone": lambda s: Dataset.of_arrays(
        (X, np.array(permuted([0, 1] * 500, s)))
    ),
    "records": lambda s: Dataset(map(Record, permuted(X, s))),
    "plain objects": lambda s: Dataset(map(Example, permuted(NAMES, s))),
    "parts": lambda s: concat([Dataset(NAMES), Dataset(X)][:: 1 - 2 * (s % 2)]),
    "windows": lambda s: windows(X[s : s + 900, 0], 4, 1),
    "packed": lambda s: pack(Dataset(permuted([[n, n] for n in range(400)], s)), 4, 0),
}


@pytest.mark.parametrize("kind", BY_SEED)
def test_other_data_of_the_same_size_is_refused_unless_accepted(kind):
    make = BY_SEED[kind]
    assert isinstance(resumed(make(1), make(1)), Ok)
    few = make(1)[5:45]  # whose pickle holds these samples alone
    assert isinstance(resumed(few, pickle.loads(pickle.dumps(few))), Ok)
    message = resumed(make(1), make(2)).message
    assert "saved on other data" in message
    assert "same_data=False" in message
    assert resumed(make(1), make(2), same_data=False).unwrap()[0].number == 4


def test_the_same_data_is_accepted_in_new_processes_with_other_hash_seeds():
    code = """
        import json, pathlib, sys
        import numpy as np
        from runtime_train import *

        class Example:
            def __init__(self, n):
                self.n, self._token, self.tags = n, object(), set("abcdef")
                self.callback = lambda: n

        words = {word: len(word) for word in set("the same in any process".split())}
        samples = [(Example(n), words, set(words), object(), print) for n in range(9)]
        keyed = Dataset.of_source(range(9), key=[set(words), words, pathlib.Path("a")])
        run = Run(DataLoader(concat([Dataset(samples), keyed]), 2), list)
        print(json.dumps(run[1].checkpoint()))
    """
    first, *others = (json.loads(script(code, PYTHONHASHSEED=seed)) for seed in "123")
    assert others == [first] * 2


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
@pytest.mark.parametrize("hold", [Dataset.of_arrays, lambda x: Dataset(x.tolist())])
def test_floats_that_differ_in_their_last_bits_are_accepted(dtype, hold):
    for seed in range(60):
        rng = np.random.default_rng(seed)
        x = (rng.normal(size=(100, 20)) * 10.0 ** rng.integers(-3, 3, 20)).astype(dtype)
        x[:, 0] = rng.integers(-2, 3, 100)  # on the edges of any rounding
        if dtype is np.float16 and hold is not Dataset.of_arrays:
            x = x.astype(np.float32)  # as a list forgets how few bits its floats had
        moved = x
        for _ in range(3):
            moved = np.nextafter(
                moved, rng.choice([-np.inf, np.inf], x.shape).astype(x.dtype)
            )
        assert isinstance(resumed(hold(x), hold(moved)), Ok), seed


def test_preprocessing_in_another_order_of_sums_is_accepted():
    x = np.float32(X * 50 + 7)
    by_rows, by_columns = x.mean(0), np.asfortranarray(x).mean(0)
    assert (by_rows != by_columns).any()
    a, b = (Dataset.of_arrays((x - mean) / x.std(0)) for mean in (by_rows, by_columns))
    assert isinstance(resumed(a, b), Ok)


def test_gaps_and_infinities_are_data_like_any_other():
    x = np.where(X > 1, np.nan, np.where(X < -1, -np.inf, 0))
    assert isinstance(resumed(Dataset.of_arrays(x), Dataset.of_arrays(x.copy())), Ok)
    assert (
        "other data"
        in resumed(Dataset.of_arrays(x), Dataset.of_arrays(x[::-1])).message
    )


def test_a_source_that_augments_at_random_caches_or_has_moved_is_accepted():
    def augment(batch):
        raise AssertionError("a fingerprint ran a user's code")

    used = Folder(NAMES, root="elsewhere/")
    used.cache[:] = range(1000)
    pairs = [(Folder(NAMES), used), (table(), table().with_transform(augment))]
    for pair in pairs:
        assert isinstance(resumed(*map(Dataset.of_source, pair)), Ok)


def test_the_same_samples_in_the_same_view_are_accepted_however_it_was_made():
    whole = Dataset.of_arrays(X)
    assert isinstance(resumed(whole[10:900:2], whole.take(range(10, 900, 2))), Ok)
    assert isinstance(resumed(whole, Dataset.of_arrays(torch.tensor(X))), Ok)
    assert isinstance(resumed(whole, Dataset(X)), Ok)
    assert isinstance(resumed(whole, lazy_map(str, whole)), Ok)


def test_odd_samples_have_a_fingerprint_too():
    cycle = {}
    cycle["a"] = cycle["b"] = cycle["c"] = cycle
    odd = [
        cycle,
        "\ud800",
        10**5000,
        torch.eye(3).to_sparse(),
        torch.ones(200, device="meta"),
        torch.ones(200, requires_grad=True),
        np.ones(200, np.longdouble),
        np.ones((0, 3)),
        np.array([1j]),
        np.array([(1, "a")], "i4,O"),
        np.array(["2020-01-01"], "M8[D]"),
        np.ma.masked_array([1.0, 2], [0, 1]),
        {(1, 2): 3, None: 4},
        range(10**18),
    ]
    for sample in odd:
        assert isinstance(resumed(Dataset([sample] * 50), Dataset([sample] * 50)), Ok)


def test_a_key_must_be_plain_data():
    with pytest.raises(TypeError, match="key must be plain data"):
        Dataset.of_source([1], key=[object()])


class Caching:
    def __init__(self, text):
        self.text = text

    @cached_property
    def words(self):
        return self.text.split("/")


def test_what_reading_a_sample_loads_or_caches_changes_nothing(tmp_path):
    Image.new("L", (4, 4), 7).save(tmp_path / "a.png")

    def launch():
        samples = [(Image.open(tmp_path / "a.png"), Caching(n)) for n in NAMES[:4]]
        loader = DataLoader(Dataset(samples), 2)
        return Run(loader, lambda xs: [(np.asarray(x), y.words) for x, y in xs])

    step = launch()[0]
    assert len(step.batch) == 2
    assert isinstance(launch().resume(step.checkpoint()), Ok)


def test_a_column_of_rounding_errors_is_accepted():
    noise = np.full((1000, 1), 7e-9)
    a, b = (Dataset.of_arrays(np.float32(np.c_[X, sign * noise])) for sign in (1, -1))
    assert isinstance(resumed(a, b), Ok)


def test_only_a_few_large_rows_are_read():
    rows = Dataset.of_arrays(np.broadcast_to(np.float32(1), (100, 2**22)))  # of 16 MB
    tracemalloc.start()
    run_of(rows)[0].checkpoint()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 100e6
