"""`check_replay` passes pure code, and names the step and field of any other."""

import itertools
import random

import numpy as np
import pytest
import torch
from hypothesis import given, settings

from runtime_train import DataLoader, Dataset, Err, Ok, Run, Shard, stack, testing
from runtime_train.pytorch import seeded
from runtime_train.testing import check_replay

from .support import python


def records():
    return [{"x": np.array([n, -n], float), "y": n} for n in range(6)]


def run_of(dataset=None, collate=stack, **options):
    loader = DataLoader(dataset or Dataset.of_list(records()), 2)
    return Run(loader, collate, epochs=2, **options)


def shifted(sample, by):
    """Only the last sample changes, so the first step to differ is step 2."""
    return {**sample, "x": sample["x"] + (by() if sample["y"] == 5 else 0)}


class Shifting:
    def __init__(self, by):
        self.by = by

    def __len__(self):
        return 6

    def __getitem__(self, index):
        return shifted(records()[index], self.by)


IMPURE = {
    "random": lambda: random.random,
    "numpy": lambda: np.random.rand,
    "torch": lambda: lambda: torch.rand(()).item(),
    "counter": lambda: itertools.count().__next__,
}


@pytest.mark.parametrize("kind", IMPURE)
def test_a_global_draw_or_a_counter_is_named_wherever_it_is(kind):
    by = IMPURE[kind]()
    for run in [
        run_of(transform=lambda sample, rng: shifted(sample, by)),
        run_of(collate=lambda samples: stack([shifted(x, by) for x in samples])),
        run_of(batch_transform=lambda b, rng: {"x": b["x"] + by() * (5 in b["y"])}),
    ]:
        assert "step 2 differs in batch['x'] when" in check_replay(run).message
    source = run_of(Dataset.of_source(Shifting(by)))
    assert "step 2, sample 5['x'] is not the same" in check_replay(source).message


@pytest.mark.parametrize("kind", IMPURE)
def test_an_impure_sampler_is_named_by_its_indices(kind):
    by = IMPURE[kind]()

    def sampler(loader, rng):
        return [0, 0, *np.random.default_rng(hash(by())).integers(6, size=98)]

    run = Run(DataLoader(Dataset.of_list(range(6)), 50), list, sampler=sampler)
    assert "step 0 differs in indices when" in check_replay(run).message


def test_a_collate_that_edits_its_samples_is_named_even_if_its_batches_agree():
    def clipping(samples):
        for sample in samples:
            sample["x"].clip(min=0, out=sample["x"])
        return stack(samples)

    message = check_replay(run_of(collate=clipping)).message
    assert "step 0, sample 1['x'] is not the same" in message


def test_state_that_only_another_order_shows_is_found():
    previous = [None]

    def follows(sample, rng):  # the same on every pass from the top
        before, previous[0] = previous[0], sample["y"]
        return sample["y"] == 0 or before == sample["y"] - 1

    assert "read backwards" in check_replay(run_of(transform=follows)).message


class Forgetful:
    scale = 1

    def __init__(self):
        self.scale = 2

    def __getstate__(self):
        return None

    def __call__(self, sample, rng):
        return sample["y"] * self.scale


def test_state_that_a_pickle_loses_is_found():
    message = check_replay(run_of(transform=Forgetful())).message
    assert "step 0 differs in batch when the run is unpickled" in message


class Plain:
    def __init__(self, n):
        self.n, self.token = np.array([n, np.nan]), object()


def edits_its_own_copy(sample, rng):
    sample["x"] += rng.random()
    return sample


@pytest.mark.parametrize(
    "run",
    [
        run_of(transform=edits_its_own_copy, shard=Shard(2, 3), idle="fill"),
        run_of(transform=seeded(lambda sample: np.random.rand()))[::-2],
        run_of(Dataset.of_list(map(Plain, range(3))), list),
        run_of().then(1, dataset=Dataset(records() * 2), without=[0, 1]),
        run_of()[:0],
    ],
)
def test_pure_code_passes(run):
    assert check_replay(run) == Ok(None)


@pytest.mark.parametrize("fails_from", [0, 4])
def test_a_collates_error_is_returned(fails_from):
    run = run_of(collate=lambda xs: Err("mine") if xs[0]["y"] >= fails_from else xs)
    assert check_replay(run) == Err("mine")


@settings(max_examples=25)
@given(testing.runs())
def test_every_built_in_run_passes(run):
    assert check_replay(run) == Ok(None)


def test_without_hypothesis_the_import_names_the_extra():
    code = "import sys; sys.modules['hypothesis'] = None; import runtime_train.testing"
    assert "runtime_train[testing]" in python("-c", code, check=False).stderr


class Slotted:
    __slots__ = ("x",)

    def __init__(self, sample, rng):
        self.x = random.random()


def test_a_draw_kept_in_a_slot_is_found():
    assert (
        "batch[0]['x']" in check_replay(run_of(None, list, transform=Slotted)).message
    )


class Vocabulary(dict):
    def __call__(self, sample, rng):
        return self.setdefault(sample["y"], len(self))


def test_state_that_settles_after_one_pass_is_found():
    assert "is resumed after" in check_replay(run_of(transform=Vocabulary())).message
