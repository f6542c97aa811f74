"""Where trainers reach into a loader. A trainer's own file is imported only then."""

import sys
from typing import Any
from weakref import WeakValueDictionary

from torch.utils import data

from ..._base.floors import require_floor
from ..engine import Pass, PassHook, engine_of
from . import callers

_CONTEXT: Any = data.DataLoader.multiprocessing_context

# The loader last built with each, which Ignite's `DeterministicEngine` builds again.
by_batch_sampler: WeakValueDictionary[int, Any] = WeakValueDictionary()


def trainers_pass(loader: object) -> Pass | None:
    """The pass that a trainer is asking for, if it is one that must be placed."""
    if callers.is_tuning():
        return Pass(engine_of(loader), is_inner=True)
    runner = callers.calling_object(
        "ignite", "_setup_dataloader_iter", "_from_iteration"
    )
    if runner is None:
        return None
    require_floor("ignite")
    from . import ignite

    given = ignite.users_batch_sampler(loader)
    return ignite.pass_for(runner, engine_of(by_batch_sampler.get(id(given), loader)))


def hook_for_a_run(has_fillers: bool) -> PassHook | None:
    """What Accelerate needs of a `TorchLoader` during a pass, if it is in use."""
    if "accelerate" not in sys.modules:
        return None
    from . import accelerate

    return accelerate.hook_for_a_run(has_fillers)


class Preparable:
    """A PyTorch loader that Accelerate prepares in place, and cannot take apart."""

    @property
    def multiprocessing_context(self) -> Any:
        callers.refuse_rebuilding()
        return _CONTEXT.fget(self)

    @multiprocessing_context.setter
    def multiprocessing_context(self, context: Any) -> None:
        _CONTEXT.fset(self, context)

    @property
    def _is_accelerate_prepared(self) -> bool:
        """`Accelerator.prepare` asks this, and rebuilds the loader unless it is."""
        frame = callers.calling_frame("accelerate", "prepare_data_loader")
        if frame is not None and "self" in frame.f_locals:
            from . import accelerate

            given = frame.f_locals
            accelerate.prepare(self, given["self"], given["device_placement"])
        return engine_of(self).backend.preparation is not None

    @_is_accelerate_prepared.setter
    def _is_accelerate_prepared(self, prepared: bool) -> None:
        pass
