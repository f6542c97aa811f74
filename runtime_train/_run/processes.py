"""Prefetching in processes. Each gets the data once, and then only indices."""

import multiprocessing
import os
import pickle
import shutil
import signal
import sys
import tempfile
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ProcessPoolExecutor
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from .._arrays.nodes import Tree
from .._base.indices import Order
from .global_batch import MakeBatch
from .global_generators import call_seeded
from .prefetch import Start
from .step import Step, global_batch_of, with_batch

_received: list[MakeBatch] = []  # in a worker


@contextmanager
def in_processes(count: int, global_batch: MakeBatch) -> Iterator[Start]:
    """Batches come back in files, and the pool's pipe carries only their names.

    A worker that was killed while writing a long message would hang the pool.
    """
    context = multiprocessing.get_context(_start_method())
    with tempfile.TemporaryDirectory(prefix="runtime_train-") as folder:
        pool = ProcessPoolExecutor(count, context, _set_up, (global_batch, folder))

        def start(step: Step[Tree]) -> Callable[[], Step[Tree]]:
            whole = global_batch_of(step)
            file = Path(folder, str(whole.number))
            place = whole.number, whole.epoch, whole.start, whole.indices
            return partial(_collected, step, file, pool.submit(_build, file, *place))

        try:
            yield start
        finally:
            pool.shutdown(cancel_futures=True)


def _start_method() -> str:
    """`multiprocessing`'s own, except that a fork of JAX's threads can hang."""
    chosen = multiprocessing.get_start_method(allow_none=True)
    method = chosen or multiprocessing.get_all_start_methods()[0]
    if method == "fork" and "jax" in sys.modules:
        return "spawn"
    return method


def _collected(step: Step[Tree], file: Path, written: "Future[None]") -> Step[Tree]:
    written.result()
    with file.open("rb") as opened:
        batch = pickle.load(opened)
    file.unlink()
    return with_batch(step, batch)


def _set_up(global_batch: MakeBatch, folder: str) -> None:
    _received[:] = [global_batch]
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # Ctrl-C ends it with no traceback
    if "torch" in sys.modules:  # a fork of its thread pool can hang
        sys.modules["torch"].set_num_threads(1)
    threading.Thread(target=_end_with_parent, args=(folder,), daemon=True).start()


def _end_with_parent(folder: str) -> None:
    parent = multiprocessing.parent_process()
    assert parent is not None
    parent.join()
    shutil.rmtree(folder, ignore_errors=True)
    os._exit(1)


def _build(file: Path, number: int, epoch: int, start: int, indices: Order) -> None:
    whole = _received[0](number, epoch, start, indices)
    batch = call_seeded(whole.recipe.step_seed(number), whole.build, whole.part())
    with file.open("wb") as opened:
        pickle.dump(batch, opened, pickle.HIGHEST_PROTOCOL)
