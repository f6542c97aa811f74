"""Prefetching in processes. Each gets the data once, and then only indices."""

import multiprocessing
import os
import pickle
import shutil
import signal
import sys
import tempfile
import threading
import traceback
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ProcessPoolExecutor
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from .._arrays.trees import Tree
from .._base.indices import Order
from .._seeding.held_generators import Seeder
from .global_batch import MakeBatch
from .prefetch import Start
from .step import Step, global_batch_of, with_batches

_received: list[tuple[MakeBatch, Seeder]] = []  # in a worker


@contextmanager
def in_processes(count: int, k: int, global_batch: MakeBatch) -> Iterator[Start]:
    """Data and batches go in files, and the pool's pipes carry only their names.

    A worker that died in the middle of a long message would hang the pool.
    """
    method = _start_method()
    with tempfile.TemporaryDirectory(prefix="runtime_train-") as folder:
        data: MakeBatch | Path = global_batch  # which a fork inherits
        if method != "fork":
            data = _write(Path(folder, "data"), global_batch)
        context = multiprocessing.get_context(method)
        pool = ProcessPoolExecutor(count, context, _set_up, (data, folder))

        def start(step: Step[Tree]) -> Callable[[], Step[Tree]]:
            whole = global_batch_of(step)
            file = Path(folder, str(whole.number))
            place = whole.number, whole.epoch, whole.start, whole.indices
            return partial(_collected, step, pool.submit(_build, file, k, *place))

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


def _write(file: Path, value: object) -> Path:
    with file.open("wb") as opened:
        pickle.dump(value, opened, pickle.HIGHEST_PROTOCOL)
    return file


def _read(file: Path) -> Tree:
    with file.open("rb") as opened:
        return pickle.load(opened)


def _collected(step: Step[Tree], written: "Future[Path]") -> Step[Tree]:
    file = written.result()
    batches = _read(file)
    file.unlink()
    return with_batches(step, batches)


def _set_up(data: MakeBatch | Path, folder: str) -> None:
    global_batch = _read(data) if isinstance(data, Path) else data
    _received[:] = [(global_batch, Seeder(global_batch))]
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


def _build(
    file: Path, k: int, number: int, epoch: int, start: int, indices: Order
) -> Path:
    ((global_batch, seeder),) = _received
    whole = global_batch(number, epoch, start, indices)
    batches = []
    try:
        for part in whole.micro_parts(k):
            seed = whole.recipe.step_seed(number, *part.micro)
            batches.append(seeder.call(seed, whole.build, part))
    except Exception as error:
        _require_portable(error)
        raise
    return _write(file, batches)


def _require_portable(error: Exception) -> None:
    """An error that does not survive a pickle would break the pool, and be lost."""
    try:
        pickle.loads(pickle.dumps(error))
    except Exception:
        text = "".join(traceback.format_exception_only(error)).strip()
        raise RuntimeError(text) from error
