"""The state of a `ReplayDataLoader`. `docs/pytorch.md` describes its fields."""

import json
import zlib
from collections.abc import Mapping
from typing import Any, NoReturn

from torch.utils import data

from .._base.arguments import natural
from .._base.display import brief
from .._checkpoint.fingerprint import Fingerprint, fingerprint
from .._checkpoint.sealed import Checkpoint
from .._storage.source import Source
from .._storage.view import View
from ..result import ResultError, tag_error
from . import group
from .batch_keys import Draws, digest, length_of
from .keyed_jobs import require_same_order
from .position import Digest, Place

FORMAT = 2
_SEALED = (
    *("format", "epoch", "batches_done", "seed", "rank", "size", "order"),
    *Fingerprint._fields,
)


def size_of(dataset: object) -> int:
    """Its length, or 0 if only a sampler knows its keys."""
    return length_of(dataset) or 0


def fingerprint_of(dataset: Any) -> Fingerprint:
    """As a `Run` takes it of a source."""
    size = size_of(dataset)
    return fingerprint(View(Source(dataset, size, None), range(size)))


def write(draws: Draws, place: Place, size: int, contents: Fingerprint) -> Checkpoint:
    """The state at `place`. Under a `DistributedSampler`, every rank's is the same."""
    order, rank = _distributed_order(draws), 0
    if order is None:
        order = place.witness.digest if place.witness else 0
        rank = group.rank()
    values = FORMAT, place.epoch, place.step, draws.seed, rank, size, order, *contents
    return {**dict(zip(_SEALED, values, strict=True)), "checksum": _checksum(values)}


def read(
    state: object, dataset: object, draws: Draws, shared: bool, same_data: bool
) -> tuple[int, Place]:
    """A state's seed and place. Raises `ResultError` if it does not fit."""
    saved = _intact(state)
    is_ours = saved["rank"] == group.rank()
    if is_ours or shared:
        _require_same_data(saved, dataset, same_data)
    elif saved["seed"] != draws.seed:
        _refuse(
            f"is rank {saved['rank']}'s, whose loader has another seed than rank "
            f"{group.rank()}'s; save a state for each rank, or use a DistributedSampler"
        )
    order, witness = _distributed_order(draws), None
    if order is not None:
        require_same_order(order == saved["order"] or not saved["batches_done"])
    elif is_ours and saved["order"]:
        witness = Digest(saved["order"])
    return saved["seed"], Place(saved["epoch"], saved["batches_done"], witness)


def _distributed_order(draws: Draws) -> int | None:
    sampler = draws.innermost
    if type(sampler) is not data.DistributedSampler:
        return None
    settings = sampler.num_replicas, sampler.shuffle, sampler.seed, sampler.drop_last
    return digest([*settings, getattr(draws.sampler, "batch_size", None)])


def _checksum(values: object) -> int:
    return zlib.crc32(json.dumps(values).encode()) % 2**31


def _intact(state: object) -> dict[str, int]:
    if not isinstance(state, Mapping):
        _refuse(f"must be the dict that state_dict() gave, not {brief(state)}")
    saved = {}
    for name in (*_SEALED, "checksum"):
        if name not in state:
            _refuse(
                f"has no field {name!r} among {brief(list(state))}; pass all that a "
                "ReplayDataLoader's state_dict() gave"
            )
        try:
            saved[name] = natural(name, state[name])
        except (TypeError, ValueError) as error:
            _refuse(f"is damaged: {error}; restore an intact one")
        if saved["format"] > FORMAT:
            _refuse(f"has format {saved['format']}; upgrade runtime_train")
    if saved["checksum"] != _checksum([saved[name] for name in _SEALED]):
        _refuse("is damaged: 'checksum' does not match the rest; restore an intact one")
    return saved


def _require_same_data(saved: dict[str, int], dataset: object, same: bool) -> None:
    size = size_of(dataset)
    if saved["size"] != size and (same or saved["batches_done"]):
        _refuse(
            f"has size {saved['size']}, but this dataset has {size}; resume on the "
            "data that it was saved with. Between epochs, same_data=False accepts this"
        )
    theirs = Fingerprint(*(saved[name] for name in Fingerprint._fields))
    difference = same and fingerprint_of(dataset).difference(theirs)
    if difference:
        _refuse(
            f"was saved on other data: {difference}; resume on the data that it was "
            "saved with, or accept this data with same_data=False"
        )


def _refuse(fault: str) -> NoReturn:
    raise ResultError(tag_error("load_state_dict", f"the checkpoint {fault}"))
