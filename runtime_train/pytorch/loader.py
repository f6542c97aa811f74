"""`TorchLoader`: a position in a `Run`, moved as trainers expect."""

from collections.abc import Callable, Iterable
from multiprocessing.context import BaseContext
from types import SimpleNamespace
from typing import Any, SupportsIndex

from .._arrays.trees import Tree
from .._base.arguments import flag, natural
from .._collate.stack import stack
from .._order.shard import Idle, Shard
from .._run.pipeline import Transform
from .._run.run import Run
from .._run.step import Step, with_builder
from ..loader import DataLoader
from .engine import ENGINE, Engine, engine_of
from .replaying import Replaying
from .run_backend import RunBackend, endless
from .sampling import AnySampler, as_sampler
from .trainers import callers
from .workers import WorkerOptions


class TorchLoader(Replaying):
    """Iterates one epoch of a `Run` at a time, with numeric arrays as tensors.

    Give it a `Run` to serve to its end, or a `DataLoader` and the options of an endless
    one. With no `shard`, it shards by the data-parallel group.

    >>> from runtime_train import Dataset
    >>> loader = TorchLoader(DataLoader(Dataset.of_list(range(5)), 2, shuffle=True))
    >>> list(loader), loader.last_step.number
    ([tensor([0, 4]), tensor([2, 1]), tensor([3])], 2)
    """

    # Pickles hold `_given`, `_options` and these, so their names are a stored format.
    _seed_is_drawn = False
    _steps: int | None = None
    _backend_type = RunBackend

    def __init__(
        self,
        loader: DataLoader[Any] | Run[Any],
        collate: Callable[[list[Any]], Tree] = stack,
        *,
        steps: SupportsIndex | None = None,
        sampler: AnySampler | None = None,
        transform: Transform[Tree, Tree] | None = None,
        batch_transform: Transform[Tree, Tree] | None = None,
        counts: Iterable[object] | None = None,
        shard: Shard | None = None,
        idle: Idle = "refuse",
        num_workers: SupportsIndex = 0,
        pin_memory: bool = False,
        persistent_workers: bool = False,
        timeout: float = 0,
        prefetch_factor: int | None = None,
        multiprocessing_context: BaseContext | str | None = None,
    ) -> None:
        self._options = WorkerOptions(
            num_workers=natural("num_workers", num_workers),
            pin_memory=flag("pin_memory", pin_memory),
            persistent_workers=flag("persistent_workers", persistent_workers),
            timeout=timeout,
            prefetch_factor=prefetch_factor,
            multiprocessing_context=multiprocessing_context,
        )
        options: dict[str, Any] = {
            "sampler": as_sampler(sampler),
            "transform": transform,
            "batch_transform": batch_transform,
            "counts": counts,
            "shard": shard,
        }
        if isinstance(loader, Run):
            more = [collate is not stack, steps is not None, idle != "refuse"]
            _check_run(
                loader, any(more) or any(x is not None for x in options.values())
            )
            self._given: Run[Tree] = loader
        else:
            self._given = endless(Run(loader, collate, idle=idle, **options))
        if steps is not None:
            self._steps = natural("steps", steps)
        seed = None if self._seed_is_drawn else self._given.loader.seed
        engine = Engine(self, self._backend(), seed, seed_is_given=seed is not None)
        if first := engine.backend.numbers.start:
            engine.wait_at(engine.backend.place_of(first))

    def _backend(self) -> RunBackend:
        arguments = self._given, self._steps, self._options, self.dataset
        return self._backend_type(*arguments, self._seed_is_drawn)

    @property
    def run(self) -> Run[Any]:
        """This rank's `Run`, from its first step, to ask what a step holds."""
        engine = engine_of(self)
        return engine.backend.run(engine.seed)  # type: ignore[no-any-return]

    @property
    def last_step(self) -> Step[Any] | Any:
        """The `Step` last handed out, or `None`, for which a loop need not check."""
        last = engine_of(self).last
        return None if last is None else with_builder(*last[0].task)

    @property
    def dataset(self) -> Any:
        """The dataset that the run begins with."""
        return self._given.loader.dataset

    @property
    def batch_size(self) -> int:
        """The total across ranks that the run begins with."""
        return int(engine_of(self).backend.sized().loader.batch_size)

    @property
    def num_workers(self) -> int:
        """How many workers this rank starts."""
        return int(engine_of(self).backend.options.num_workers)

    @property
    def pin_memory(self) -> bool:
        """Whether batches come in page-locked memory, where there is an accelerator."""
        return self._options.pin_memory

    @property
    def sampler(self) -> Any:
        """For trainers that call `loader.sampler.set_epoch`."""
        suggest = engine_of(self).suggest
        return SimpleNamespace(set_epoch=lambda epoch: suggest(natural("epoch", epoch)))

    @property
    def batch_sampler(self) -> None:
        """`None`. Trainers read it."""
        callers.refuse_rebuilding()

    def __len__(self) -> int:
        engine = engine_of(self)
        length, *others = engine.backend.epoch_lengths(engine.seed_so_far)
        if others:  # a trainer would cut the longer ones short
            raise TypeError(
                "this run's epochs have different lengths; take the len() "
                "of one epoch's batches, from loader.epochs(n)"
            )
        return int(length)

    def __bool__(self) -> bool:
        return True

    def __repr__(self) -> str:
        sizes = f"batch_size={self.batch_size}, num_workers={self.num_workers}"
        return f"TorchLoader({self._given.loader.dataset}, {sizes})"

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        arguments = state.get(ENGINE) or {  # as release 0.2.0 stored them
            "seed": self._given.loader.seed,
            "seed_is_given": not self._seed_is_drawn,
            "position": vars(self).pop("_position"),
            "is_copy": vars(self).pop("_member"),
        }
        Engine(self, self._backend(), **arguments)


def _check_run(run: Run[Any], has_options: bool) -> None:
    if has_options:
        raise TypeError(
            "a Run has its own collate, length, sampler, transforms, counts, shard and "
            "idle; give them to the Run, and only the workers' options to TorchLoader"
        )
    if run._window.stride != 1:
        raise ValueError("a TorchLoader serves steps in order; slice with no stride")
