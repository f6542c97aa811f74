"""`build_dataloader`: a `TorchLoader` from a config mapping."""

import importlib
import os
from collections.abc import Mapping
from typing import Any, SupportsIndex

import attrs
import torch
from torch.utils.data import Subset, TensorDataset

from .._base.arguments import flag, natural
from .._base.display import brief
from .._collate.stack import stack
from .._order.shard import Idle
from .._run.run import Run
from .._storage.source import MapStyle
from ..dataset import Dataset
from ..loader import DataLoader
from .loader import TorchLoader
from .sampling import AnySampler


def build_dataloader(
    dataset: MapStyle[Any],
    ds_params: Mapping[str, Any],
    sampler: AnySampler | None = None,
    *,
    seed: SupportsIndex = 0,
) -> TorchLoader:
    """A loader for a `Dataset` or any map-style dataset. `docs/pytorch.md` lists the keys.

    >>> list(build_dataloader(TensorDataset(torch.arange(3)), {"bs": 2}))
    [(tensor([0, 1]),), (tensor([2]),)]
    """
    if not hasattr(ds_params, "get"):
        raise TypeError(f"ds_params must be a mapping, not {brief(ds_params)}")

    def setting(key: str, check: Any, default: Any, *limits: int) -> Any:
        value = ds_params.get(key)
        return (
            default if value is None else check(f"ds_params[{key!r}]", value, *limits)
        )

    shuffle, drop_last, exact = (
        setting(key, flag, False) for key in ("shuffle", "drop_last", "exact_sharding")
    )
    if sampler is None and ds_params.get("sampler_params") not in (None, {}):
        sampler = _dotted(
            "sampler_params", ds_params["sampler_params"], "get_sampler", dataset
        )
    if exact and sampler is not None:
        raise ValueError(
            "ds_params['exact_sharding'] scores every sample once, which a sampler does not; "
            "remove the sampler or 'sampler_params' from this split, and use Dataset.take for a subset"
        )
    collate = ds_params.get("collate_fn")
    if collate in (None, {}):
        collate = stack
    elif not callable(collate):
        collate = _dotted("collate_fn", collate, "get_collate_fn")
    loader = DataLoader(
        _as_dataset(dataset),
        setting("bs", natural, 1, 1),
        shuffle=shuffle and sampler is None and not exact,
        seed=seed,
        drop_last=drop_last and not exact,
    )
    idle: Idle = (
        "skip" if exact else "fill" if shuffle or sampler is not None else "refuse"
    )
    return _Configured(
        loader,
        collate,
        sampler=sampler,
        idle=idle,
        num_workers=setting("num_workers", natural, 0),
        pin_memory=setting("pin_memory", flag, torch.cuda.is_available()),
    )


def _as_dataset(dataset: Any) -> Dataset[Any]:
    if isinstance(dataset, Dataset):
        return dataset
    if type(dataset) is TensorDataset:  # a subclass may override `__getitem__`
        return Dataset.of_arrays(tuple(dataset.tensors), copy=False)
    if type(dataset) is Subset:  # as from `random_split`
        whole = _as_dataset(dataset.dataset)
        return whole.take(range(whole.size)[index] for index in dataset.indices)
    if (
        type(dataset) is tuple
        and dataset
        and all(getattr(column, "ndim", 0) for column in dataset)
    ):
        raise TypeError(
            "a tuple of arrays could be columns or samples; use Dataset.of_arrays or of_list"
        )
    return (
        Dataset.of_list(dataset)
        if type(dataset) in (list, tuple)
        else Dataset.of_source(dataset)
    )


def _dotted(key: str, entry: Any, getter: str, *arguments: Any) -> Any:
    """`module.getter(*arguments, **params)`, for an entry that names the module and the params."""
    where = f"ds_params[{key!r}]"
    name = (
        entry.get("cls_name")
        if hasattr(entry, "get") and set(entry) <= {"cls_name", "params"}
        else None
    )
    if not isinstance(name, str) or not all(
        part.isidentifier() for part in name.split(".")
    ):
        raise ValueError(
            f"{where} must be {{'cls_name': 'a.module', 'params': {{...}}}}, not {brief(entry)}"
        )
    try:
        module = importlib.import_module(name)
    except ImportError as error:
        raise ValueError(
            f"{where} names {name!r}, which cannot be imported ({error}); give a module's dotted path"
        ) from error
    if not callable(getattr(module, getter, None)):
        raise ValueError(
            f"{where} names the module {name!r}, which has no function {getter}; define it there"
        )
    try:
        made = getattr(module, getter)(*arguments, **(entry.get("params") or {}))
    except Exception as error:
        error.add_note(f"while calling {name}.{getter} with the params of {where}")
        raise
    if not (callable(made) or (arguments and hasattr(made, "__iter__"))):
        raise ValueError(
            f"{where}: {name}.{getter} returned {brief(made)}; return what it builds"
        )
    return made


class _Configured(TorchLoader):
    """A config's `bs` and `num_workers` are totals, which meet the process group only at use."""

    @property
    def num_workers(self) -> int:
        ranks = self._shard().world_size
        return -(
            -self._num_workers
            // min(int(os.environ.get("LOCAL_WORLD_SIZE", ranks)), ranks)
        )

    def _loader(self) -> DataLoader[Any]:
        given, ranks = self._given.loader, self._shard().world_size
        if given.batch_size >= ranks:
            return given
        return attrs.evolve(given, batch_size=ranks)

    def _run(self) -> Run[Any]:
        try:
            return super()._run()
        except ValueError as error:
            error.add_note(
                "in ds_params, set 'exact_sharding' to evaluate, or 'shuffle' or 'drop_last' to train"
            )
            raise
