"""Accelerate: a loader that does what a prepared one does, and still replays.

`prepare` would otherwise build a plain loader from a `ReplayDataLoader`'s parts.
"""

import json
from functools import partial
from pathlib import Path
from typing import Any

from accelerate import Accelerator
from accelerate.data_loader import (
    BatchSamplerShard,
    prepare_data_loader,
    skip_first_batches,
)
from accelerate.state import AcceleratorState, GradientState
from accelerate.utils import send_to_device
from torch.utils import data

from ..._arrays.trees import Tree
from ..._base.floors import require_floor
from ..._order.shard import Shard
from .. import ranks
from ..building import Job
from ..engine import Engine, PassHook, engine_of, is_ours
from ..position import Place
from ..sampler_epochs import length_of
from . import callers

_FILE = "replay_loaders.json"


def shard_in_use() -> Shard | None:
    """This rank's part of a batch, if Accelerate has split a model over the ranks."""
    if not AcceleratorState._shared_state:
        return None
    accelerator = Accelerator.__new__(Accelerator)  # all of them share one state
    accelerator.state = AcceleratorState()
    mesh = _mesh(accelerator)
    return None if mesh is None else _shard(mesh)


def _mesh(accelerator: Accelerator) -> object:
    """The mesh that it divides batches by, which is its own or DeepSpeed's."""
    require_floor("accelerate")
    return accelerator._prepare_device_mesh()


def _shard(mesh: object) -> Shard:
    """The part that Accelerate would give this rank of a plain loader."""
    one: data.DataLoader[int] = data.DataLoader(range(1))  # type: ignore[arg-type]
    batches = prepare_data_loader(one, torch_device_mesh=mesh).batch_sampler
    if isinstance(batches, BatchSamplerShard):
        return Shard(batches.process_index, batches.num_processes)
    return Shard(0, 1)


class _Running:
    """What `accumulate` and `gather_for_metrics` ask of the loader that is running."""

    def __init__(self) -> None:
        require_floor("accelerate")
        self.remainder = 0  # how many of the gathered rows are real, or 0 for all
        self._is_last = False
        self._state = GradientState()
        self._state._add_dataloader(self)

    @property
    def end_of_dataloader(self) -> bool:
        return self._is_last

    def close(self) -> None:
        if self._state.initialized:
            self._state._remove_dataloader(self)


class _RunningRun(_Running):
    def __init__(self, has_fillers: bool) -> None:
        super().__init__()
        self._has_fillers = has_fillers

    @property
    def end_of_dataloader(self) -> bool:
        # Any step may be padded, and Accelerate trims only what it takes for the last.
        gathering = callers.calling_frame("accelerate", "gather_for_metrics")
        return self._is_last or gathering is not None

    def deliver(self, job: Job, batch: Tree) -> Tree:
        self._is_last = job.is_last
        if self._has_fillers:  # real rows come first
            self.remainder = job.task.step.global_size
        return batch


def hook_for_a_run(has_fillers: bool) -> PassHook | None:
    """A `TorchLoader`'s standing with Accelerate for a pass, if it is in use."""
    return _RunningRun(has_fillers) if GradientState._shared_state else None


def prepare(loader: Any, accelerator: Accelerator, to_device: bool | None) -> None:
    """What `Accelerator.prepare` does, for a `ReplayDataLoader` that is left whole."""
    engine = engine_of(loader)
    shard = _shard(_mesh(accelerator))
    if shard.world_size > 1 and engine.backend.preparation is None:
        _divide(loader, accelerator, shard)
    total = getattr(engine.backend.sampler, "batch_size", None)
    if total is not None and not accelerator.split_batches:
        total *= shard.world_size
    vars(loader).update(total_batch_size=total, device=accelerator.device)
    vars(loader).update(total_dataset_length=length_of(loader.dataset))
    if "skip_first_batches" not in vars(accelerator):
        accelerator.skip_first_batches = _skip_first_batches
        accelerator.register_save_state_pre_hook(partial(_save, accelerator))
        accelerator.register_load_state_pre_hook(partial(_load, accelerator))
    if to_device is None:
        to_device = accelerator.device_placement
    engine.backend.preparation = Preparation(accelerator, to_device)
    ranks.name_of(engine)


class Preparation:
    """How a loader was prepared."""

    def __init__(self, accelerator: Accelerator, to_device: bool) -> None:
        self.accelerator, self.to_device = accelerator, to_device
        self.evaluating = False  # whether its last pass ran with no model in training

    def hook(self, loader: Any, is_inner: bool) -> PassHook:
        """The loader's standing with Accelerate for a pass."""
        return _RunningPrepared(self, loader, is_inner)


class _RunningPrepared(_Running):
    def __init__(self, preparation: Preparation, loader: Any, is_inner: bool) -> None:
        super().__init__()
        self._preparation, self._is_inner = preparation, is_inner
        self._accelerator = preparation.accelerator
        self._has_trained = not self._accelerator._models
        preparation.evaluating &= is_inner
        total = loader.total_batch_size
        samples = loader.sampler if loader.batch_size else loader.dataset
        if total and not getattr(engine_of(loader).backend.sampler, "drop_last", False):
            self.remainder = (length_of(samples) or 0) % total

    def deliver(self, job: Job, batch: Tree) -> Tree:
        self._is_last, accelerator = job.is_last, self._accelerator
        self._has_trained |= any(model.training for model in accelerator._models)
        if not self._preparation.to_device:
            return batch
        return send_to_device(batch, accelerator.device, accelerator.non_blocking)

    def close(self) -> None:
        super().close()
        trains = any(model.training for model in self._accelerator._models)
        if not self._is_inner:
            self._preparation.evaluating = not (self._has_trained or trains)


def _divide(loader: Any, accelerator: Accelerator, shard: Shard) -> None:
    name = "sampler" if loader.batch_sampler is None else "batch_sampler"
    if name == "sampler" and not isinstance(loader.sampler, data.BatchSampler):
        raise ValueError(
            "Accelerate divides batches among the ranks, and this loader has "
            "batch_size=None; give it a batch_size or a batch_sampler"
        )
    vars(loader)[name] = BatchSamplerShard(
        vars(loader)[name],
        num_processes=shard.world_size,
        process_index=shard.rank,
        split_batches=accelerator.split_batches,
        even_batches=accelerator.even_batches,
    )


def _skip_first_batches(dataloader: Any, num_batches: int = 0) -> object:
    """`Accelerator.skip_first_batches`, with no rebuilding of a loader of ours."""
    if not is_ours(dataloader):
        return skip_first_batches(dataloader, num_batches)
    engine = engine_of(dataloader)
    if not engine.is_waiting:
        engine.wait_at(Place(engine.upcoming.epoch, num_batches))
    elif not engine.reached.step and num_batches == len(dataloader):
        return ()  # the state is at the top of the epoch after the skipped one
    return dataloader


def _prepared(accelerator: Accelerator) -> dict[str, Engine[Any]]:
    loaders = enumerate(accelerator._dataloaders)
    return {str(at): engine_of(each) for at, each in loaders if is_ours(each)}


def _state(engine: Engine[Any]) -> object:
    """Accelerate saves every prepared loader, also one that it only evaluates with."""
    if engine.backend.preparation.evaluating:  # which is not to go on if cut short
        return engine.state_at(engine.upcoming)
    is_idle = not engine.replays and not engine.reached.step
    return engine.state_at(engine.reached) if is_idle else engine.state(by_trainer=True)


def _save(
    accelerator: Accelerator, models: object, weights: object, folder: str
) -> None:
    states = {name: _state(engine) for name, engine in _prepared(accelerator).items()}
    writes = accelerator.is_main_process
    if accelerator.project_configuration.save_on_each_node:
        writes = accelerator.is_local_main_process
    if states and writes:
        Path(folder, _FILE).write_text(json.dumps(states))


def _load(accelerator: Accelerator, models: object, folder: str) -> None:
    file = Path(folder, _FILE)
    if not file.exists():  # it was saved with other loaders
        return
    states = json.loads(file.read_text())
    for name, engine in _prepared(accelerator).items():
        if name in states:
            engine.load(states[name])
