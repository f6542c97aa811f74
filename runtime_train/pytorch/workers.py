"""Building jobs in order: in this process, or in `torch.utils.data`'s workers."""

import multiprocessing
import numbers
import pickle
import sys
import threading
import types
from collections.abc import Callable, Iterator
from functools import partial
from itertools import chain
from multiprocessing.context import BaseContext

import attrs
import torch
from torch.utils import data

from .._arrays.trees import Tree
from .._base.stored import stored
from .._run.prefetch import end_with_parent
from .._seeding.global_generators import GeneratorsNeededError, torch_seed
from .._seeding.reachable import find
from .building import BatchMaker, Job
from .tensors import pinned
from .transport import Pickled


@stored("worker options")
@attrs.frozen
class WorkerOptions:
    """The arguments of PyTorch's loader that concern its workers."""

    num_workers: int = 0
    pin_memory: bool = False
    timeout: float = 0
    worker_init_fn: Callable[[int], None] | None = None
    multiprocessing_context: BaseContext | str | None = None
    prefetch_factor: int | None = None
    persistent_workers: bool = False

    def __attrs_post_init__(self) -> None:
        if not isinstance(self.timeout, numbers.Real) or not self.timeout >= 0:
            raise ValueError(f"timeout must be 0 or more seconds, not {self.timeout!r}")
        if self.timeout and not self.num_workers:
            raise ValueError("timeout needs workers; set num_workers, or drop it")


class BatchQueue:
    """The batches of one pass at a time. After an error, it goes on with the next."""

    def __init__(self, maker: BatchMaker, options: WorkerOptions) -> None:
        self.maker, self.options = maker, options
        self._pins = options.pin_memory and _can_pin()
        self._jobs: Iterator[Job] = iter(())
        self._workers: _Workers | None = None
        if options.num_workers and not _forks_jax(maker, options):
            self._workers = _Workers(maker, options)

    def serves(self, maker: BatchMaker, options: WorkerOptions) -> bool:
        """Whether it has workers that can go on with this maker and these options."""
        is_same = self.maker.version == maker.version and self.options == options
        return is_same and self._workers is not None

    def start(self, jobs: Iterator[Job], generator: torch.Generator | None) -> None:
        """Turn to these jobs, and draw from `generator` as PyTorch's loader does."""
        self._jobs = jobs
        if self._workers is not None:
            self._workers.start(jobs, generator)
        elif self.maker.seed_of is None:
            torch.empty((), dtype=torch.int64).random_(generator=generator)

    def get(self) -> tuple[Job, Tree]:
        """The next job with its batch, or `StopIteration`."""
        if self._workers is not None:
            return self._workers.get()
        job = next(self._jobs)
        try:
            batch = self.maker.build(job.task)
        except GeneratorsNeededError:  # seeding them would disturb other threads
            self._hand_to_a_worker(job)
            return self.get()
        return job, pinned(batch) if self._pins else batch

    def _hand_to_a_worker(self, job: Job) -> None:
        self._workers = _Workers(self.maker, WorkerOptions(1, self.options.pin_memory))
        try:
            self.start(chain([job], self._jobs), own_generator(0))
        except (pickle.PicklingError, AttributeError, TypeError) as error:
            raise RuntimeError(
                "on a background thread, code that draws from the global generators "
                "replays only in a worker, and this code does not pickle; define it at "
                "the top level of a module, or read the loader on the main thread"
            ) from error


def own_generator(seed: int) -> torch.Generator:
    """One that PyTorch's loader accepts, whatever the default device is."""
    return torch.Generator(torch.get_default_device()).manual_seed(seed)


def _can_pin() -> bool:
    if not torch.accelerator.is_available():
        return False
    device = torch.accelerator.current_accelerator()
    return device is None or device.type != "mps"


def _forks_jax(maker: BatchMaker, options: WorkerOptions) -> bool:
    """Whether a forked worker could call JAX, whose threads a fork leaves behind."""
    if "jax" not in sys.modules:
        return False
    context = options.multiprocessing_context
    if not isinstance(context, BaseContext):
        context = multiprocessing.get_context(context)
    parts = maker.dataset, maker.users_code
    return context.get_start_method() == "fork" and bool(find(_is_jax, parts))


def _is_jax(value: object) -> bool:
    if isinstance(value, types.ModuleType):
        module = value.__name__
    elif isinstance(value, types.FunctionType):
        module = str(value.__module__)
    else:
        module = str(type(value).__module__)  # a Cython function's is no text
    return module.partition(".")[0] in ("jax", "jaxlib")


class _Workers:
    """A PyTorch loader whose indices are tasks, and whose samples are whole batches."""

    def __init__(self, maker: BatchMaker, options: WorkerOptions) -> None:
        self._seeder = maker.seeder
        self._tasks = _Tasks()
        self._built: Iterator[_Built] = iter(())
        arguments = attrs.asdict(options, recurse=False)
        arguments["worker_init_fn"] = partial(_start_worker, options.worker_init_fn)
        self._loader = data.DataLoader(
            _Batches(maker),
            batch_size=None,
            sampler=self._tasks,
            collate_fn=Pickled,
            **arguments,
        )

    def start(self, jobs: Iterator[Job], generator: torch.Generator | None) -> None:
        self._tasks.jobs, self._loader.generator = jobs, generator
        self._built = iter(self._loader)

    def get(self) -> tuple[Job, Tree]:
        built = next(self._built)
        self._seeder.has_drawn |= built.has_drawn
        return self._tasks.sent.pop(built.number), built.batch


class _Tasks(data.Sampler[tuple[int, object]]):
    """Numbers the tasks, so that a batch finds its job even after an error."""

    def __init__(self) -> None:
        self.jobs: Iterator[Job] = iter(())
        self.sent: dict[int, Job] = {}

    def __iter__(self) -> Iterator[tuple[int, object]]:
        self.sent.clear()
        for number, job in enumerate(self.jobs):
            self.sent[number] = job
            yield number, job.task


@attrs.frozen
class _Built:
    """A batch on its way through PyTorch's pinning thread."""

    number: int
    batch: Tree
    has_drawn: bool

    def pin_memory(self) -> "_Built":
        return _Built(self.number, pinned(self.batch), self.has_drawn)


class _Batches(data.Dataset[_Built]):
    def __init__(self, maker: BatchMaker) -> None:
        self.maker = maker

    def __getitem__(self, numbered: tuple[int, object]) -> _Built:
        (number, task), maker = numbered, self.maker
        if maker.seed_of is not None:  # datasets seed their generators from it
            _tell_worker("seed", torch_seed(maker.seed_of(task)))
        return _Built(number, maker.build(task), maker.seeder.has_drawn)


def _start_worker(users: Callable[[int], None] | None, worker: int) -> None:
    info = data.get_worker_info()
    assert info is not None
    assert isinstance(info.dataset, _Batches)
    _tell_worker("dataset", info.dataset.maker.dataset)
    # If the parent is killed, a worker would wait for ever to write to a full pipe.
    threading.Thread(target=end_with_parent, daemon=True).start()
    if users is not None:
        users(worker)


def _tell_worker(name: str, value: object) -> None:
    object.__setattr__(data.get_worker_info(), name, value)
