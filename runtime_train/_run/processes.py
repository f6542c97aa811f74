"""Prefetching in processes. Each gets the data once, and then only indices.

Everything goes through a pair of sockets, so nothing is left behind however a job ends.
"""

import multiprocessing
import os
import pickle
import signal
import socket
import sys
import threading
import traceback
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from contextlib import ExitStack, contextmanager
from functools import cache, partial
from itertools import cycle
from types import SimpleNamespace
from typing import Any, TypeAlias

import numpy as np

from .._arrays.trees import Tree
from .._seeding.held_generators import Seeder
from .pipeline import BatchRows, Builder
from .prefetch import Start
from .step import Step, rows_of, with_batches

Message: TypeAlias = list[bytes | memoryview]  # a pickle, then its large arrays

_ENDED = "a prefetch process terminated abruptly; it may have run out of memory"


@contextmanager
def in_processes(count: int, k: int, builder: Builder) -> Iterator[Start]:
    """The steps go to the workers in turn. A thread for each takes in its batches."""
    chosen = multiprocessing.get_start_method(allow_none=True)
    method = chosen or multiprocessing.get_all_start_methods()[0]
    if method == "fork" and "jax" in sys.modules:  # a fork of its threads can hang
        method = "spawn"
    inherited = builder if method == "fork" else None
    with ExitStack() as stack:
        workers = [
            stack.enter_context(_worker(method, inherited)) for _ in range(count)
        ]
        if inherited is None:
            data = _pickled(builder)
            for channel, _ in workers:
                _send(channel, data)
        turns = cycle(workers)

        def start(step: Step[Tree]) -> Callable[[], Step[Tree]]:
            channel, receiver = next(turns)
            _send(channel, _pickled([rows_of(micro) for micro in step.split(k)]))
            return partial(_collected, step, receiver.submit(_receive, channel))

        yield start


@contextmanager
def _worker(
    method: str, builder: Builder | None
) -> Iterator[tuple[socket.socket, ThreadPoolExecutor]]:
    context: Any = multiprocessing.get_context(method)
    ours, theirs = socket.socketpair()
    ours.setblocking(True)
    with ours, ThreadPoolExecutor(1, "runtime_train.prefetch") as receiver:
        with theirs:
            process = context.Process(target=_work, args=(theirs, builder), daemon=True)
            process.start()
        try:
            yield ours, receiver
        finally:
            process.kill()  # as it may be stuck in a read
            process.join()


def _collected(step: Step[Tree], reply: "Future[Tree]") -> Step[Tree]:
    batches, error, trace = reply.result()
    if error is not None:
        raise error from RuntimeError(f"in a prefetch process:\n{trace}")
    return with_batches(step, batches)


def _work(channel: socket.socket, inherited: Builder | None) -> None:
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # Ctrl-C ends it with no traceback
    threading.Thread(target=_end_with_parent, daemon=True).start()
    channel.setblocking(True)
    try:
        builder: Builder = inherited or _receive(channel)
        if "torch" in sys.modules:  # a fork of its thread pool can hang
            sys.modules["torch"].set_num_threads(1)
        build = _seeded(builder)
        while True:
            _send(channel, _reply(build, _receive(channel)))
    except BrokenProcessPool:
        return


def _end_with_parent() -> None:
    parent = multiprocessing.parent_process()
    assert parent is not None
    parent.join()
    os._exit(1)


def _seeded(builder: Builder) -> Callable[[BatchRows], Tree]:
    @cache
    def seeder(phase: int) -> Seeder:
        # A held generator's seed follows its path from here, so the path never changes.
        owner = SimpleNamespace(args=(builder.pipeline, builder.datasets[phase]))
        return Seeder(owner)

    def build(rows: BatchRows) -> Tree:
        seed = builder.seed(rows)
        return seeder(builder.phase(rows)).call(seed, builder.build, rows)

    return build


def _reply(build: Callable[[BatchRows], Tree], micro_steps: list[BatchRows]) -> Message:
    try:
        return _pickled(([build(rows) for rows in micro_steps], None, ""))
    except Exception as error:
        return _pickled(([], _portable(error), traceback.format_exc()))


def _portable(error: Exception) -> Exception:
    """An error that does not survive a pickle is sent as its text."""
    try:
        pickle.loads(pickle.dumps(error))
    except Exception:
        return RuntimeError("".join(traceback.format_exception_only(error)).strip())
    return error


def _pickled(value: object) -> Message:
    arrays: Message = []

    def is_kept_inside(buffer: pickle.PickleBuffer) -> bool:
        if len(buffer.raw()) < 2**16:
            return True
        arrays.append(buffer.raw())
        return False

    return [pickle.dumps(value, 5, buffer_callback=is_kept_inside), *arrays]


def _send(channel: socket.socket, message: Message) -> None:
    sizes = np.array([len(message), *map(len, message)], np.int64)
    try:
        for piece in (sizes.tobytes(), *message):
            channel.sendall(piece)
    except ConnectionError:
        raise BrokenProcessPool(_ENDED) from None


def _receive(channel: socket.socket) -> Tree:
    """Each array is read in one call, straight into the memory that it keeps."""

    def read(size: int) -> memoryview:
        whole = rest = np.empty(size, np.uint8).data
        while rest:
            count = channel.recv_into(rest, 0, socket.MSG_WAITALL)
            if not count:
                raise BrokenProcessPool(_ENDED)
            rest = rest[count:]
        return whole

    try:
        (count,) = read(8).cast("q")
        head, *arrays = map(read, read(8 * count).cast("q"))
    except ConnectionError:
        raise BrokenProcessPool(_ENDED) from None
    return pickle.loads(head, buffers=arrays)
