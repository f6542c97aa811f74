"""The 72 results computed by running the Lean definitions."""

import hashlib
import json
from pathlib import Path

import numpy as np
import pytest

from runtime_train import DataLoader, Dataset, Err, Ok, Run, lcg_next, shuffle_pairs

from .strategies import of_array

VECTORS = json.loads(Path(__file__).with_name("lean_vectors.json").read_text())


def vectors(name):
    return pytest.mark.parametrize("case", VECTORS[name])


@pytest.fixture(params=[Dataset.of_list, of_array])
def dataset(request, case):
    return request.param(range(case["n"]))


def loader_of(dataset, case):
    return DataLoader(
        dataset, case["batch_size"], case["shuffle"], case["seed"], case["drop_last"]
    )


def test_every_vector_has_a_test():
    assert sum(map(len, VECTORS.values())) == 72
    assert all(f"test_{name}" in globals() for name in VECTORS)


@vectors("lcg_next")
def test_lcg_next(case):
    assert lcg_next(case["seed"]) == case["next"]


@vectors("shuffle_pairs")
def test_shuffle_pairs(case):
    pairs = tuple(map(tuple, case["pairs"]))
    assert shuffle_pairs(case["seed"], list(range(case["n"]))) == (
        case["next_seed"],
        pairs,
    )


@vectors("shuffle")
def test_shuffle(case, dataset):
    seed, shuffled = dataset.shuffle(case["seed"])
    assert (seed, shuffled.to_list()) == (case["next_seed"], case["order"])


@vectors("split_at")
def test_split_at(case, dataset):
    assert [part.to_list() for part in dataset.split_at(case["at"])] == [
        case["left"],
        case["right"],
    ]


@vectors("get")
def test_get(case, dataset):
    assert dataset.get(case["index"]) == case["sample"]


@vectors("batches")
def test_batches(case, dataset):
    result = dataset.batches(case["batch_size"], tag="t")
    if "error" in case:
        assert result.message == case["error"]
    else:
        assert result.value == case["ok"]


@vectors("epoch")
def test_epoch(case, dataset):
    loader = loader_of(dataset, case)
    if "error" in case:
        assert loader.epoch(tag="t").message == case["error"]
    for expected in case.get("ok", []):
        loader, batches = loader.epoch(tag="t").value
        got = {
            "batches": batches,
            "next_dataset": loader.dataset.to_list(),
            "next_seed": loader.seed,
        }
        assert got == expected


@vectors("epoch_collate")
def test_epoch_collate(case, dataset):
    def collate(batch):
        return (
            Ok(sum(batch))
            if sum(batch) % case["modulus"]
            else Err(f"bad sum {sum(batch)}")
        )

    result = loader_of(dataset, case).epoch_collate(collate, tag="t")
    if "error" in case:
        assert result.message == case["error"]
    else:
        assert {"batches": result.value[1], "next_seed": result.value[0].seed} == case[
            "ok"
        ]


@vectors("large_epochs")
def test_large_epochs(case, dataset):
    run = Run(
        DataLoader(dataset, case["n"], True, case["seed"]),
        list,
        epochs=len(case["epochs"]),
    )
    seed = case["seed"]
    for expected, step in zip(case["epochs"], run, strict=True):
        seed, dataset = dataset.shuffle(seed)
        order = np.array(dataset.to_list(), "<i8")
        sha256 = hashlib.sha256(order).hexdigest()
        assert {
            "next_seed": seed,
            "first": order[:5].tolist(),
            "sha256": sha256,
        } == expected
        assert step.indices == tuple(order.tolist())
