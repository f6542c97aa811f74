"""Ignite, resumed from any checkpoint, trains on what it would have."""

import pytest
import torch
from ignite.engine import Engine, Events
from ignite.handlers import Checkpoint

from proofs_as_tests import model
from runtime_train.pytorch import TorchLoader

from .jobs import index_loader


def train(folder, *, start=None, event=None, sets_epoch=False, **limit):
    loader, trained = TorchLoader(index_loader()), []
    engine = Engine(lambda _, batch: trained.append(batch.tolist()))
    objects = {"trainer": engine, "loader": loader}
    if sets_epoch:  # as gatle-ignite does, counting from 1
        engine.add_event_handler(
            Events.EPOCH_STARTED, lambda: loader.sampler.set_epoch(engine.state.epoch)
        )
    if event:
        engine.add_event_handler(event, Checkpoint(objects, folder, n_saved=None))
    if start:
        Checkpoint.load_objects(
            objects, torch.load(folder / f"checkpoint_{start}.pt", weights_only=True)
        )
    engine.run(loader, **limit)
    return trained


@pytest.mark.parametrize("sets_epoch", [False, True])
@pytest.mark.parametrize("limit", [{"max_epochs": 4}, {"max_iters": 11}])
@pytest.mark.parametrize(
    ("event", "every"), [(Events.ITERATION_COMPLETED, 1), (Events.EPOCH_COMPLETED, 3)]
)
def test_resumed_equals_uninterrupted(tmp_path, event, every, limit, sets_epoch):
    whole = train(tmp_path, event=event, sets_epoch=sets_epoch, **limit)
    assert (
        whole
        == model.epochs(index_loader(), 5)[3 * sets_epoch :][
            : limit.get("max_iters", 12)
        ]
    )
    for done in range(every, len(whole), every):
        assert (
            train(tmp_path, start=done, sets_epoch=sets_epoch, **limit) == whole[done:]
        ), done
