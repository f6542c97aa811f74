"""Accelerate: a loader that does what a prepared one does, and still replays.

`prepare` would otherwise build a plain loader from a `ReplayDataLoader`'s parts.
"""

import json
from functools import partial
from pathlib import Path
from typing import Any

import torch
from accelerate import Accelerator
from accelerate.data_loader import (
    BatchSamplerShard,
    prepare_data_loader,
    skip_first_batches,
)
from accelerate.state import AcceleratorState, GradientState
from accelerate.utils import send_to_device
from torch.utils import data

from .._arrays.trees import Tree
from .._order.shard import Shard
from . import callers
from .batch_keys import length_of
from .building import Job
from .loader import TorchLoader
from .position import Place
from .replay_loader import ReplayDataLoader
from .replaying import Courier, Replaying

_FILE = "replay_loaders.json"


def mesh_shard() -> Shard | None:
    """This rank's part of a batch, if Accelerate has split the model over ranks."""
    mesh = AcceleratorState._shared_state.get("device_mesh")
    if mesh is None:
        return None
    return _shard(mesh)


def _shard(mesh: object) -> Shard:
    """The part that Accelerate would give this rank of a plain loader."""
    one = data.TensorDataset(torch.zeros(1))
    plain = prepare_data_loader(data.DataLoader(one), torch_device_mesh=mesh)
    if isinstance(plain.batch_sampler, BatchSamplerShard):
        return Shard(
            plain.batch_sampler.process_index, plain.batch_sampler.num_processes
        )
    return Shard(0, 1)


class _Running:
    """What `accumulate` and `gather_for_metrics` ask of the loader that is running."""

    def __init__(self) -> None:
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
    def __init__(self, loader: TorchLoader) -> None:
        super().__init__()
        self._loader = loader

    @property
    def end_of_dataloader(self) -> bool:
        # Any step may be padded, and Accelerate trims only what it takes for the last.
        gathering = callers.calling_frame("accelerate", "gather_for_metrics")
        return self._is_last or gathering is not None

    def deliver(self, job: Job[Any], batch: Tree) -> Tree:
        self._is_last = not job.reached.step
        if self._loader._given.idle in ("pad", "fill"):  # real rows come first
            self.remainder = self._loader.last_step.global_size
        return batch


def courier_for(loader: TorchLoader) -> Courier | None:
    """The loader's standing with Accelerate for a pass, if it is in use."""
    if not GradientState._shared_state:
        return None
    return _RunningRun(loader)


class Preparation:
    """What `Accelerator.prepare` does for a `ReplayDataLoader`, left whole."""

    def __init__(
        self,
        loader: ReplayDataLoader[Any],
        accelerator: Accelerator,
        to_device: bool | None,
    ) -> None:
        self.accelerator = accelerator
        if to_device is None:
            to_device = accelerator.device_placement
        self.to_device = to_device
        self.evaluating = False
        shard = _shard(accelerator._prepare_device_mesh())
        if shard.world_size > 1 and loader._preparation is None:
            _divide(loader, accelerator, shard)
        total = getattr(loader._index_sampler, "batch_size", None)
        if total is not None and not accelerator.split_batches:
            total *= shard.world_size
        vars(loader).update(total_batch_size=total, device=accelerator.device)
        vars(loader).update(total_dataset_length=length_of(loader.dataset))
        if "skip_first_batches" not in vars(accelerator):
            accelerator.skip_first_batches = _skip_first_batches
            accelerator.register_save_state_pre_hook(partial(_save, accelerator))
            accelerator.register_load_state_pre_hook(partial(_load, accelerator))

    def courier(self, loader: ReplayDataLoader[Any]) -> Courier:
        """The loader's standing with Accelerate for a pass."""
        models = self.accelerator._models
        self.evaluating = bool(models) and not any(each.training for each in models)
        return _RunningPrepared(self, loader)


class _RunningPrepared(_Running):
    def __init__(self, preparation: Preparation, loader: ReplayDataLoader[Any]) -> None:
        super().__init__()
        self._preparation = preparation
        total = vars(loader)["total_batch_size"]
        samples = loader.sampler if loader.batch_size else loader.dataset
        drops = getattr(loader._index_sampler, "drop_last", False)
        if total and not drops:
            self.remainder = (length_of(samples) or 0) % total

    def deliver(self, job: Job[Any], batch: Tree) -> Tree:
        self._is_last = not job.reached.step
        if not self._preparation.to_device:
            return batch
        accelerator = self._preparation.accelerator
        return send_to_device(batch, accelerator.device, accelerator.non_blocking)


def _divide(
    loader: ReplayDataLoader[Any], accelerator: Accelerator, shard: Shard
) -> None:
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


def _skip_first_batches(dataloader: object, num_batches: int = 0) -> object:
    """`Accelerator.skip_first_batches`, with no rebuilding of a loader of ours."""
    if not isinstance(dataloader, Replaying):
        return skip_first_batches(dataloader, num_batches)
    dataloader._prepare()
    position = dataloader._position
    if not position.is_loaded:
        position.load(Place(position.upcoming.epoch, num_batches))
    elif not position.place.step and num_batches == len(dataloader):
        return ()  # the state is at the top of the epoch after the skipped one
    return dataloader


def _prepared(accelerator: Accelerator) -> dict[str, ReplayDataLoader[Any]]:
    return {
        str(at): loader
        for at, loader in enumerate(accelerator._dataloaders)
        if isinstance(loader, ReplayDataLoader)
    }


def _save(
    accelerator: Accelerator, models: object, weights: object, folder: str
) -> None:
    states = {}
    for name, loader in _prepared(accelerator).items():
        states[name] = loader.state_dict()
        if loader._preparation and loader._preparation.evaluating:
            # An evaluation that was cut short is not one to go on with.
            states[name] = loader._state_at(loader._position.upcoming)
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
    for name, loader in _prepared(accelerator).items():
        if name in states:
            loader.load_state_dict(states[name])
