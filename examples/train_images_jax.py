"""A JAX job on a folder of images: 2 processes train, are killed, and 1 takes over.

It writes the digits as PNG files, and checks the result against one unbroken process.
"""

import multiprocessing
import os
import socket
import sys
import tempfile
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax
import orbax.checkpoint as ocp
from digits import Array, splits
from jax.sharding import Mesh, NamedSharding, PartitionSpec
from PIL import Image

from runtime_train import DataLoader, Dataset, Run, Shard, lazy_map, random_split, stack

Sample = tuple[Array, int]
Batch = tuple[jax.Array, jax.Array]
State = dict[str, Any]

OPTIMIZER = optax.sgd(0.3, momentum=0.9)


def write_images(folder: Path) -> None:
    (images, labels), _ = splits()
    for number, (image, label) in enumerate(zip(images, labels, strict=True)):
        path = folder / str(label) / f"{number}.png"
        path.parent.mkdir(parents=True, exist_ok=True)
        pixels = (image.reshape(8, 8) * 255).astype(np.uint8)
        Image.fromarray(pixels).resize((32, 32)).save(path)


def decode(path: Path) -> Sample:
    with Image.open(path) as image:
        pixels = np.asarray(image.resize((8, 8)), np.float32)
    return pixels.ravel() / 255, int(path.parent.name)


def augment(sample: Sample, rng: np.random.Generator) -> Sample:
    pixels, label = sample
    return pixels + rng.standard_normal(64, np.float32) / 20, label


def datasets(folder: Path) -> tuple[Dataset[Sample], ...]:
    files = Dataset.of_list(sorted(folder.glob("*/*.png")))
    labels = [path.parent.name for path in files]
    return random_split(lazy_map(decode, files), [0.8, 0.2], seed=0, stratify=labels)


def logits(weights: State, x: jax.Array) -> jax.Array:
    scores: jax.Array = x @ weights["w"] + weights["b"]
    return scores


def loss(weights: State, batch: Batch, mask: jax.Array) -> jax.Array:
    x, y = batch
    losses = optax.softmax_cross_entropy_with_integer_labels(logits(weights, x), y)
    return jnp.mean(losses, where=mask)


@jax.jit
def train_step(state: State, batch: Batch, mask: jax.Array) -> State:
    gradient = jax.grad(loss)(state["weights"], batch, mask)
    updates, momentum = OPTIMIZER.update(gradient, state["momentum"])
    weights = optax.apply_updates(state["weights"], updates)
    return {"weights": weights, "momentum": momentum}


def train(images: Path, saved: Path, kill_at: int | None = None) -> State:
    """On however many processes there are, from the latest checkpoint in `saved`."""
    mesh = Mesh(jax.devices(), "rows")
    by_rows = NamedSharding(mesh, PartitionSpec("rows"))
    run = Run(
        DataLoader(datasets(images)[0], 51, shuffle=True),
        stack,
        epochs=5,
        transform=augment,
        shard=Shard(jax.process_index(), jax.process_count()),
        idle="pad",
    )
    weights = {"w": np.zeros((64, 10), np.float32), "b": np.zeros(10, np.float32)}
    state: State = {"weights": weights, "momentum": OPTIMIZER.init(weights)}
    state = jax.device_put(state, NamedSharding(mesh, PartitionSpec()))
    options = ocp.CheckpointManagerOptions(enable_async_checkpointing=False)
    with ocp.CheckpointManager(saved, options=options) as manager:
        if manager.latest_step() is not None:
            like = ocp.args.StandardRestore(
                {"state": state, "data": run[0].checkpoint()}
            )
            restored = manager.restore(manager.latest_step(), args=like)
            state, run = restored["state"], run.resume(restored["data"]).unwrap()
            print(f"Resumed at step {run[0].number} on {jax.process_count()} process")
        for step in run.prefetch(2):
            batch, mask = jax.make_array_from_process_local_data(by_rows, step.padded())
            state = jax.block_until_ready(train_step(state, batch, mask))
            if step.number % 25 == 0:
                both = {"state": state, "data": step.checkpoint()}
                manager.save(step.number, args=ocp.args.StandardSave(both))
            if step.number == kill_at:
                os.kill(os.getpid(), 9)
    trained: State = state["weights"]
    return trained


def doomed_rank(rank: int, address: str, images: Path, saved: Path) -> None:
    jax.distributed.initialize(address, 2, rank, coordinator_bind_address=address)
    train(images, saved, kill_at=40)


@jax.jit
def score(weights: State, batch: Batch, mask: jax.Array) -> jax.Array:
    print("Compiling the evaluation")  # runs only while JAX traces
    x, y = batch
    return jnp.array(
        [jnp.sum(logits(weights, x).argmax(1) == y, where=mask), mask.sum()]
    )


def train_on_2_until_killed(images: Path, saved: Path) -> None:
    with socket.create_server(("127.0.0.1", 0)) as free:
        address = f"127.0.0.1:{free.getsockname()[1]}"
    spawn = multiprocessing.get_context("spawn")
    ranks = [
        spawn.Process(target=doomed_rank, args=(rank, address, images, saved))
        for rank in range(2)
    ]
    for rank in ranks:
        rank.start()
    for rank in ranks:
        rank.join()
    print(f"2 processes ended with {[rank.exitcode for rank in ranks]}")


def main(folder: Path) -> None:
    images = folder / "images"
    write_images(images)
    train_on_2_until_killed(images, folder / "saved")
    resumed = train(images, folder / "saved")
    unbroken = train(images, folder / "unbroken")
    gap = max(float(abs(resumed[name] - unbroken[name]).max()) for name in resumed)
    print(f"Largest difference from the unbroken weights: {gap:.1e}")

    validation = datasets(images)[1]
    steps = Run(DataLoader(validation, 64), stack).prefetch(2)
    correct, scored = np.sum([score(resumed, *step.padded()) for step in steps], 0)
    print(f"Scored {scored} of {validation.size} samples")
    print(f"Validation accuracy: {correct / scored:.1%}")
    if gap > 1e-4:
        sys.exit("The weights differ.")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
