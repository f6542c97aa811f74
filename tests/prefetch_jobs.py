"""Programs for `test_prefetch.py`. Each needs a process of its own, with no JAX."""

import multiprocessing
import os
import random
import signal
import sys
import threading
import time
from pathlib import Path

import numpy as np
import pytest

from runtime_train import DataLoader, Dataset, Run, Shard, lazy_map, stack

LOADER = DataLoader(Dataset.of_arrays(np.arange(40)), 3, shuffle=True)


def jitter(sample, rng):
    return sample + rng.random()


def global_draws(sample):
    return random.random(), np.random.rand()


class CountsCopies:
    copies = 0

    def __getstate__(self):
        CountsCopies.copies += 1

    def __len__(self):
        return 40

    def __getitem__(self, index):
        return 1 // (index != 7)


class HoldsAGenerator(CountsCopies):
    def __init__(self):
        self.rng = np.random.default_rng(0)

    def __getstate__(self):
        return vars(self)

    def __getitem__(self, index):
        return self.rng.random()


def dies_on_20(sample):
    if sample == 20:  # once the other worker is busy sending large batches
        threading.Timer(0.01, os.kill, (os.getpid(), signal.SIGKILL)).start()
    return np.zeros(2**18)


def in_processes(dataset, collate=stack, workers=2, **options):
    return Run(DataLoader(dataset, 2), collate, **options).prefetch(
        workers, processes=True
    )


def same_steps():
    options = {"transform": jitter, "batch_transform": jitter, "counts": range(40)}
    run = Run(LOADER, stack, epochs=3, shard=Shard(1, 2), idle="fill", **options)[5:]
    assert list(run.prefetch(2, processes=True)) == list(run)

    wide = Dataset.of_arrays(np.arange(40 * 2**13).reshape(40, -1))
    changed = run.then(9, without=[3]).then(
        12, dataset=wide, counts=range(40), without=[]
    )
    steps = list(changed[:12].prefetch(2, processes=True))
    assert steps == list(changed[:12])
    assert steps[-1].batch.flags.writeable

    noisy = lazy_map(global_draws, LOADER.dataset)
    one, two = ([s.batch for s in in_processes(noisy, list, n)] for n in (1, 2))
    assert one == two
    assert len({number for batch in one for pair in batch for number in pair}) == 80

    holding = Dataset.of_source(HoldsAGenerator())
    one, two = ([s.batch for s in in_processes(holding, list, n)] for n in (1, 2))
    assert one == two
    assert len({number for batch in one for number in batch}) == 40

    def micro_batches():
        steps = Run(DataLoader(noisy, 8), list).prefetch(2, processes=True, split=2)
        return [micro.batch for step in steps for micro in step.split(2)]

    assert micro_batches() == micro_batches()


class Unportable(Exception):
    def __init__(self, path, why):
        super().__init__(f"{path} is {why}")


def fails_oddly(sample):
    raise Unportable("a.png", "torn")


def errors():
    with pytest.raises(RuntimeError, match=r"(?s)a.png is torn.*step 0"):
        next(in_processes(lazy_map(fails_oddly, LOADER.dataset)))
    seen = []
    with pytest.raises(ZeroDivisionError) as raised:
        seen.extend(s.number for s in in_processes(Dataset.of_source(CountsCopies())))
    assert seen == [0, 1, 2]
    assert "step 3, of samples 6, 7" in raised.value.__notes__[-1]
    assert CountsCopies.copies <= 2
    with pytest.raises(TypeError, match="cannot pickle"):
        list(in_processes(LOADER.dataset, iter_of))
    with pytest.raises(RuntimeError, match="terminated abruptly"):
        for _ in in_processes(lazy_map(dies_on_20, LOADER.dataset), epochs=1000):
            pass
    for _ in in_processes(LOADER.dataset):
        assert multiprocessing.active_children()
        break


def iter_of(samples):
    return (sample for sample in samples)


def stuck_from_4(sample):
    time.sleep(600 * (sample >= 4))
    return os.getpid()


def leaves_a_stuck_worker():
    for step in in_processes(lazy_map(stuck_from_4, LOADER.dataset), list):
        if step.number == 1:
            break


def waits_on_stuck_workers():
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a shell may ignore it
    for step in in_processes(lazy_map(stuck_from_4, LOADER.dataset), list):
        print(step.batch[0], end=" \n"[step.number], flush=True)


if __name__ == "__main__":
    multiprocessing.set_start_method(sys.argv[2])
    globals()[sys.argv[1]]()
    assert not multiprocessing.active_children()
    assert not list(Path(os.environ["TMPDIR"]).iterdir())
