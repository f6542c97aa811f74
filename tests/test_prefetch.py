"""`run.prefetch` on real threads and processes: bounded, in order, and tidy."""

import contextlib
import itertools
import os
import random
import signal
import subprocess
import sys
import threading
import weakref
from functools import cache

import numpy as np
import psutil
import pytest
import torch

from runtime_train import DataLoader, Dataset, Run, lazy_map, stack
from runtime_train.pytorch import seeded

from . import prefetch_jobs
from .support import ROOT, notes, python, script

LOADER = DataLoader(Dataset.of_arrays(np.arange(8)), 2)


def workers():
    return [t for t in threading.enumerate() if t.name.startswith("runtime_train")]


def test_batches_are_built_at_once_and_across_an_epochs_end():
    together = threading.Barrier(2, timeout=30)

    def collate(samples):
        if samples[0] in (6, 0):  # an epoch's last batch waits for the next one's first
            together.wait()
        return samples

    steps = Run(LOADER, collate, epochs=2)[1:6].prefetch(2)
    assert [step.number for step in steps] == [1, 2, 3, 4, 5]


def test_at_most_ahead_batches_are_held_beside_the_one_handed_out():
    alive, built = weakref.WeakValueDictionary(), threading.Semaphore(0)

    def collate(samples):
        batch = alive[object()] = np.array(samples)
        built.release()
        return batch

    steps = Run(LOADER, collate, epochs=9).prefetch(2, ahead=3)
    first = next(steps)
    assert all(built.acquire(timeout=30) for _ in range(4))
    assert not built.acquire(timeout=0.2)
    assert (len(alive), first.number) == (4, 0)
    del first
    assert max(len(alive) for _ in steps) <= 4


def test_an_error_arrives_at_its_own_step_and_ends_the_threads():
    run, seen = Run(LOADER, stack, transform=lambda x, rng: 1 // (int(x) - 5)), []
    steps = run.prefetch(3, ahead=4)
    with pytest.raises(ZeroDivisionError) as raised:
        seen.extend(step.number for step in steps)
    assert (seen, workers()) == ([0, 1], [])
    assert "step 2, of samples 4, 5" in notes(raised)


def test_a_samplers_error_waits_for_its_epoch():
    sizes, seen = itertools.count(4), []
    run = Run(LOADER, list, epochs=2, sampler=lambda *_: range(next(sizes)))
    with pytest.raises(ValueError, match="in epoch 1"):
        seen.extend(step.number for step in run.prefetch(2))
    assert seen == [0, 1]


@pytest.mark.parametrize("leave", [None, KeyboardInterrupt])
def test_leaving_the_loop_ends_the_threads(leave):
    def train():
        for _ in Run(LOADER, stack, epochs=10**9).prefetch(2):
            assert workers()
            if leave:
                raise leave
            break

    with pytest.raises(leave) if leave else contextlib.nullcontext():
        train()
    assert not workers()


@pytest.mark.parametrize(
    "run",
    [
        Run(LOADER, list, transform=lambda x, rng: random.random()),
        Run(LOADER, lambda samples: np.random.rand()),
        Run(LOADER, list, transform=seeded(str)),
        Run(DataLoader(lazy_map(lambda x: torch.rand(1), LOADER.dataset), 2), list),
    ],
)
def test_code_that_needs_the_global_generators_is_refused_on_threads(run):
    with pytest.raises(RuntimeError, match="processes=True"):
        next(run.prefetch(2))
    assert not workers()


def test_the_training_loop_may_draw_from_them():
    steps = Run(LOADER, stack, epochs=20).prefetch(2)
    assert len({random.random() for _ in steps}) == 80


@pytest.mark.parametrize("method", ["fork", "spawn"])
@pytest.mark.parametrize("job", ["same_steps", "errors", "leaves_a_stuck_worker"])
def test_in_processes(job, method, tmp_path):
    python(prefetch_jobs.__file__, job, method, TMPDIR=str(tmp_path))


@pytest.mark.parametrize("method", ["fork", "spawn"])
@pytest.mark.parametrize(
    "end",
    [
        lambda job: os.killpg(job.pid, signal.SIGINT),  # as a terminal's Ctrl-C
        lambda job: job.send_signal(signal.SIGINT),
        lambda job: os.killpg(job.pid, signal.SIGTERM),  # as a scheduler's
        lambda job: job.kill(),
    ],
)
def test_an_interrupted_or_killed_job_leaves_no_process_or_file(end, method, tmp_path):
    with subprocess.Popen(
        [sys.executable, prefetch_jobs.__file__, "waits_on_stuck_workers", method],
        env={**os.environ, "PYTHONPATH": str(ROOT), "TMPDIR": str(tmp_path)},
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        start_new_session=True,
    ) as job:
        children = [psutil.Process(int(pid)) for pid in job.stdout.readline().split()]
        assert not list(tmp_path.iterdir())
        end(job)
        _, errors = job.communicate(
            timeout=60
        )  # which waits for the workers' pipes too
    assert len(children) == 2
    assert errors.count(b"Traceback") <= 1
    _, alive = psutil.wait_procs(children, timeout=2)
    assert all(child.status() == psutil.STATUS_ZOMBIE for child in alive)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("k", [1, 2])
def test_micro_batches_are_built_once_and_by_the_workers(k):
    readers = []
    ds = lazy_map(lambda x: readers.append(threading.current_thread()), LOADER.dataset)
    for step in Run(DataLoader(ds, 2), list).prefetch(2, split=k):
        assert [len(micro.batch) for micro in step.split(k)] == [2 // k] * k
    assert (len(readers), readers.count(threading.current_thread())) == (8, 2)


def test_a_draw_that_happens_once_as_in_an_import_is_not_refused():
    once = cache(random.random)
    assert len(list(Run(LOADER, lambda samples: once()).prefetch(2))) == 4


def test_a_script_ends_though_it_still_holds_stuck_workers_that_ignore_sigterm():
    code = """
        import signal
        from tests.prefetch_jobs import *
        multiprocessing.set_start_method("fork")
        signal.signal(signal.SIGTERM, lambda *_: None)
        steps = in_processes(lazy_map(stuck_from_4, LOADER.dataset), list)
        print(next(steps).number)
    """
    assert script(code) == "0\n"


def test_a_worker_that_dies_as_it_starts_is_an_error(tmp_path):
    (tmp_path / "unguarded.py").write_text(
        "import multiprocessing, numpy as np\n"
        "from runtime_train import *\n"
        "multiprocessing.set_start_method('spawn', force=True)\n"
        "run = Run(DataLoader(Dataset.of_arrays(np.zeros(10**6)), 4), stack)\n"
        "next(run.prefetch(2, processes=True))\n"
    )
    assert "BrokenProcessPool" in python(tmp_path / "unguarded.py", check=False).stderr
