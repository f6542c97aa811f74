"""Serving jobs in order: in this process, or in `torch.utils.data`'s workers."""

import multiprocessing
import numbers
import sys
import threading
import types
from collections.abc import Callable, Iterator
from functools import partial
from itertools import chain
from multiprocessing.context import BaseContext
from typing import Generic, TypeAlias

import attrs
import torch
from torch.utils import data

from .._arrays.trees import Tree
from .._base.stored import stored
from .._seeding.global_generators import GeneratorsNeededError, torch_seed
from .._seeding.reachable import find
from .building import Blueprint, Builder, Job, Task
from .transport import Packed

_NEED_WORKERS = "timeout", "persistent_workers"

Served: TypeAlias = tuple[Job[Task], Tree]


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
        for name in _NEED_WORKERS:
            if getattr(self, name) and not self.num_workers:
                raise ValueError(f"{name} needs workers; set num_workers, or drop it")


class Server(Generic[Task]):
    """Serves one pass at a time. After an error, it goes on with the next job."""

    def __init__(self, blueprint: Blueprint[Task], options: WorkerOptions) -> None:
        self.options = options
        self.version = blueprint.version
        self._builder = Builder(blueprint)
        self._pins = options.pin_memory and _can_pin()
        self._jobs: Iterator[Job[Task]] = iter(())
        self._workers: _Workers[Task] | None = None
        if options.num_workers and not _forks_jax(blueprint, options):
            self._workers = _Workers(blueprint, options)

    def start(self, jobs: Iterator[Job[Task]], seed: int) -> None:
        """Turn to these jobs. New workers take their first seeds from `seed`."""
        self._jobs = jobs
        if self._workers is not None:
            self._workers.start(jobs, seed)

    def serve(self) -> Served[Task]:
        """The next job with its batch, or `StopIteration`."""
        if self._workers is not None:
            return self._workers.serve()
        job = next(self._jobs)
        if threading.current_thread() is threading.main_thread():
            batch = self._builder.build(job.task)
        else:
            try:
                batch = self._builder.build_unseeded(job.task)
            except GeneratorsNeededError:  # seeding them would disturb other threads
                options = WorkerOptions(1, self.options.pin_memory)
                self._workers = _Workers(self._builder.blueprint, options)
                self._workers.start(chain([job], self._jobs), 0)
                return self._workers.serve()
        if self._pins:
            batch = self._builder.blueprint.pin(batch)
        return job, batch


def _can_pin() -> bool:
    if not torch.accelerator.is_available():
        return False
    device = torch.accelerator.current_accelerator()
    return device is None or device.type != "mps"


def _forks_jax(blueprint: Blueprint[Task], options: WorkerOptions) -> bool:
    """Whether a forked worker could call JAX, whose threads a fork leaves behind."""
    if "jax" not in sys.modules:
        return False
    context = options.multiprocessing_context
    if not isinstance(context, BaseContext):
        context = multiprocessing.get_context(context)
    return context.get_start_method() == "fork" and bool(find(_is_jax, blueprint.parts))


def _is_jax(value: object) -> bool:
    if isinstance(value, types.ModuleType):
        module = value.__name__
    elif isinstance(value, types.FunctionType):
        module = str(value.__module__)
    else:
        module = str(type(value).__module__)  # a Cython function's is no text
    return module.partition(".")[0] in ("jax", "jaxlib")


class _Workers(Generic[Task]):
    """A PyTorch loader whose indices are tasks, and whose samples are whole batches."""

    def __init__(self, blueprint: Blueprint[Task], options: WorkerOptions) -> None:
        self._tasks: _Tasks[Task] = _Tasks()
        self._generator = torch.Generator(torch.get_default_device())
        self._parcels: Iterator[_Parcel] = iter(())
        arguments = attrs.asdict(options, recurse=False)
        arguments["worker_init_fn"] = partial(_start_worker, options.worker_init_fn)
        self._loader = data.DataLoader(
            _Batches(blueprint),
            batch_size=None,
            sampler=self._tasks,
            collate_fn=Packed,
            generator=self._generator,
            **arguments,
        )

    def start(self, jobs: Iterator[Job[Task]], seed: int) -> None:
        self._tasks.jobs = jobs
        self._generator.manual_seed(seed)
        self._parcels = iter(self._loader)

    def serve(self) -> Served[Task]:
        parcel = next(self._parcels)
        return self._tasks.sent.pop(parcel.number), parcel.batch


class _Tasks(data.Sampler[tuple[int, Task]]):
    """Numbers the tasks, so that a batch finds its job even after an error."""

    def __init__(self) -> None:
        self.jobs: Iterator[Job[Task]] = iter(())
        self.sent: dict[int, Job[Task]] = {}

    def __iter__(self) -> Iterator[tuple[int, Task]]:
        self.sent.clear()
        for number, job in enumerate(self.jobs):
            self.sent[number] = job
            yield number, job.task


class _Parcel:
    """A batch on its way through PyTorch's pinning thread."""

    def __init__(self, number: int, batch: Tree, pin: Callable[[Tree], Tree]) -> None:
        self.number, self.batch, self._pin = number, batch, pin

    def pin_memory(self) -> "_Parcel":
        return _Parcel(self.number, self._pin(self.batch), self._pin)


class _Batches(data.Dataset[_Parcel], Generic[Task]):
    def __init__(self, blueprint: Blueprint[Task]) -> None:
        self.builder = Builder(blueprint)

    def __getitem__(self, numbered: tuple[int, Task]) -> _Parcel:
        number, task = numbered
        blueprint = self.builder.blueprint
        # Datasets seed generators from it, so it must replay as the global ones do.
        _tell_worker("seed", torch_seed(blueprint.seed(task)))
        return _Parcel(number, self.builder.build(task), blueprint.pin)


def _start_worker(users: Callable[[int], None] | None, worker: int) -> None:
    info = data.get_worker_info()
    assert info is not None
    assert isinstance(info.dataset, _Batches)
    _tell_worker("dataset", info.dataset.builder.blueprint.dataset)
    if users is not None:
        users(worker)


def _tell_worker(name: str, value: object) -> None:
    object.__setattr__(data.get_worker_info(), name, value)
