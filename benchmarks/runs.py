"""What a `Run` adds to `loader.batches`, and what resuming and sampling cost."""

from functools import partial

import torch
from torch.utils import data
from torchdata.stateful_dataloader import StatefulDataLoader

from runtime_train import DataLoader, Dataset, Run, stack, weighted
from runtime_train._order.seeds import derive_rng
from runtime_train._storage.view import view_of

from .contenders import ours, random_array
from .timing import drain, duration, heading, race, ratio, row, versus, versus_heading

SIZE, BATCH_SIZE = 1_000_000, 256


def main():
    columns = random_array((SIZE, 16)), random_array(SIZE, "int64")
    loader = DataLoader(Dataset.of_arrays(columns), BATCH_SIZE, shuffle=True)
    _overheads(loader)
    versus_heading("Resuming and sampling, 1,000,000 samples")
    for epochs in (1, 100):
        _resume(loader, data.TensorDataset(*map(torch.from_numpy, columns)), epochs)
    weights, unshuffled = (
        random_array(SIZE, "float64") + 1,
        DataLoader(loader.dataset, BATCH_SIZE),
    )
    for replacement in (True, False):
        sampler = weighted(weights, replacement=replacement)
        peer = data.WeightedRandomSampler(weights, SIZE, replacement)
        draw = partial(sampler, unshuffled, derive_rng("benchmark"))
        versus(
            f"`weighted`, replacement={replacement}",
            draw,
            {"`WeightedRandomSampler`": partial(drain, peer)},
        )


def _overheads(loader, epochs=3):
    epoch = ours(loader.dataset, BATCH_SIZE)
    times = race(
        {
            "`loader.batches`": lambda: drain(epoch() for _ in range(epochs)),
            "A `Run`": lambda: drain(
                step.batch for step in Run(loader, stack, epochs=epochs)
            ),
            "A `Run`, with `checkpoint()` on every step": lambda: drain(
                (step.batch, step.checkpoint())
                for step in Run(loader, stack, epochs=epochs)
            ),
        }
    )
    heading(
        "A run of the million-row workload", "", "An epoch", "Over `loader.batches`"
    )
    for name, seconds in times.items():
        row(name, duration(seconds / epochs), ratio(seconds, times["`loader.batches`"]))
    _fingerprint(loader.dataset.shuffle(1)[1])
    builds = race(
        {n: lambda n=n: len(Run(loader, stack, epochs=n)) for n in (1, 10**9)}
    )
    row(
        "`len(Run(...))`, 1 and 10**9 epochs",
        " and ".join(map(duration, builds.values())),
        "",
    )


def _fingerprint(split):
    """A shuffled view is the dearest, as all of its order is hashed."""
    epoch = ours(split, BATCH_SIZE)
    times = race({"epoch": epoch, "once": view_of(split).fingerprint})
    row(
        "The fingerprint, once a run",
        duration(times["once"]),
        ratio(times["once"], times["epoch"]),
    )


def _resume(loader, dataset, epochs):
    """From a new loader and a saved state to the next batch, 90% through an epoch."""
    late = int(0.9 * loader.num_batches)
    saved = Run(loader, stack, epochs=epochs + 1)[
        epochs * loader.num_batches + late
    ].checkpoint()

    def stateful():
        return StatefulDataLoader(dataset, BATCH_SIZE, shuffle=True)

    peer = stateful()
    for _ in range(
        epochs
    ):  # its state is a generator's, so an epoch need only be begun
        next(iter(peer))
    drain(zip(range(late + 1), peer, strict=False))
    state = peer.state_dict()

    def theirs():
        resumed = stateful()
        resumed.load_state_dict(state)
        return next(iter(resumed))

    versus(
        f"Resume after {epochs} epoch{'s' * (epochs > 1)}",
        lambda: Run(loader, stack, epochs=epochs + 1).resume(saved).unwrap()[0].batch,
        {"`StatefulDataLoader`": theirs},
    )
