"""Train on the digits, replay the training, then kill it in mid-epoch and resume it."""

import hashlib
import json
import multiprocessing
import os
import sys
import tempfile
from pathlib import Path

import numpy as np
from digits import Array, splits
from network import Weights, accuracy, initial, train_step
from tqdm import tqdm

from runtime_train import DataLoader, Dataset, Run, stack

EPOCHS = 30
Loader = DataLoader[tuple[Array, Array]]


def train(loader: Loader, title: str) -> Weights:
    """The loop as Lean would write it: each epoch returns the loader for the next."""
    weights = initial()
    for _ in tqdm(range(EPOCHS), title, unit="epoch"):
        loader, batches = loader.batches(stack).unwrap()
        for batch in batches:
            weights = train_step(weights, batch)
    return weights


def train_resumably(loader: Loader, file: Path, kill_at: int | None = None) -> Weights:
    """The same as a `Run`, saved to `file` every 25 steps and resumed from it."""
    weights, checkpoint = initial(), None
    if file.exists():
        with np.load(file) as saved:
            weights = Weights(*(saved[name] for name in Weights._fields))
            checkpoint = json.loads(saved["checkpoint"].item())
    steps = Run(loader, stack, epochs=EPOCHS).resume(checkpoint).unwrap()
    if checkpoint and steps:
        print(
            f"Resumed at step {steps[0].number}: "
            f"epoch {steps[0].epoch}, batch {steps[0].index}"
        )
    for step in steps:
        weights = train_step(weights, step.batch)
        if (
            step.number % 25 == 0
        ):  # weights and position go in one file, which is replaced atomically
            draft = file.with_suffix(".draft.npz")
            np.savez(
                draft, checkpoint=json.dumps(step.checkpoint()), **weights._asdict()
            )
            draft.replace(file)
        if step.number == kill_at:
            print(
                f"Killed at step {step.number}: epoch {step.epoch}, batch {step.index}",
                flush=True,
            )
            os.kill(os.getpid(), 9)
    return weights


def digest(weights: Weights) -> str:
    return hashlib.sha256(b"".join(w.tobytes() for w in weights)).hexdigest()[:16]


def main() -> None:
    training, validation = splits()
    loader = DataLoader(
        Dataset.of_arrays(training), batch_size=64, shuffle=True, seed=0
    )
    weights = {
        "trained": train(loader, "Training"),
        "replayed": train(loader, "Replaying"),
    }
    print(
        f"Validation accuracy: {accuracy(weights['trained'], *validation):.1%}",
        flush=True,
    )

    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "saved.npz")
        doomed = multiprocessing.get_context("spawn").Process(
            target=train_resumably, args=(loader, file, 212)
        )
        doomed.start()
        doomed.join()
        weights["resumed"] = train_resumably(loader, file)

    for name, each in weights.items():
        print(f"SHA-256 of the {name} weights:".ljust(33), digest(each))
    if len(set(map(digest, weights.values()))) > 1:
        sys.exit("The weights differ.")
    print("The weights are bit-identical.")


if __name__ == "__main__":
    main()
