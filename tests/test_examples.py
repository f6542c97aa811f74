"""The examples run, and show what they claim to."""

import json
import re

import pytest

from .support import ROOT, python


def run(name, *arguments):
    return python(ROOT / "examples" / name, *arguments).stdout


def accuracy(output):
    return float(re.search(r"Validation accuracy: ([\d.]+)%", output)[1])


def test_the_demo_learns_replays_and_resumes_without_pytorch(tmp_path):
    (tmp_path / "torch.py").write_text("raise ImportError('the demo needs no PyTorch')")
    output = python(
        ROOT / "examples" / "train_digits.py", PYTHONPATH=f"{tmp_path}:{ROOT}"
    ).stdout
    assert accuracy(output) >= 95
    assert "Killed at step 212: epoch 12, batch 8\nResumed at step 201" in output
    digests = re.findall(r"weights: +(\w+)", output)
    assert digests == digests[:1] * 3


def test_the_jax_loop_learns_and_its_evaluation_compiles_once():
    output = run("train_jax.py")
    assert accuracy(output) >= 95
    assert output.count("Compiling the evaluation") == 1


def test_training_from_a_config_beats_the_majority_class():
    assert accuracy(run("train_from_config.py")) >= 97


def test_sorted_digits_batch_by_class_unless_shuffled(tmp_path):
    in_turn, shuffled = map(
        json.loads,
        re.findall(r"\[.*\]", run("draw_batches.py", tmp_path / "batches.png")),
    )
    assert (len(in_turn), set(in_turn)) == (17, {1, 2})
    assert shuffled.count(10) == pytest.approx(17, abs=1)
    assert (tmp_path / "batches.png").read_bytes().startswith(b"\x89PNG")


def gap(output):
    return float(re.search(r"from the unbroken weights: (\S+)", output)[1])


def test_the_jax_job_resumes_on_fewer_processes_without_pytorch(tmp_path):
    (tmp_path / "torch.py").write_text("raise SystemExit('the job imported PyTorch')")
    job = ROOT / "examples" / "train_images_jax.py"
    output = python(job, PYTHONPATH=f"{tmp_path}:{ROOT}").stdout
    assert re.search(r"2 processes ended with \[.*-9.*\]", output)
    assert "Resumed at step 26 on 1 process" in output
    assert gap(output) < 1e-5
    assert "Scored 215 of 215 samples" in output
    assert output.count("Compiling the evaluation") == 1
    assert accuracy(output) >= 90


def test_the_language_model_resumes_on_more_ranks_with_unplanned_changes():
    output = run("train_language_model.py")
    assert "world_size=2), k=2\nKilled at step 25\n" in output
    assert "From step 20: Shard(rank=0, world_size=3), k=4" in output
    assert gap(output) < 1e-12
    held = re.findall(r"Step (\d+) held (\d+) rows", output)
    assert held == [("24", "10"), ("25", "9"), ("28", "16"), ("32", "16")]
    assert "{'argparse': 3, 'doctest': 2, 'reference': 5}" in output
    assert "{'argparse': 4, 'difflib': 4, 'doctest': 4, 'reference': 4}" in output
