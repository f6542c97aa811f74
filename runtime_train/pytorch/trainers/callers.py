"""Who is calling, for the trainers that have no hook to say so."""

import sys
import traceback
from collections.abc import Iterator
from types import FrameType
from typing import Any

from ..._base.floors import require_floor

_NEAREST = 4  # frames; a trainer further up is running other code, not the loader
_LIGHTNING = {"lightning", "lightning_fabric", "pytorch_lightning"}
_TUNERS = "lightning.pytorch.tuner.", "pytorch_lightning.tuner."
_TRAINERS = {"accelerate", "gatle_ignite", "ignite", "transformers", *_LIGHTNING}


def calling_frame(module: str, *functions: str) -> FrameType | None:
    """The nearest frame outside this package, if it is one of these functions'."""
    frame = _outside()
    for _ in range(_NEAREST):
        if frame is None or _package(frame) != module:
            return None
        if frame.f_code.co_name in functions:
            return frame
        frame = frame.f_back
    return None


def calling_object(module: str, *methods: str) -> Any:
    """The object in `module` that is calling from one of these methods, or `None`."""
    frame = calling_frame(module, *methods)
    if frame is None:
        return None
    return frame.f_locals.get("self")


def running(module: str) -> list[object]:
    """The objects in `module` whose methods are anywhere on the stack."""
    return [each.f_locals.get("self") for each in _stack() if _package(each) == module]


def packages() -> set[str]:
    """Those whose code is anywhere on the stack."""
    return set(map(_package, _stack()))


def is_tuning() -> bool:
    """Whether Lightning's `Tuner` is trying settings, with every callback taken off."""
    return any(_module(frame).startswith(_TUNERS) for frame in _stack())


def refuse_old_lightning() -> None:
    """Raise if one is reading a batch. Raised any sooner, it would hide the error."""
    for package in _LIGHTNING & packages():
        require_floor(package)


def refuse_rebuilding() -> None:
    """Raise if Accelerate is taking a loader apart to make a plain one of it."""
    if calling_frame("accelerate", "skip_first_batches", "prepare_data_loader"):
        raise RuntimeError(
            "Accelerate is rebuilding this loader as a plain one, which would not "
            "replay. Call accelerator.prepare and no skip_first_batches, as load_state "
            "resumes it; with Hugging Face's Trainer, mix in "
            "runtime_train.pytorch.transformers.Replayable"
        )


def is_a_trainer() -> bool:
    """Whether the nearest code outside this package is a trainer's."""
    frame = _outside()
    return frame is not None and _package(frame) in _TRAINERS


def _outside() -> FrameType | None:
    return next((each for each in _stack() if _package(each) != "runtime_train"), None)


def _stack() -> Iterator[FrameType]:
    return (frame for frame, _ in traceback.walk_stack(sys._getframe(1)))


def _module(frame: FrameType) -> str:
    return str(frame.f_globals.get("__name__"))


def _package(frame: FrameType) -> str:
    return _module(frame).partition(".")[0]
