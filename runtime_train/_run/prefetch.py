"""`Run.prefetch`: the same steps in order, with their batches built ahead.

A worker process gets the data once, and then only indices. All of it goes through a
pair of sockets, so nothing is left behind however the job ends.
"""

import atexit
import multiprocessing
import os
import pickle
import signal
import sys
import traceback
from collections import deque
from collections.abc import Callable, Generator, Iterator
from concurrent.futures import ThreadPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from functools import cache, partial
from itertools import cycle, islice
from queue import SimpleQueue
from socket import MSG_WAITALL, socket, socketpair
from threading import Thread
from types import SimpleNamespace
from typing import Any, TypeAlias

import numpy as np

from .._arrays.trees import Tree
from .._seeding.global_generators import GeneratorsNeededError, call_unseeded
from .._seeding.held_generators import Seeder
from .pipeline import BatchRows, Builder
from .step import Step, rows_of, with_batches

Waiting: TypeAlias = Callable[[], Step[Tree]]  # gives a step once it has its batch
Start: TypeAlias = Callable[[Step[Tree]], Waiting]
Message: TypeAlias = list[bytes | memoryview]  # a pickle, then its large arrays
Replies: TypeAlias = SimpleQueue[tuple[list[Tree], Exception | None, Exception | None]]

_ENDED = "a prefetch process terminated abruptly; it may have run out of memory"


def prefetched(
    steps: Iterator[Step[Tree]], workers: AbstractContextManager[Start], ahead: int
) -> Generator[Step[Tree], None, None]:
    """Each step with its batch, while at most `ahead` others are built or held."""
    with workers as start:
        started = _started(steps, start)
        waiting = deque(islice(started, ahead))
        while waiting:
            yield _next(waiting, started)


def _next(waiting: deque[Waiting], started: Iterator[Waiting]) -> Step[Tree]:
    """A function of its own, so that no step is kept here once it is handed out."""
    step = waiting.popleft()()
    waiting.extend(islice(started, 1))
    return step


def _started(steps: Iterator[Step[Tree]], start: Start) -> Iterator[Waiting]:
    """A sampler that fails for a later epoch does so only when that epoch is due."""
    try:
        yield from map(start, steps)
    except Exception as error:
        yield partial(_raise, error)


def _raise(error: Exception) -> Step[Tree]:
    raise error


@contextmanager
def on_threads(count: int, k: int) -> Iterator[Start]:
    """The first step is built by the caller, to see that it needs no global generator.

    Later the training loop draws from them too, so that could no longer be told.
    """
    pool = ThreadPoolExecutor(count, "runtime_train.prefetch")
    is_first = iter([True])

    def start(step: Step[Tree]) -> Waiting:
        if next(is_first, False):
            return partial(_built_and_watched, step, k)
        return pool.submit(_built, step, k).result

    try:
        yield start
    finally:
        pool.shutdown(cancel_futures=True)


def _built(step: Step[Tree], k: int) -> Step[Tree]:
    """The same step, with the batches of `split(k)` built anew."""
    block, at = step._block, step._at
    return with_batches(step, [block.build(at, part) for part in block.parts(at, k)])


def _built_and_watched(step: Step[Tree], k: int) -> Step[Tree]:
    """It has more than one try, as an import or another thread may draw just once."""
    for _ in range(3):
        with suppress(GeneratorsNeededError):
            return call_unseeded(_built, step, k)
    raise RuntimeError(
        "a source, transform or collate (or some other thread) keeps drawing from a "
        "global generator, which threads share, so the batches would not replay; draw "
        "from a transform's rng, or prefetch with processes=True"
    )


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
        data = _pickled(None if inherited else builder)
        for channel, replies in workers:  # once every fork is made
            _send(channel, data)
            Thread(target=_take_in, args=(channel, replies), daemon=True).start()
        del data
        turns = cycle(workers)

        def start(step: Step[Tree]) -> Waiting:
            channel, replies = next(turns)
            _send(channel, _pickled([rows_of(micro) for micro in step.split(k)]))
            return partial(_collected, step, replies)

        yield start


@contextmanager
def _worker(method: str, builder: Builder | None) -> Iterator[tuple[socket, Replies]]:
    context: Any = multiprocessing.get_context(method)
    ours, theirs = socketpair()
    ours.setblocking(True)
    with theirs:
        process = context.Process(target=_work, args=(theirs, builder), daemon=True)
        process.start()
    atexit.register(process.kill)  # as it may be stuck in a read, and ignore SIGTERM
    try:
        yield ours, SimpleQueue()
    finally:
        atexit.unregister(process.kill)
        process.kill()
        process.join()
        ours.close()


def _take_in(channel: socket, replies: Replies) -> None:
    try:
        while True:
            replies.put(_receive(channel))
    except Exception as error:
        replies.put(([], error, None))


def _collected(step: Step[Tree], replies: Replies) -> Step[Tree]:
    batches, error, cause = replies.get()
    if error is not None:
        raise error from cause
    return with_batches(step, batches)


def _work(channel: socket, inherited: Builder | None) -> None:
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # Ctrl-C ends it with no traceback
    Thread(target=end_with_parent, daemon=True).start()
    channel.setblocking(True)
    try:
        builder: Tree = _receive(channel) or inherited
        if "torch" in sys.modules:  # a fork of its thread pool can hang
            sys.modules["torch"].set_num_threads(1)
        build = _seeded(builder)
        while True:
            _send(channel, _reply(build, _receive(channel)))
    except BrokenProcessPool:
        return


def end_with_parent() -> None:
    """For a thread of a worker: wait for its parent to end, and then end it too."""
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
        return _pickled(([build(rows) for rows in micro_steps], None, None))
    except Exception as error:
        cause = RuntimeError(f"in a prefetch process:\n{traceback.format_exc()}")
        return _pickled(([], _portable(error), cause))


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


def _send(channel: socket, message: Message) -> None:
    sizes = np.array([len(message), *map(len, message)], np.int64)
    try:
        for piece in (sizes.tobytes(), *message):
            channel.sendall(piece)
    except ConnectionError:
        raise BrokenProcessPool(_ENDED) from None


def _receive(channel: socket) -> Tree:
    """Each array is read in one call, straight into the memory that it keeps."""

    def read(size: int) -> memoryview:
        whole = rest = np.empty(size, np.uint8).data
        while rest:
            count = channel.recv_into(rest, 0, MSG_WAITALL)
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
