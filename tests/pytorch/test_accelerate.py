"""Accelerate in one process: its checkpoints, and its accumulation."""

import json
from pathlib import Path

import accelerate
import pytest
import torch
from accelerate import Accelerator
from accelerate.state import AcceleratorState, GradientState

from .jobs import earlier_programs, launch, lists, passes, used


@pytest.fixture(autouse=True)
def no_accelerator_is_left():
    yield
    AcceleratorState._reset_state(reset_partial_state=True)
    GradientState._reset_state()


def start(way, seed=0, size=10, **options):
    accelerator = Accelerator(cpu=True, **options)
    loader = accelerator.prepare(launch(way, size, seed=seed))
    if way != "replay":  # `prepare` takes no notice of other iterables
        accelerator.register_for_checkpointing(loader)
    return accelerator, loader


@pytest.mark.parametrize("skips", [False, True])
def test_any_resume_and_a_chain_of_them_is_exact(tmp_path, way, skips):
    whole = passes(launch(way), 4)
    accelerator, loader = start(way)
    accelerator.save_state(tmp_path / "0")
    for done in range(7):
        accelerator, loader = start(way, seed=1)
        accelerator.load_state(tmp_path / str(done))
        rest = loader
        if skips and way == "replay":  # as Accelerate's manual resumes
            rest = accelerator.skip_first_batches(loader, done % 3)
        seen = []
        for batch in rest:
            seen.append(batch.tolist())
            accelerator.save_state(tmp_path / str(done + len(seen)))
        assert seen + lists(loader) == whole[done : done // 3 * 3 + 6]


def test_a_loaded_state_outranks_a_count_of_batches_to_skip(tmp_path):
    accelerator, loader = start("replay", size=20)
    list(zip(range(2), loader, strict=False))
    accelerator.save_state(tmp_path)
    accelerator.load_state(tmp_path)
    assert len(list(accelerator.skip_first_batches(loader, 4))) == 3


def test_skipping_needs_no_state():
    accelerator, loader = start("replay")
    rest = accelerator.skip_first_batches(loader, 2)
    assert lists(rest) + lists(loader) == passes(launch("replay"), 2)[2:]


def test_a_rebuilding_that_would_not_replay_is_refused(way):
    _, loader = start(way)
    with pytest.raises(RuntimeError, match="load_state resumes it"):
        accelerate.skip_first_batches(loader, 1)


def test_accumulation_takes_a_step_at_each_epochs_end(way):
    accelerator, loader = start(way, size=24, gradient_accumulation_steps=4)
    model, stepped = accelerator.prepare(torch.nn.Linear(1, 1)), []
    for _ in range(2):
        for _ in loader:
            with accelerator.accumulate(model):
                stepped.append(accelerator.sync_gradients)
    assert stepped == [False, False, False, True, False, True] * 2
    assert not accelerator.gradient_state.in_dataloader


def test_an_evaluation_that_was_cut_short_starts_from_the_top_after_a_resume(tmp_path):
    def job():
        accelerator, loader = start("replay")
        accelerator.prepare(torch.nn.Linear(1, 1)).eval()
        return accelerator, loader

    accelerator, loader = job()
    list(zip(range(2), loader, strict=False))
    accelerator.save_state(tmp_path)
    accelerator, again = job()
    accelerator.load_state(tmp_path)
    assert lists(again) == lists(loader)


def test_a_registered_state_of_release_0_1_resumes_to_the_same_batches(tmp_path):
    stored = json.loads((Path(__file__).parent / "stored" / "0.1.0.json").read_text())
    accelerator, loader = Accelerator(cpu=True), earlier_programs()["config"]()
    accelerator.register_for_checkpointing(loader)
    accelerator.save_state(tmp_path)
    torch.save(stored["config"]["state"], tmp_path / "custom_checkpoint_0.pkl")
    accelerator.load_state(tmp_path)
    assert passes(loader, 2) == stored["config"]["batches"]


@pytest.mark.parametrize("scores", [False, True])
def test_a_model_that_evaluates_between_steps_loses_no_batch(tmp_path, scores):
    accelerator, loader = start("replay")
    used(loader)
    model = accelerator.prepare(torch.nn.Linear(1, 1)).eval()
    for _ in loader:
        model.train()
        if scores:
            model.eval(), list(loader)
        if loader.last_step.index == 1:
            accelerator.save_state(tmp_path)
    accelerator.load_state(tmp_path)
    assert lists(loader) == lists(launch("replay"))[2:]


@pytest.mark.usefixtures("no_other_loaders")
def test_an_unshuffled_loader_that_draws_is_saved_only_between_passes(tmp_path):
    accelerator = Accelerator(cpu=True)
    loader = accelerator.prepare(launch("replay", shuffle=False))
    list(loader), accelerator.save_state(tmp_path)
    next(batches := iter(loader)), next(batches)
    with pytest.raises(RuntimeError, match="pass seed="):
        accelerator.save_state(tmp_path)
