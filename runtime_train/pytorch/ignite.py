"""Ignite: a pass that begins where the engine is.

An engine keeps one iterator across its own epochs, which need not be the data's, and
its checkpoints hold a loader's state only if the user asks.
"""

from typing import Any
from weakref import WeakKeyDictionary

from ignite.engine import Engine
from ignite.engine.deterministic import ReproducibleBatchSampler

from . import callers
from .position import Place
from .replay_loader import ReplayDataLoader, loader_over
from .replaying import Pass, Replaying

# The epoch that each engine's loaders were in at its iteration 0.
_first_epochs: WeakKeyDictionary[Engine, WeakKeyDictionary[Replaying[Any], int]]
_first_epochs = WeakKeyDictionary()


def pass_for(engine: Engine, given: Replaying[Any]) -> Pass[Any]:
    """The pass that an engine is asking a loader for."""
    loader = _original(given)
    engine.state.dataloader = loader
    loader._prepare()
    position = loader._position
    if callers.calling_object("ignite", "_setup_engine") is not None:  # a run begins
        _catch_up(engine, loader)
    start = position.following
    if _fast_forwards(loader):
        skipped = engine.state.iteration % len(loader)
        start = Place(start.epoch, max(start.step - skipped, 0))
    position.jump(start)
    batches = Pass(loader, start)
    position.ignore_suggestions(batches.visit)  # the engine's epochs are its own
    return batches


def _original(loader: Replaying[Any]) -> Replaying[Any]:
    """The user's loader, if this is a `DeterministicEngine`'s rebuilding of it."""
    batch_sampler = getattr(loader, "batch_sampler", None)
    if isinstance(batch_sampler, ReproducibleBatchSampler):
        return loader_over(batch_sampler.batch_sampler) or loader
    return loader


def _fast_forwards(loader: Replaying[Any]) -> bool:
    """Whether a `DeterministicEngine` will now read past the batches it has had."""
    if isinstance(loader, ReplayDataLoader) and loader.batch_sampler is not None:
        return False
    return callers.calling_object("ignite", "_from_iteration") is not None


def _catch_up(engine: Engine, loader: Replaying[Any]) -> None:
    """Put a loader that was given no state where the engine's count says."""
    position, done = loader._position, engine.state.iteration
    firsts = _first_epochs.setdefault(engine, WeakKeyDictionary())
    epochs, step = _in_epochs(done, loader)
    if position.is_loaded:
        firsts[loader] = position.following.epoch - epochs
        return
    is_known = done > 0 and loader in firsts
    if not is_known:
        told = position.upcoming.epoch  # the user may number the epochs, even from 1
        firsts[loader] = max(told - (engine.state.epoch - 1), position.following.epoch)
    if step is None and is_known:
        return
    if step is None or (step and loader._seed_is_lost and not is_known):
        raise ValueError(
            f"the engine resumes at iteration {done}, but its loader cannot tell which "
            "samples it gave before; add the loader to the objects that Checkpoint "
            "saves and loads"
        )
    position.jump(Place(max(firsts[loader] + epochs, 0), step))


def _in_epochs(batches: int, loader: Replaying[Any]) -> tuple[int, int | None]:
    """Whole epochs and the rest, which is `None` if the loader has no length."""
    if not batches:
        return 0, 0
    try:
        return divmod(batches, len(loader))
    except TypeError:
        return 0, None
