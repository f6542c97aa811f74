"""Writing and checking a run's checkpoints. `docs/architecture.md` has the formats."""

import hashlib
from collections.abc import Callable, Mapping

import attrs

from .._base.display import brief
from .._base.indices import Order, as_indices
from .._checkpoint.fingerprint import Fingerprint
from .._checkpoint.sealed import Checkpoint, Format, Misfit, read
from .._order.epoch import Computed
from .._order.seeds import derive_bytes
from .._storage.view import view_of
from ..dataset import Dataset
from ..result import Err, Ok, Result, tag_error
from .phases import Phases

_CHANGE = "change_at_"
_SETTINGS = "size", "batch_size", "shuffle", "seed", "drop_last", "samples_per_epoch"
_UNCHANGED = Format(
    number=2,
    fields=(*_SETTINGS, "order", *Fingerprint._fields),
    counter="steps_done",
    flags=("shuffle", "drop_last"),
)
_CHANGED = attrs.evolve(_UNCHANGED, number=3, prefix=_CHANGE)
_FORMAT_1 = attrs.evolve(
    _UNCHANGED,
    number=1,
    fields=(*_SETTINGS, "order"),
    texts=("order", "seed", "batch_size"),
    checksum="crc32",
    bits=32,
)
_THEN = (
    "To leave samples out or add some, build the run as it was and change it with "
    "then(without=...) or then(dataset=...)"
)


class Checkpoints:
    """The checkpoints of some phases. Each digest and fingerprint is taken once."""

    def __init__(self, phases: Phases) -> None:
        self.phases = phases
        self._fingerprints: dict[int, Fingerprint] = {}
        self._latest: dict[range, Callable[[int], Checkpoint]] = {}

    def write(self, done: int) -> Checkpoint:
        """The checkpoint after `done` steps. With none, it covers the first epoch."""
        for reach, write in self._latest.items():
            if done in reach:
                return write(done)
        phases = self.phases
        phase = phases.at(done - 1) if done else phases.all[0]
        epoch, _ = phase.place(max(done - 1, 0))
        changes = self._changes(done)
        write = (_CHANGED if changes else _UNCHANGED).writer(
            {name: _portable(value) for name, value in self._settings().items()}
            | {"order": phase.epochs[epoch].digest()}
            | self._fingerprint(phase.loader.dataset)._asdict()
            | changes
        )
        later = [first for first in phases.firsts[1:] if first >= done]
        stop = min([phase.start_of(epoch + 1), *later])
        self._latest = {range(phase.start_of(epoch) + 1, stop + 1): write}
        return write(done)

    def steps_done(
        self, saved: object, tag: str, same_data: bool = True
    ) -> Result[int]:
        """The position in a checkpoint, or an `Err` that says what does not fit."""
        try:
            record = read(saved, (_FORMAT_1, _UNCHANGED, _CHANGED), "checkpoint()")
            self._require_same_settings(record)
            self._require_same_changes(record)
            self._require_same_samples(record, same_data)
        except Misfit as misfit:
            return Err(tag_error(tag, f"the checkpoint {misfit}"))
        return Ok(record["steps_done"])

    def _settings(self) -> Checkpoint:
        first = self.phases.all[0]
        loader = first.loader
        values = loader.batch_size, loader.shuffle, loader.seed, loader.drop_last
        counted = loader.dataset.size, *values, first.epochs.count
        return dict(zip(_SETTINGS, counted, strict=True))

    def _changes(self, done: int) -> Checkpoint:
        past = (phase for phase in self.phases.all[1:] if phase.first < done)
        return {f"{_CHANGE}{phase.first}": phase.digest for phase in past}

    def _fingerprint(self, dataset: Dataset[object]) -> Fingerprint:
        if id(dataset) not in self._fingerprints:
            self._fingerprints[id(dataset)] = view_of(dataset).fingerprint()
        return self._fingerprints[id(dataset)]

    def _require_same_settings(self, saved: Mapping[str, object]) -> None:
        portable = _portable_1 if saved["format"] == 1 else _portable
        for name, value in self._settings().items():
            if saved[name] != portable(value):
                advice = (
                    _THEN if name == "size" else "Run.then changes it from a step on"
                )
                raise Misfit(
                    f"has {name} {brief(saved[name])}, but this run has "
                    f"{brief(portable(value))}; resume with the dataset and settings "
                    f"that the run began with. {advice}"
                )

    def _require_same_changes(self, saved: Checkpoint) -> None:
        done = saved["steps_done"]
        ours = self._changes(done)
        theirs = {name: saved[name] for name in saved if name.startswith(_CHANGE)}
        differing = (name for name, _ in ours.items() ^ theirs.items())
        name = min(differing, key=lambda name: (len(name), name), default=None)
        if name is None:
            return
        how = "with another change there"
        if name not in ours:
            how = "with a change there that this run lacks"
        elif name not in theirs:
            how = "without this run's change there"
        raise Misfit(
            f"parts from this run at step {name.removeprefix(_CHANGE)}: it was saved "
            f"{how}; call then as the run that saved it did, and make any new change "
            f"at step {done} or later"
        )

    def _require_same_samples(self, saved: Checkpoint, same_data: bool) -> None:
        done = saved["steps_done"]
        if saved["format"] == 1:
            first = self.phases.all[0]
            order: object = _digest_1(
                first.epochs[first.place(max(done - 1, 0))[0]].order
            )
        else:
            ours = self.write(done)
            order = ours["order"]
            difference = Fingerprint.of(ours).difference(Fingerprint.of(saved))
            if difference and same_data:
                since = self._data_since(done)
                raise Misfit(
                    f"was saved on other data{since}: {difference}; resume on the data "
                    "that it was saved with. same_data=False is for samples that were "
                    "mended in place: if any has moved, as packing again moves them, "
                    f"some would be trained twice and others never. {_THEN}"
                )
        if saved["order"] != order:
            raise Misfit(
                "has another 'order' than this run gives that epoch; resume with the "
                "sampler that it was saved with, drawing only from its rng. "
                "then(sampler=...) changes it from a step on"
            )

    def _data_since(self, done: int) -> str:
        dataset = self.phases.at(max(done - 1, 0)).loader.dataset
        first = next(p.first for p in self.phases.all if p.loader.dataset is dataset)
        return f" from step {first} on" if first else ""


def _portable(number: int) -> int:
    """A number that JSON readers and array stores may round is stored as its hash."""
    if number < 2**53:
        return number
    return int.from_bytes(derive_bytes(6, "number", number), "little") | 2**52


def _portable_1(number: int) -> int | str:
    return number if number < 2**53 else derive_bytes(16, "number", number).hex()


def _digest_1(order: Order | Computed) -> str | None:
    """The start of the SHA-256 of the indices as little-endian 64-bit integers."""
    if isinstance(order, Computed):  # no run of format 1 had one, and it may be vast
        return None
    sha256 = hashlib.sha256()
    for at in range(0, len(order), 2**16):
        sha256.update(as_indices(order[at : at + 2**16]).astype("<i8").data)
    return sha256.hexdigest()[:32]
