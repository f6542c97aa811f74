"""Fabric: which ranks share a batch, for loaders that it is never shown."""

import weakref
from functools import partial
from typing import Any

from ..._order.shard import Shard
from . import callers, parallel


def watch() -> list[object]:
    """The entry point for Fabric's callbacks. It adds none, but notes the `Fabric`."""
    for package in ("lightning", "lightning_fabric"):
        fabric = callers.calling_object(package, "__init__")
        if fabric is not None:
            parallel.running["fabric"] = partial(_shard, weakref.ref(fabric))
    return []


def _shard(reference: "weakref.ref[Any]") -> Shard | None:
    fabric = reference()
    if fabric is None or not fabric._launched:
        return None
    return parallel.shard_of(
        getattr(fabric.strategy, "distributed_sampler_kwargs", None)
    )
