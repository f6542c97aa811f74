"""Packing, reading packed rows, computed orders, and seeking in a trillion samples."""

import time
import tracemalloc
from functools import partial
from itertools import islice

import datasets
import grain
import lightbinpack
import numpy as np
import pyarrow as pa
import trl
from trl.trainer.sft_trainer import DataCollatorForLanguageModeling

from runtime_train import (
    DataLoader,
    Dataset,
    Run,
    Shard,
    by_length,
    concat,
    mixture,
    pack,
    pad,
    reshuffled,
    stack,
    windows,
)

from .contenders import ours, pytorch
from .timing import drain, duration, heading, race, ratio, row, versus, versus_heading

WIDTH = 2048
VAST = [5 * 10**11, 3 * 10**11, 2 * 10**11]


def main():
    datasets.disable_progress_bars()
    versus_heading("Language models")
    _packing()
    _orders()
    _seeking()
    _changes()


def _documents(count, longest=WIDTH):
    """Log-normal lengths with a median of 245 tokens, as a Hugging Face dataset."""
    rng = np.random.default_rng(0)
    lengths = rng.lognormal(5.5, 1, count).clip(1, longest).astype(np.int32)
    tokens = rng.integers(1, 30_000, lengths.sum(), np.int32)
    column = pa.ListArray.from_arrays(np.append(0, lengths.cumsum()), tokens)
    table = datasets.Dataset(pa.table({"input_ids": column}), fingerprint="documents")
    return table, lengths, tokens


def _packed(table, overflow="refuse"):
    return pack(Dataset.of_arrays(table), WIDTH, {"input_ids": 0}, overflow=overflow)


def _packing():
    table, lengths, tokens = _documents(200_000)
    packed, theirs = _packed(table), trl.pack_dataset(table, WIDTH)
    full = lengths.sum() / (packed.size * WIDTH)
    versus(
        f"Packing 200,000 documents into rows {full:.2%} full",
        partial(_packed, table),
        {"TRL": partial(trl.pack_dataset, table, WIDTH)},
    )
    collate = DataCollatorForLanguageModeling(0, padding_free=True)
    versus(
        "An epoch of those rows, 8",
        ours(packed, 8),
        {"TRL's, through PyTorch": pytorch(theirs, 8, collate_fn=collate)},
    )
    _windows(tokens)
    _budget(Dataset.of_arrays(table), lengths)
    table, lengths, _ = _documents(200_000, longest=None)
    versus(
        f"Packing 200,000 documents, {(lengths > WIDTH).mean():.1%} of them split",
        partial(_packed, table, "split"),
        {"TRL": partial(trl.pack_dataset, table, WIDTH, "bfd_split")},
    )
    table, lengths, _ = _documents(1_000_000)
    sizes = lengths.tolist()
    strategies = {
        f"lightbinpack, {name}": partial(getattr(lightbinpack, name), sizes, WIDTH)
        for name in ("obfd", "obfdp")
    }
    versus("Packing 1,000,000 documents", partial(_packed, table), strategies)


def _windows(tokens):
    def by_hand():
        starts = np.random.default_rng(0).permutation(len(tokens) // WIDTH) * WIDTH
        for at in range(0, len(starts), 8):
            np.stack([tokens[start : start + WIDTH] for start in starts[at : at + 8]])

    versus(
        "`windows` of 2,048, 8", ours(windows(tokens, WIDTH), 8), {"by hand": by_hand}
    )


def _budget(documents, lengths):
    sampler = by_length(lengths, budget=8 * WIDTH)
    run = Run(DataLoader(documents, 512), pad({"input_ids": 0}), sampler=sampler)
    rows = [sample["input_ids"] for sample in documents]
    batches = [step.indices for step in run]

    def by_hand():
        for indices in batches:
            batch = np.zeros((len(indices), lengths[list(indices)].max()), np.int32)
            for at, index in enumerate(indices):
                batch[at, : lengths[index]] = rows[index]

    versus(
        "A budget of 16,384 tokens, `pad`",
        lambda: drain(step.batch for step in run),
        {"by hand": by_hand},
    )


def _orders(size=10**9, steps=100, batch_size=256):
    """25,600 samples from a source of a billion numbers, or from three."""
    options = grain.ReadOptions(num_threads=0, prefetch_buffer_size=0)
    source = Dataset.of_source(range(size))
    theirs = [grain.MapDataset.range(size).shuffle(seed) for seed in range(3)]
    mixed = grain.MapDataset.mix(theirs, [5, 3, 2])
    for name, dataset, sampler, peer in [
        ("`reshuffled`", source, reshuffled(), theirs[0]),
        ("`mixture`", concat([source] * 3), mixture([size] * 3, [5, 3, 2]), mixed),
    ]:
        run = Run(DataLoader(dataset, batch_size), stack, epochs=10**3, sampler=sampler)
        batches = peer.batch(batch_size).to_iter_dataset(options)
        versus(
            f"Reading on through {name}, 100 batches of 256",
            partial(_read_on, (step.batch for step in run), steps),
            {"Grain": partial(_read_on, iter(batches), steps)},
        )


def _read_on(batches, steps):
    drain(islice(batches, steps))


def _seeking():
    title = "A run over 10**12 samples, on each of 1,024 ranks"
    heading(title, "", "Median", "Slowest", "Peak")
    _seek("`reshuffled`", reshuffled())
    _seek("`mixture`", mixture(VAST, [5, 3, 2]))


def _seek(name, sampler, ranks=1024):
    """From nothing to the batch of a random step, on each rank in turn."""

    def launch(rank):
        dataset = concat(Dataset.of_source(range(size)) for size in VAST)
        loader, shard = DataLoader(dataset, 4096), Shard(rank, ranks)
        return Run(loader, stack, epochs=9, sampler=sampler, shard=shard)

    numbers = np.random.default_rng(0).integers(len(launch(0)) - 1, size=ranks)
    saved = [launch(0)[number].checkpoint() for number in numbers]
    reads = {
        "any step": lambda rank: launch(rank)[numbers[rank]].batch,
        "a resume": lambda rank: launch(rank).resume(saved[rank]).unwrap()[0].batch,
    }
    for how, read in reads.items():
        times = sorted(_seconds(read, rank) for rank in range(ranks))
        tracemalloc.start()
        drain(map(read, range(0, ranks, 64)))
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        median, slowest = duration(times[ranks // 2]), duration(times[-1])
        row(f"{name}, {how}", median, slowest, f"{peak / 1e6:.1f} MB")


def _seconds(f, argument):
    start = time.perf_counter()
    f(argument)
    return time.perf_counter() - start


def _changes():
    heading("Changing a run", "", "With the changes", "With none", "Ratio")

    def compare(name, changed, unchanged):
        times = race({"changed": changed, "unchanged": unchanged}).values()
        row(name, *map(duration, times), ratio(*times))

    def launch(changes):
        parts = [Dataset.of_source(range(size)) for size in VAST]
        loader = DataLoader(concat(parts), 256)
        run = Run(loader, stack, steps=10**9, sampler=mixture(parts, [5, 3, 2]))
        for n in range(1, changes + 1):
            sampler, batch_size = mixture(parts, [5, 3, 2 + n % 2]), 256 + n % 2
            options = {"sampler": sampler, "batch_size": batch_size, "skip": 1}
            run = run.then(n * 10**6, **options, without=[n])
        return run

    def resume(changes):
        saved = launch(changes)[5 * 10**8].checkpoint()
        return lambda: launch(changes).resume(saved).unwrap()[0].batch

    def read_on(changes):
        return partial(_read_on, (s.batch for s in launch(changes)[10**8 :]), 128)

    title = "100 changes over 10**12 samples"
    compare(f"{title}: from nothing to a resumed batch", resume(100), resume(0))
    compare(f"{title}: 128 steps", read_on(100), read_on(0))

    rng, size = np.random.default_rng(0), 10**7
    left_out = rng.choice(size, 10**6, replace=False)
    tokens = rng.integers(1, 30_000, size + 256, np.int32)
    rows = rng.random((size, 16), np.float32), np.arange(size)
    for name, dataset in {
        "windows of 256 tokens": windows(tokens, 256, 1)[:size],
        "rows of 16 floats": Dataset.of_arrays(rows),
    }.items():
        loader = DataLoader(dataset, 256, shuffle=True)
        # Two runs, as a changed one would share its shuffles with the original.
        run, other = (Run(loader, stack, epochs=10**3) for _ in range(2))
        epochs = (
            partial(_read_on, (step.batch for step in each), loader.num_batches)
            for each in (run.then(0, without=left_out), other)
        )
        compare(f"An epoch of 10,000,000 {name}, without a million", *epochs)
