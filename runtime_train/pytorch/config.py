"""`build_dataloader`: a `TorchLoader` from a config mapping."""

import difflib
import importlib
import os
from collections.abc import Callable, Mapping
from typing import Any, SupportsIndex, TypeVar

import attrs
import torch
from torch.utils import data

from .._arrays.trees import Tree
from .._base.arguments import flag, natural
from .._base.display import brief
from .._order.shard import Idle, Shard
from .._run.run import Run
from .._storage.source import MapStyle
from ..dataset import Dataset
from ..loader import DataLoader
from . import ranks
from .engine import engine_of
from .loader import TorchLoader
from .run_backend import RunBackend, with_loader
from .sampling import AnySampler
from .tensors import CollateTensors, tensor_rows
from .trainers import callers
from .workers import WorkerOptions

T = TypeVar("T")

_KEYS = (
    *("bs", "num_workers", "shuffle", "drop_last", "pin_memory"),
    *("collate_fn", "sampler_params", "exact_sharding"),
)
_MEANT = {
    "batch_size": "bs",
    "batchsize": "bs",
    "sampler": "sampler_params",
    "batch_sampler": "sampler_params",
    "collate": "collate_fn",
    "workers": "num_workers",
}
_NEARLY = 0.88  # how alike a key must be to one of ours to be taken for a slip


def build_dataloader(
    dataset: MapStyle[Any],
    ds_params: Mapping[str, Any],
    sampler: AnySampler | None = None,
    *,
    seed: SupportsIndex | None = None,
) -> TorchLoader:
    """A loader for any map-style dataset. `docs/pytorch.md` lists the keys.

    With no `seed`, it draws one from PyTorch's generator when it first replays.

    >>> list(build_dataloader(data.TensorDataset(torch.arange(3)), {"bs": 2}))
    [[tensor([0, 1])], [tensor([2])]]
    """
    if not hasattr(ds_params, "get"):
        raise TypeError(f"ds_params must be a mapping, not {brief(ds_params)}")
    _refuse_slips(ds_params, sampler is not None)

    def setting(key: str, check: Callable[..., T], default: T, *limits: int) -> T:
        value = ds_params.get(key)
        if value is None:
            return default
        return check(f"ds_params[{key!r}]", value, *limits)

    exact = setting("exact_sharding", _switch, False)
    shuffle = setting("shuffle", _switch, False)
    drop_last = setting("drop_last", _switch, False)
    if sampler is None and not _is_blank(ds_params.get("sampler_params")):
        sampler = _dotted(ds_params, "sampler_params", "get_sampler", dataset)
    if isinstance(sampler, data.DistributedSampler) and _only_shards(sampler, dataset):
        shuffle, sampler = sampler.shuffle, None
    collate = ds_params.get("collate_fn")
    if _is_blank(collate):
        collate = None
    elif not callable(collate):
        collate = _dotted(ds_params, "collate_fn", "get_collate_fn")
    samples, default_collate = _samples(dataset)
    loader = DataLoader(
        samples,
        setting("bs", natural, 1, 1),
        shuffle=shuffle and sampler is None and not exact,
        seed=0 if seed is None else seed,
        drop_last=drop_last and not exact,
    )
    # gatle-ignite marks each split that it scores, so any other is for training.
    under_a_fit = not exact and "gatle_ignite" in callers.packages()
    idle: Idle = "refuse"
    if exact:
        idle = "skip"
    elif shuffle or sampler is not None or under_a_fit:
        idle = "fill"
    configured = _Configured(
        dataset,
        seed is None,
        loader,
        collate or default_collate,
        sampler=sampler,
        idle=idle,
        num_workers=setting("num_workers", natural, 0),
        pin_memory=setting("pin_memory", _switch, torch.cuda.is_available()),
    )
    if under_a_fit:  # whose checkpoints hold no seed, so draw it just after it seeds
        engine_of(configured).replay(torch.default_generator)
    return configured


def _switch(name: str, value: object) -> bool:
    """Configs from a command line hold 0 and 1."""
    if type(value) is int and value in (0, 1):
        return bool(value)
    return flag(name, value)


def _only_shards(sampler: Any, dataset: MapStyle[Any]) -> bool:
    """Whether a sampler does no more than the loader does itself."""
    plain = type(sampler) is data.DistributedSampler
    return plain and len(sampler.dataset) == len(dataset)


def _is_blank(entry: Any) -> bool:
    return entry is None or (hasattr(entry, "keys") and not entry.keys())


def _refuse_slips(ds_params: Mapping[str, Any], has_sampler: bool) -> None:
    """Other keys are the dataset's own, unless one stands where ours is missing."""
    for key in map(str, ds_params.keys()):
        near = difflib.get_close_matches(key.lower(), _KEYS, 1, _NEARLY)
        meant = _MEANT.get(key.lower()) or next(iter(near), None)
        answered = str(meant) in ds_params or (
            has_sampler and meant == "sampler_params"
        )
        if meant is not None and not answered:
            raise ValueError(
                f"ds_params has the key {key!r}, which would be ignored; write "
                f"{meant!r}, or set {meant!r} too if {key!r} is the dataset's own"
            )


def _samples(dataset: Any) -> tuple[Dataset[Any], Callable[[list[Any]], Tree]]:
    """The data as a `Dataset`, with the collate that gives PyTorch's batches of it."""
    if isinstance(dataset, Dataset):
        return dataset, data.default_collate
    rows = tensor_rows(dataset, for_one_pass=False)
    if rows is not None:
        return rows, _CollateTensors()
    is_tuple = type(dataset) is tuple and dataset
    if is_tuple and all(getattr(column, "ndim", 0) for column in dataset):
        raise TypeError(
            "a tuple of arrays could be columns or samples; use Dataset.of_arrays for "
            "columns, or a list for samples"
        )
    return Dataset.of_source(dataset), data.default_collate


class _CollateTensors(CollateTensors):
    """Pickles name it here."""


def _dotted(
    ds_params: Mapping[str, Any], key: str, getter: str, *arguments: object
) -> Any:
    """`module.getter(*arguments, **params)`, for an entry that names both."""
    where, entry = f"ds_params[{key!r}]", ds_params[key]
    name = entry.get("cls_name") if hasattr(entry, "get") else None
    dotted = isinstance(name, str) and all(map(str.isidentifier, name.split(".")))
    if not dotted or _misspells_params(entry):
        raise ValueError(
            f"{where} must be {{'cls_name': 'a.module', 'params': {{...}}}}, "
            f"not {brief(entry)}"
        )
    try:
        module = importlib.import_module(str(name))
    except ImportError as error:
        raise ValueError(
            f"{where} names {name!r}, which cannot be imported ({error}); give a "
            "module's dotted path"
        ) from error
    if not callable(getattr(module, getter, None)):
        raise ValueError(
            f"{where} names the module {name!r}, which has no function {getter}; "
            "define it there"
        )
    try:
        return getattr(module, getter)(*arguments, **(entry.get("params") or {}))
    except Exception as error:
        error.add_note(f"while calling {name}.{getter} with the params of {where}")
        raise


def _misspells_params(entry: Mapping[str, Any]) -> bool:
    others = set(map(str, entry.keys())) - {"params"}
    return bool(difflib.get_close_matches("params", others, 1, _NEARLY))


class _ConfigBackend(RunBackend):
    """A config's `bs` and `num_workers` are totals, divided only at use."""

    @property
    def options(self) -> WorkerOptions:
        sharing = min(_ranks_on_node(), ranks.size())
        own = -(-self._options.num_workers // sharing)
        return attrs.evolve(self._options, num_workers=own)

    def sized(self) -> Run[Tree]:
        least = self.shard.world_size
        if self.given.loader.batch_size >= least:
            return self.given
        return with_loader(self.given, batch_size=least)

    def _made(self, seed: int | None, shard: Shard) -> Run[Tree]:
        try:
            return super()._made(seed, shard)
        except ValueError as error:
            error.add_note(
                "in ds_params, set 'exact_sharding' to evaluate, or 'shuffle' or "
                "'drop_last' to train"
            )
            raise


class _Configured(TorchLoader):
    _backend_type = _ConfigBackend

    def __init__(
        self, dataset: object, seed_is_drawn: bool, *arguments: Any, **options: Any
    ) -> None:
        self._users_dataset = dataset
        self._seed_is_drawn = seed_is_drawn
        super().__init__(*arguments, **options)

    @property
    def dataset(self) -> Any:
        """The object that was given."""
        return self._users_dataset


def _ranks_on_node() -> int:
    """`torchrun` says. Lightning and Ignite do not, but give each rank a device."""
    if "LOCAL_WORLD_SIZE" in os.environ:
        return int(os.environ["LOCAL_WORLD_SIZE"])
    return torch.accelerator.device_count() or ranks.size()
