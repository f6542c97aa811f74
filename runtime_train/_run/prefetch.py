"""`Run.prefetch`: the same steps in order, with their batches built ahead."""

from collections import deque
from collections.abc import Callable, Generator, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager, suppress
from functools import partial
from itertools import islice
from typing import TypeAlias

from .._arrays.trees import Tree
from .._seeding.global_generators import GeneratorsNeededError, call_unseeded
from .step import Step, with_batches

# Starts on a step, and gives a function that waits for it to have its batch.
Start: TypeAlias = Callable[[Step[Tree]], Callable[[], Step[Tree]]]


def prefetched(
    steps: Iterator[Step[Tree]], workers: AbstractContextManager[Start], ahead: int
) -> Generator[Step[Tree], None, None]:
    """Each step with its batch, while at most `ahead` others are built or held."""
    with workers as start:
        started = _started(steps, start)
        waiting = deque(islice(started, ahead))
        while waiting:
            yield _next(waiting, started)


def _next(
    waiting: deque[Callable[[], Step[Tree]]],
    started: Iterator[Callable[[], Step[Tree]]],
) -> Step[Tree]:
    """A function of its own, so that no step is kept here once it is handed out."""
    step = waiting.popleft()()
    waiting.extend(islice(started, 1))
    return step


def _started(
    steps: Iterator[Step[Tree]], start: Start
) -> Iterator[Callable[[], Step[Tree]]]:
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

    def start(step: Step[Tree]) -> Callable[[], Step[Tree]]:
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
