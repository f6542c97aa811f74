"""A checkpoint resumes exactly or not at all, and saved ones keep opening."""

import json
from pathlib import Path

import attrs
import equinox
import h5py
import jax
import numpy as np
import orbax.checkpoint
import pytest
import torch

from runtime_train import (
    DataLoader,
    Dataset,
    Run,
    Shard,
    balanced,
    by_length,
    in_order,
    mixture,
    reshuffled,
    weighted,
)

from .support import Counting, script

DS = Dataset.of_list(range(10))
LOADER = DataLoader(DS, 4, shuffle=True, seed=3)
RUN = Run(LOADER, list, epochs=5)
SAVED = RUN[7].checkpoint()


def stored_runs():
    plain = DataLoader(DS, 4, seed=11)
    noisy = {
        "transform": lambda sample, rng: [sample, rng.bit_generator.random_raw() % 1000]
    }
    return {
        "in_turn": Run(plain, list, epochs=3),
        "shuffled": Run(LOADER, list, epochs=3, **noisy),
        "huge_seed": Run(DataLoader(DS, 3, True, 10**30, True), list, epochs=3),
        "weighted": Run(plain, list, epochs=3, sampler=weighted(range(10), 9)),
        "no_replacement": Run(
            plain, list, epochs=3, sampler=weighted(range(10), 9, replacement=False)
        ),
        "balanced": Run(plain, list, epochs=3, sampler=balanced(list("aaaaaaabbc"))),
        "by_length": Run(
            plain, list, epochs=3, sampler=by_length([3, 1, 4, 1, 5, 9, 2, 6, 5, 3])
        ),
    }


@pytest.mark.parametrize("name", stored_runs())
def test_saved_checkpoints_of_format_1_resume_to_the_same_batches(name):
    stored = json.loads(
        (Path(__file__).parent / "checkpoints" / "format_1.json").read_text()
    )[name]
    resumed = stored_runs()[name].resume(stored["checkpoint"]).unwrap()
    assert [step.batch for step in resumed] == stored["remaining"]


def test_a_save_in_epoch_3_resumes_in_a_new_process():
    code = """
        import json, sys
        from runtime_train import *
        loader = DataLoader(Dataset.of_list(range(10)), 4, shuffle=True, seed=3)
        run = Run(loader, list, epochs=5)
        print([step.batch for step in run.resume(json.loads(sys.argv[1])).unwrap()])
    """
    assert (RUN[10].epoch, RUN[10].index) == (3, 1)
    assert json.loads(script(code, json.dumps(RUN[10].checkpoint()))) == [
        step.batch for step in RUN[11:]
    ]


def test_a_save_on_an_epochs_last_batch_resumes_at_the_next_epochs_first():
    first = RUN.resume(RUN[2].checkpoint()).unwrap()[0]
    assert (RUN[2].ends_epoch, first.epoch, first.index) == (True, 1, 0)
    assert len(RUN.resume(RUN[-1].checkpoint()).unwrap()) == 0


def test_a_save_on_4_ranks_resumes_on_2():
    saved = attrs.evolve(RUN, shard=Shard(3, 4), idle="fill")[4].checkpoint()
    left, right = (
        attrs.evolve(RUN, shard=Shard(rank, 2)).resume(saved).unwrap()
        for rank in range(2)
    )
    assert [a.batch + b.batch for a, b in zip(left, right, strict=True)] == [
        step.batch for step in RUN[5:]
    ]


def test_resuming_late_reads_no_earlier_sample():
    source = Counting(1_000_000)
    run = Run(DataLoader(Dataset.of_source(source), 256, shuffle=True), list, epochs=2)
    step = Run(run.loader, list, epochs=2).resume(run[7500].checkpoint()).unwrap()[0]
    assert step.batch == step.batch == source.reads == list(run[7501].indices)


def test_a_checkpoint_is_small_and_safe_for_any_json_reader():
    run = Run(DataLoader(DS, 10**5000, True, 10**5000), list, epochs=2)
    saved = run[0].checkpoint()
    assert len(json.dumps(saved)) < 1000
    assert all(
        type(value) in (bool, int) and 0 <= value < 2**53 for value in saved.values()
    )
    assert len(run.resume(saved).unwrap()) == 1
    assert (
        "seed"
        in Run(DataLoader(DS, 10**5000, True, 10**5000 + 1), list).resume(saved).message
    )


def test_editing_one_checkpoint_leaves_the_next_alone():
    step = next(iter(RUN[7:]))
    step.checkpoint().clear()
    assert step.checkpoint() == SAVED


@pytest.mark.parametrize(
    ("field", "change"),
    [
        ("size", {"dataset": DS[1:]}),
        ("batch_size", {"batch_size": 5}),
        ("shuffle", {"shuffle": False}),
        ("seed", {"seed": 3 + 2**31}),
        ("drop_last", {"drop_last": True}),
    ],
)
def test_other_settings_are_named(field, change):
    message = Run(attrs.evolve(LOADER, **change), list).resume(SAVED).message
    assert message.startswith(
        f"resume: the checkpoint has {field} {SAVED[field]}, but this run has"
    )


@pytest.mark.parametrize(
    ("field", "sampler"),
    [
        ("samples_per_epoch", in_order([1, 2])),
        ("'order'", weighted(range(10))),
        ("'order'", lambda loader, rng: np.random.default_rng(0).permutation(10)),
    ],
)
def test_another_sampler_is_named(field, sampler):
    run = Run(DataLoader(DS, 4), list, epochs=2)
    assert (
        field in attrs.evolve(run, sampler=sampler).resume(run[4].checkpoint()).message
    )


@pytest.mark.parametrize("field", SAVED)
def test_damage_to_any_field_is_named(field):
    assert (
        f"no field {field!r}"
        in RUN.resume({k: v for k, v in SAVED.items() if k != field}).message
    )
    for value in (None, -1, 0, 6, 10**15, 10**5000, 8.0, "8", [], False, True):
        if value is not SAVED[field]:
            assert field in RUN.resume({**SAVED, field: value}).message


def test_a_newer_format_asks_for_an_upgrade():
    assert (
        "has format 4, and this version reads up to format 3; upgrade"
        in RUN.resume({"format": 4}).message
    )


@pytest.mark.parametrize("wrong", [json.dumps(SAVED), RUN[7], 8, []])
def test_what_is_not_a_checkpoint_is_an_error(wrong):
    assert "must be the dict that checkpoint() gave" in RUN.resume(wrong).message


def through_npz(saved, path):
    np.savez(path / "saved.npz", **saved)
    return np.load(path / "saved.npz")


def through_hdf5(saved, path):
    with h5py.File(path / "saved.h5", "w") as file:
        file.attrs.update(saved)
    return h5py.File(path / "saved.h5").attrs


def through_orbax(saved, path):
    with orbax.checkpoint.StandardCheckpointer() as store:
        store.save(path / "saved", {"data": saved})
    return store.restore(path / "saved", {"data": RUN[0].checkpoint()})["data"]


def through_equinox(saved, path):
    equinox.tree_serialise_leaves(path / "saved.eqx", saved)
    return equinox.tree_deserialise_leaves(path / "saved.eqx", RUN[0].checkpoint())


def through_pytorch(saved, path):
    torch.save({name: torch.tensor(x) for name, x in saved.items()}, path / "saved.pt")
    return torch.load(path / "saved.pt", weights_only=True)


def through_jax(saved, _):
    return jax.jit(lambda state: state)(saved)


@pytest.mark.parametrize(
    "store",
    [
        through_npz,
        through_hdf5,
        through_orbax,
        through_equinox,
        through_pytorch,
        through_jax,
    ],
)
def test_a_checkpoint_resumes_after_any_array_store(store, tmp_path):
    for step in (RUN[1], RUN[7]):
        (folder := tmp_path / str(step.number)).mkdir()
        resumed = RUN.resume(store(step.checkpoint(), folder)).unwrap()
        assert resumed == RUN[step.number + 1 :]


def test_a_format_1_checkpoint_is_still_checked_for_damage_and_order():
    path = Path(__file__).parent / "checkpoints" / "format_1.json"
    saved, runs = json.loads(path.read_text())["balanced"]["checkpoint"], stored_runs()
    assert "damaged" in runs["balanced"].resume({**saved, "steps_done": 5}).message
    assert "'order'" in runs["by_length"].resume(saved).message


@pytest.mark.parametrize(
    ("size", "saved_with", "resumed_with"),
    [
        (10, by_length(range(10), budget=20), by_length(range(10), budget=21)),
        (10**12, mixture([10**12 - 9, 9], [7, 3]), mixture([10**12 - 9, 9], [7, 4])),
        (10**12, reshuffled(), None),
    ],
)
def test_other_cuts_or_another_computed_order_are_named(size, saved_with, resumed_with):
    run = Run(DataLoader(Dataset.of_source(range(size)), 4), list, sampler=saved_with)
    other = attrs.evolve(run, sampler=resumed_with)
    assert "'order'" in other.resume(run[1].checkpoint()).message


def test_a_mixtures_checkpoint_of_0_2_0_resumes_to_the_same_samples_and_noise():
    settings = 12, 4, False, 5, False, 12
    values = 2, *settings, 840571897, 1156465139, 432722878, 0, 0, 4, 520363006
    run = Run(
        DataLoader(Dataset(range(12)), 4, seed=5),
        sorted,
        epochs=2,
        transform=lambda sample, rng: (sample, rng.bit_generator.random_raw() % 1000),
        sampler=mixture([9, 3], [1, 1]),
    )
    rest = run.resume(dict(zip(SAVED, values, strict=True))).unwrap()
    assert [step.batch for step in rest] == [
        [(0, 128), (7, 677), (10, 859), (10, 904)],
        [(3, 736), (8, 267), (9, 503), (11, 532)],
    ]


@pytest.mark.parametrize("store", [through_npz, through_hdf5, through_jax])
def test_a_changed_runs_checkpoint_resumes_after_an_array_store(store, tmp_path):
    run = RUN.then(2, skip=1).then(10, without=[3])
    assert run.resume(store(run[11].checkpoint(), tmp_path)).unwrap() == run[12:]
