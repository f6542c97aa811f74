"""The stored checkpoint and its checks. `docs/replay.md` describes the format."""

import json
import zlib
from collections.abc import Callable, Mapping
from typing import Any, TypeAlias

from .display import brief
from .result import Err, Ok, Result, tag_error
from .schedule import EpochOrder, Schedule
from .seeds import derive_bytes

Checkpoint: TypeAlias = dict[str, Any]

FORMAT = 1

_SETTINGS = ("size", "batch_size", "shuffle", "seed", "drop_last", "samples_per_epoch")
_SEALED = ("format", *_SETTINGS, "order")
_FIELDS = (*_SEALED, "steps_done", "crc32")


def writer(schedule: Schedule, order: EpochOrder) -> Callable[[int], Checkpoint]:
    """A function from the steps done to the checkpoint, for a last step in this epoch."""
    fields = {"format": FORMAT, **_settings(schedule), "order": order.digest}
    seal = _seal(fields)
    return lambda done: {**fields, "steps_done": done, "crc32": zlib.crc32(b"%d" % done, seal)}


def write(schedule: Schedule, done: int) -> Checkpoint:
    """The checkpoint after `done` steps. With none done, it covers the first epoch."""
    return writer(schedule, schedule.order(max(done - 1, 0) // schedule.steps))(done)


def steps_done(schedule: Schedule, saved: object, tag: str) -> Result[int]:
    """The position in a checkpoint, or an `Err` that names the field which does not fit."""
    if not isinstance(saved, Mapping):
        problem: str | None = f"must be the dict that checkpoint() gave, not {brief(saved)}"
    elif not (problem := _damage(saved) or _mismatch(schedule, saved)):
        return Ok(saved["steps_done"])
    return Err(tag_error(tag, f"the checkpoint {problem}"))


def _settings(schedule: Schedule) -> Checkpoint:
    loader = schedule.loader
    values = loader.dataset.size, loader.batch_size, loader.shuffle, loader.seed, loader.drop_last
    return dict(zip(_SETTINGS, map(_portable, (*values, schedule.count)), strict=True))


def _portable(number: int) -> int | str:
    """A number that some JSON readers would round is stored as its hash."""
    return number if number < 2**53 else derive_bytes(16, "number", number).hex()


def _seal(fields: Mapping[str, Any]) -> int:
    return zlib.crc32(json.dumps([fields[name] for name in _SEALED]).encode())


def _damage(saved: Mapping[str, Any]) -> str | None:
    version = saved.get("format")
    if type(version) is int and version > FORMAT:
        return f"has format {brief(version)}, and this version reads format {FORMAT}; upgrade runtime_train"
    for name in _FIELDS:
        if name not in saved:
            return f"has no field {name!r} among {brief(list(saved))}; pass all that checkpoint() gave"
        if not _well_formed(name, saved[name]):
            return f"is damaged: its field {name!r} is {brief(saved[name])}; restore an intact one"
    return None


def _well_formed(name: str, value: object) -> bool:
    if name in ("shuffle", "drop_last"):
        return type(value) is bool
    if type(value) is str:
        return name in ("order", "seed", "batch_size")
    least = 1 if name == "format" else 0
    return type(value) is int and name != "order" and least <= value < 2**63


def _mismatch(schedule: Schedule, saved: Mapping[str, Any]) -> str | None:
    for name, ours in _settings(schedule).items():
        if saved[name] != ours:
            return (
                f"has {name} {brief(saved[name])}, but this run has {brief(ours)}; "
                "resume with the dataset and settings that it was saved with"
            )
    # The sum is checked before the order, as a damaged position could take for ever to replay.
    if saved["crc32"] != zlib.crc32(b"%d" % saved["steps_done"], _seal(saved)):
        return "is damaged: 'steps_done' or 'order' does not match 'crc32'; restore an intact one"
    if saved["order"] != write(schedule, saved["steps_done"])["order"]:
        return (
            "has another 'order' than this run gives that epoch; "
            "resume with the sampler that it was saved with, drawing only from its rng"
        )
    return None
