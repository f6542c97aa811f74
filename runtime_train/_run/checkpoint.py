"""The stored checkpoint and its checks. `docs/replay.md` describes the format."""

import json
import zlib
from collections.abc import Callable, Mapping
from functools import cached_property, partial
from typing import Any, TypeAlias

from .._arrays.frameworks import framework_of
from .._base.display import brief
from .._checkpoint.fingerprint import Fingerprint, fingerprint
from .._order.epoch import Epoch, digest
from .._order.seeds import derive_bytes
from .._storage.samples import view_of
from ..result import Err, Ok, Result, tag_error
from . import format_1
from .schedule import Schedule

Checkpoint: TypeAlias = dict[str, Any]
Saved: TypeAlias = Mapping[str, object]

FORMAT = 2

_FLAGS = "shuffle", "drop_last"
_SETTINGS = "size", "batch_size", "shuffle", "seed", "drop_last", "samples_per_epoch"
_SEALED = {
    1: ("format", *_SETTINGS, "order"),
    2: ("format", *_SETTINGS, "order", *Fingerprint._fields),
}
_SUM = {1: "crc32", 2: "checksum"}
_SUM_BITS = {1: 2**32 - 1, 2: 2**31 - 1}  # 31 bits pass through JAX's int32


class Checkpoints:
    """Writes and checks the checkpoints of a schedule, taking each digest once."""

    def __init__(self, schedule: Schedule) -> None:
        self.schedule = schedule
        self._latest: dict[int, Callable[[int], Checkpoint]] = {}

    @cached_property
    def fingerprint(self) -> Fingerprint:
        """Of the loader's dataset."""
        return fingerprint(view_of(self.schedule.loader.dataset))

    def writer(self, number: int, epoch: Epoch) -> Callable[[int], Checkpoint]:
        """From the steps done to the checkpoint, for a last step in this epoch."""
        known = self._latest.get(number)
        if known:
            return known
        fields = {
            "format": FORMAT,
            **self._settings(_portable),
            "order": digest(epoch),
            **self.fingerprint._asdict(),
            "steps_done": 0,
            "checksum": 0,
        }
        seal = _seal(fields, FORMAT)
        write = partial(_checkpoint, fields, seal)
        self._latest = {number: write}
        return write

    def write(self, done: int) -> Checkpoint:
        """The checkpoint after `done` steps. With none, it covers the first epoch."""
        return self.writer(*self._last_epoch(done))(done)

    def steps_done(
        self, saved: object, tag: str, same_data: bool = True
    ) -> Result[int]:
        """The position in a checkpoint, or an `Err` that says what does not fit."""
        if not isinstance(saved, Mapping):
            problem = f"must be the dict that checkpoint() gave, not {brief(saved)}"
            return Err(tag_error(tag, f"the checkpoint {problem}"))
        fields: Checkpoint = {name: _plain(value) for name, value in saved.items()}
        fault = _damage(fields) or self._mismatch(fields, same_data)
        if fault:
            return Err(tag_error(tag, f"the checkpoint {fault}"))
        return Ok(fields["steps_done"])

    def _last_epoch(self, done: int) -> tuple[int, Epoch]:
        number = max(done - 1, 0) // self.schedule.steps
        return number, self.schedule.epoch(number)

    def _settings(self, portable: Callable[[int], object]) -> Checkpoint:
        loader = self.schedule.loader
        return {
            "size": portable(loader.dataset.size),
            "batch_size": portable(loader.batch_size),
            "shuffle": loader.shuffle,
            "seed": portable(loader.seed),
            "drop_last": loader.drop_last,
            "samples_per_epoch": portable(self.schedule.samples_per_epoch),
        }

    def _mismatch(self, saved: Checkpoint, same_data: bool) -> str | None:
        version, done = saved["format"], saved["steps_done"]
        portable = format_1.portable if version == 1 else _portable
        for name, ours in self._settings(portable).items():
            if saved[name] != ours:
                return (
                    f"has {name} {brief(saved[name])}, but this run has {brief(ours)}; "
                    "resume with the dataset and settings that it was saved with"
                )
        # The sum comes before the order, as a damaged position could replay for ever.
        if saved[_SUM[version]] != _sum(_seal(saved, version), done, version):
            sealed = ", ".join(_SEALED[version])
            return (
                f"is damaged: {_SUM[version]!r} does not match the rest ({sealed}, "
                "steps_done); restore an intact one"
            )
        if version > 1 and same_data:
            theirs = Fingerprint(*(saved[name] for name in Fingerprint._fields))
            difference = self.fingerprint.difference(theirs)
            if difference:
                return (
                    f"was saved on other data: {difference}; resume on the data that "
                    "it was saved with, or accept this data with same_data=False"
                )
        number, epoch = self._last_epoch(done)
        if version == 1:
            order: object = format_1.digest(epoch.order)
        else:
            order = self.writer(number, epoch)(done)["order"]
        if saved["order"] != order:
            return (
                "has another 'order' than this run gives that epoch; resume with the "
                "sampler that it was saved with, drawing only from its rng"
            )
        return None


def _checkpoint(fields: Checkpoint, seal: int, done: int) -> Checkpoint:
    saved = fields.copy()
    saved["steps_done"] = done
    saved["checksum"] = _sum(seal, done, FORMAT)
    return saved


def _portable(number: int) -> int:
    """A number that JSON readers and array stores may round is stored as its hash."""
    if number < 2**53:
        return number
    return int.from_bytes(derive_bytes(6, "number", number), "little") | 2**52


def _seal(fields: Saved, version: int) -> int:
    return zlib.crc32(json.dumps([fields[name] for name in _SEALED[version]]).encode())


def _sum(seal: int, done: int, version: int) -> int:
    return zlib.crc32(b"%d" % done, seal) & _SUM_BITS[version]


def _plain(value: Any) -> object:
    """A NumPy, PyTorch or JAX scalar as the Python value that it holds."""
    if framework_of(value) and value.ndim == 0:
        return value.item()
    return str(value) if isinstance(value, str) else value


def _damage(saved: Checkpoint) -> str | None:
    version = saved.get("format")
    if type(version) is int and version > FORMAT:
        return (
            f"has format {brief(version)}, and this version reads up to format "
            f"{FORMAT}; upgrade runtime_train"
        )
    if type(version) is not int or version < 1:
        version = FORMAT  # whose first field, "format", is then refused
    for name in (*_SEALED[version], "steps_done", _SUM[version]):
        if name not in saved:
            return (
                f"has no field {name!r} among {brief(list(saved))}; "
                "pass all that checkpoint() gave"
            )
        if not _well_formed(name, saved[name], version):
            return (
                f"is damaged: its field {name!r} is {brief(saved[name])}; "
                "restore an intact one"
            )
    return None


def _well_formed(name: str, value: object, version: int) -> bool:
    if name in _FLAGS:
        return type(value) is bool
    if type(value) is str:
        return version == 1 and name in format_1.TEXT_FIELDS
    least = 1 if name == "format" else 0
    return type(value) is int and least <= value < 2**63
