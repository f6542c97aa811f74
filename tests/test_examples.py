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
