"""Lightning's entry points, which it loads in every program, whatever its version.

They lie outside the package, so that a program with no loader of ours imports none of
it. A loader may be imported and built after the `Trainer`, so the callback is always
added, and `runtime_train.pytorch.trainers.lightning` does its work.
"""

import sys
import traceback
from functools import cached_property, partialmethod
from importlib import import_module
from typing import Any
from weakref import WeakValueDictionary

CHECKPOINT_KEY = "runtime_train"

# The "trainer" that is running, and the "fabric" that was built last.
running: WeakValueDictionary[str, Any] = WeakValueDictionary()


class _Forwarding:
    """Passes hooks on once the loaders are imported, or a checkpoint holds one's."""

    @cached_property
    def _hooks(self) -> Any:
        return import_module("runtime_train.pytorch.trainers.lightning").Hooks()

    def _forward(self, hook: str, trainer: Any, module: object, *more: object) -> None:
        if "runtime_train.pytorch" in sys.modules:
            getattr(self._hooks, hook)(trainer, *more)

    def setup(self, trainer: Any, module: object, stage: str) -> None:
        running["trainer"] = trainer
        self._forward("setup", trainer, module, stage)

    def teardown(self, trainer: Any, module: object, stage: object) -> None:
        running.pop("trainer", None)
        self._forward("on_train_end", trainer, module)

    def on_load_checkpoint(self, trainer: Any, module: object, checkpoint: Any) -> None:
        if trainer.state.fn == "fit" and _is_ours(checkpoint):
            self._hooks.on_load_checkpoint(checkpoint)

    on_exception = teardown
    on_train_start = partialmethod(_forward, "on_train_start")
    on_train_epoch_start = partialmethod(_forward, "on_train_epoch_start")
    on_train_batch_start = partialmethod(_forward, "on_train_batch_start")
    on_train_batch_end = partialmethod(_forward, "on_train_batch_end")
    on_train_epoch_end = partialmethod(_forward, "on_train_epoch_end")
    on_train_end = partialmethod(_forward, "on_train_end")
    on_save_checkpoint = partialmethod(_forward, "on_save_checkpoint")


def _is_ours(checkpoint: dict[str, Any]) -> bool:
    """Whether it has our key or, as release 0.1.0 wrote it, only a run's state."""
    fit_loop = checkpoint.get("loops", {}).get("fit_loop", {})
    states = fit_loop.get("state_dict", {}).get("combined_loader", [])
    return CHECKPOINT_KEY in checkpoint or any(
        isinstance(state, dict) and {"steps_done", "order"} <= state.keys()
        for state in states
    )


def _callback(package: str) -> object:
    base = import_module(package).Callback
    pickling = {"__reduce__": lambda _: (_callback, (package,))}
    return type("Replay", (_Forwarding, base), pickling)()


def for_lightning() -> object:
    """The entry point `lightning.pytorch.callbacks_factory`."""
    return _callback("lightning.pytorch")


def for_pytorch_lightning() -> object:
    """The entry point `pytorch_lightning.callbacks_factory`."""
    return _callback("pytorch_lightning")


def for_fabric() -> list[object]:
    """The entry point for Fabric's callbacks. It adds none, but notes the `Fabric`."""
    for frame, _ in traceback.walk_stack(None):
        if frame.f_code.co_qualname == "Fabric.__init__":
            running["fabric"] = frame.f_locals["self"]
    return []
