"""The model gives the 72 results that TorchLean's own definitions gave."""

import hashlib

import numpy as np

from ..test_lean_vectors import VECTORS, vectors

LOADER = ("loader", {})


def ask(lean, case, *operations):
    """The answers to `operations`, on the loader that a case describes."""
    fields = {
        "batchSize": case.get("batch_size", 0),
        "shuffle": case.get("shuffle", False),
        "seed": case.get("seed", 0),
        "dropLast": case.get("drop_last", False),
    }
    start = [("ofRange", {"n": case.get("n", 0)}), ("configure", fields)]
    return lean([*start, *operations])[len(start) :]


def result(case):
    return {key: case[key] for key in ("ok", "error") if key in case}


def test_every_vector_has_a_test():
    assert [name for name in VECTORS if f"test_{name}" not in globals()] == []


@vectors("lcg_next")
def test_lcg_next(lean, case):
    _, loader = ask(lean, case, ("lcgNext", {}), LOADER)
    assert loader["seed"] == case["next"]


@vectors("shuffle_pairs")
def test_shuffle_pairs(lean, case):
    pairs = ("shufflePairs", {"seed": case["seed"]})
    assert ask(lean, case, pairs) == [[case["next_seed"], case["pairs"]]]


@vectors("shuffle")
def test_shuffle(lean, case):
    _, loader = ask(lean, case, ("shuffle", {"seed": case["seed"]}), LOADER)
    assert (loader["seed"], loader["dataset"]) == (case["next_seed"], case["order"])


@vectors("split_at")
def test_split_at(lean, case):
    split = ("splitAt", {"n": case["at"], "keepFirst": True})
    assert ask(lean, case, split) == [[case["left"], case["right"]]]


@vectors("get")
def test_get(lean, case):
    assert ask(lean, case, ("get", {"i": case["index"]})) == [case["sample"]]


@vectors("batches")
def test_batches(lean, case):
    assert ask(lean, case, ("batches", {"tag": "t"})) == [result(case)]


@vectors("epoch")
def test_epoch(lean, case):
    answers = ask(lean, case, *[("epoch", {"tag": "t"}), LOADER] * case["epochs"])
    if "error" in case:
        assert answers[0] == result(case)
        return
    assert case["ok"] == [
        {
            "batches": epoch["ok"],
            "next_dataset": loader["dataset"],
            "next_seed": loader["seed"],
        }
        for epoch, loader in zip(answers[::2], answers[1::2], strict=True)
    ]


@vectors("epoch_collate")
def test_epoch_collate(lean, case):
    collate = ("epochCollate", {"tag": "t", "modulus": case["modulus"]})
    epoch, loader = ask(lean, case, collate, LOADER)
    if "ok" in epoch:
        epoch = {"ok": {"batches": epoch["ok"], "next_seed": loader["seed"]}}
    assert epoch == result(case)


@vectors("large_epochs")
def test_large_epochs(lean, case):
    whole = {**case, "batch_size": case["n"], "shuffle": True}
    epoch = ("epochCollate", {"tag": "t", "modulus": 2**64})  # a short answer
    answers = ask(lean, whole, *[epoch, LOADER] * len(case["epochs"]))
    assert case["epochs"] == [
        {
            "next_seed": loader["seed"],
            "first": loader["dataset"][:5],
            "sha256": hashlib.sha256(np.array(loader["dataset"], "<i8")).hexdigest(),
        }
        for loader in answers[1::2]
    ]
