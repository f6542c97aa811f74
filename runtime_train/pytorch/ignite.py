"""Ignite: a pass that begins where the engine is.

An engine keeps one iterator across its own epochs, which need not be the data's, and
its checkpoints hold a loader's state only if the user asks.
"""

from typing import Any

from ignite.engine import Engine
from ignite.engine.deterministic import ReproducibleBatchSampler

from .._run.position import Place
from . import callers
from .replay_loader import ReplayDataLoader, loader_over
from .replaying import Pass, Replaying


def pass_for(engine: Engine, given: Replaying[Any]) -> Pass[Any]:
    """The pass that an engine is asking a loader for."""
    loader = _original(given)
    engine.state.dataloader = loader
    loader._prepare()
    position = loader._position
    if position.is_new:
        position.jump(_derived(engine, loader))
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


def _derived(engine: Engine, loader: Replaying[Any]) -> Place:
    """Where the engine's count of iterations puts a loader that was given no state."""
    first = 0
    told = loader._position.upcoming.epoch
    if told:  # the user numbers the epochs, perhaps from 1
        first = max(told - (engine.state.epoch - 1), 0)
    if not engine.state.iteration:
        return Place(first)
    try:
        epoch, step = divmod(engine.state.iteration, len(loader))
    except TypeError:  # it has no length
        epoch, step = 0, None
    if step is None or (step and loader._seed_is_lost):
        raise ValueError(
            f"the engine resumes at iteration {engine.state.iteration}, but its loader "
            "cannot tell which samples it gave before; add the loader to the objects "
            "that Checkpoint saves and loads"
        )
    return Place(first + epoch, step)
