"""Ignite: a pass that begins where its engine, here called the runner, is.

A runner keeps one iterator across its own epochs, which need not be the data's, and
its checkpoints hold a loader's state only if the user asks.
"""

from typing import Any
from weakref import WeakKeyDictionary

import torch
from ignite.engine import DeterministicEngine
from ignite.engine import Engine as Runner
from ignite.engine.deterministic import ReproducibleBatchSampler

from ..engine import Engine, Pass
from ..position import Place
from . import callers

# The epoch that each runner's loaders were in at its iteration 0.
_first_epochs: WeakKeyDictionary[Runner, WeakKeyDictionary[Engine[Any], int]]
_first_epochs = WeakKeyDictionary()


def users_batch_sampler(loader: object) -> object:
    """The one that a `DeterministicEngine` wrapped, if this is its rebuilt loader."""
    wrapper = getattr(loader, "batch_sampler", None)
    is_rebuilt = isinstance(wrapper, ReproducibleBatchSampler)
    return getattr(wrapper, "batch_sampler", None) if is_rebuilt else wrapper


def pass_for(runner: Runner, engine: Engine[Any]) -> Pass | None:
    """The pass that a runner is asking for, unless it is an ordinary one."""
    state = runner.state
    loader = state.dataloader = engine.loader()
    if state.max_epochs != 1 or state.iteration:  # an evaluator runs one epoch
        engine.replay()
    if engine.replays and isinstance(runner, DeterministicEngine):
        # It has reseeded the global generator from its epoch, which a resume changes.
        engine.replay(torch.Generator().manual_seed(state.seed or 0))
    runners = (each for each in callers.running("ignite") if isinstance(each, Runner))
    if any(each is not runner and each.state.dataloader is loader for each in runners):
        return Pass(engine, is_inner=True)
    if engine.is_driven or engine.is_in_loop() or not engine.replays:
        return None
    if callers.calling_object("ignite", "_setup_engine") is not None:  # a run begins
        _catch_up(runner, engine)
    start = engine.following
    has_batch_sampler = getattr(loader, "batch_sampler", None) is not None
    if not has_batch_sampler and callers.calling_object("ignite", "_from_iteration"):
        skipped = state.iteration % len(loader)  # type: ignore[arg-type]
        start = Place(start.epoch, max(start.step - skipped, 0))  # it reads past them
    engine.jump(start)
    return Pass(engine, start, owner=runner)


def _catch_up(runner: Runner, engine: Engine[Any]) -> None:
    """Put a loader that was given no state where the runner's count says."""
    done = runner.state.iteration
    firsts = _first_epochs.setdefault(runner, WeakKeyDictionary())
    epochs, step = _in_epochs(done, engine.loader())
    following = engine.following.epoch
    if engine.is_waiting:
        firsts[engine] = following - epochs
        return
    is_known = done > 0 and engine in firsts
    if not is_known:
        told = engine.upcoming.epoch  # the user may number the epochs, even from 1
        firsts[engine] = max(told - (runner.state.epoch - 1), following)
    if step is None and is_known:
        return
    if step is None or (step and not is_known and _order_is_lost(engine)):
        raise ValueError(
            f"the engine resumes at iteration {done}, but its loader cannot tell which "
            "samples it gave before; add the loader to the objects that Checkpoint "
            "saves and loads"
        )
    engine.jump(Place(max(firsts[engine] + epochs, 0), step))


def _order_is_lost(engine: Engine[Any]) -> bool:
    """Whether it comes from a global generator with the 64 bits that it starts with."""
    is_drawn = not engine.seed_is_given and engine.backend.generator is None
    return is_drawn and engine.backend.order_varies and torch.initial_seed() >= 2**32


def _in_epochs(batches: int, loader: Any) -> tuple[int, int | None]:
    """Whole epochs and the rest, which is `None` if the loader has no length."""
    if not batches:
        return 0, 0
    try:
        return divmod(batches, len(loader))
    except TypeError:
        return 0, None
