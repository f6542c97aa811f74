"""Ignite, resumed from any checkpoint, trains on what it would have."""

import inspect
import json
import random
from pathlib import Path

import pytest
import torch
from ignite.engine import DeterministicEngine, Engine, Events
from ignite.handlers import Checkpoint
from torch.utils import data

from runtime_train.pytorch import ReplayDataLoader

from .jobs import WAYS, Noisy, earlier_programs, launch, passes

pytestmark = pytest.mark.filterwarnings("ignore")

HAS_MAX_ITERS = "max_iters" in inspect.signature(Engine.run).parameters  # not in 0.5.1


def with_a_sampler(way, seed):
    if way != "replay":
        return launch(way, seed=seed)
    torch.manual_seed(seed)
    return ReplayDataLoader(
        Noisy(), 4, sampler=data.DistributedSampler(range(10), 1, 0)
    )


def train(loader, state=None, *, kind=Engine, saves=True, sets_epoch=False, **limit):
    """The batches trained on, and each checkpoint with how many came before it."""
    trained, saved = [], []
    engine = kind(lambda _, batch: trained.append(batch.tolist()))
    objects = {"trainer": engine, "loader": loader} if saves else {"trainer": engine}
    if sets_epoch:  # as gatle-ignite does, counting from 1
        engine.add_event_handler(
            Events.EPOCH_STARTED, lambda: loader.sampler.set_epoch(engine.state.epoch)
        )

    @engine.on(Events.ITERATION_COMPLETED | Events.EPOCH_COMPLETED)
    def save():
        parts = {name: each.state_dict() for name, each in objects.items()}
        saved.append((engine.state.iteration, parts))

    if state:
        Checkpoint.load_objects(objects, state)
    engine.run(loader, **limit)
    return trained, saved


@pytest.mark.parametrize("saves", [True, False], ids=["saved", "unsaved"])
@pytest.mark.parametrize("sets_epoch", [False, True], ids=["", "set_epoch"])
@pytest.mark.parametrize("kind", [Engine, DeterministicEngine])
@pytest.mark.parametrize(
    "limit",
    [
        {"max_epochs": 4},
        *([{"max_iters": 11}] if HAS_MAX_ITERS else []),
        {"max_epochs": 5, "epoch_length": 2},
        {"max_epochs": 3, "epoch_length": 4},
    ],
    ids=str,
)
def test_any_resume_and_a_chain_of_them_is_exact(way, limit, kind, sets_epoch, saves):
    options = {"kind": kind, "sets_epoch": sets_epoch, "saves": saves, **limit}
    whole, saved = train(with_a_sampler(way, 0), **options)
    by_hand = with_a_sampler(way, 0)
    if kind is DeterministicEngine:  # whose own seed fixes the loader's
        torch.manual_seed(torch.randint(10**9, (1,)))
    by_hand = passes(by_hand, 6)[3 * sets_epoch :]
    assert whole == by_hand[: len(whole)]
    seed = int(saves)  # a state brings its seed; without one, the program must
    for done, state in saved:
        if done < len(whole):
            assert train(with_a_sampler(way, seed), state, **options)[0] == whole[done:]
    done, state = saved[1]
    while done < len(whole):
        trained, later = train(with_a_sampler(way, seed), state, **options)
        assert trained == whole[done:], done
        done, state = later[min(2, len(later) - 1)]


@pytest.mark.parametrize("way", ["replay", "config"])
def test_a_resume_in_mid_epoch_with_no_seed_and_no_state_is_an_error(way):
    _, saved = train(launch(way), saves=False, max_epochs=2)
    torch.default_generator.seed()
    with pytest.raises(ValueError, match="add the loader to the objects"):
        train(WAYS[way](Noisy(), 4, True), saved[0][1], saves=False, max_epochs=2)


def test_a_checkpoint_of_release_0_1_resumes_to_the_same_batches():
    stored = json.loads((Path(__file__).parent / "stored" / "0.1.0.json").read_text())
    trainer = {"epoch_length": 3, "max_epochs": 3, "iteration": 4}
    state = {"trainer": trainer, "loader": stored["config"]["state"]}
    trained, _ = train(earlier_programs()["config"](), state)
    assert trained == stored["config"]["batches"]


def test_a_pass_before_the_run_shifts_a_resume_with_no_state_as_it_did_the_run(way):
    def job(state=None):
        loader = launch(way)
        list(loader)
        return train(loader, state, saves=False, max_epochs=3)

    whole, saved = job()
    assert whole == passes(launch(way), 4)[3:]
    for done, state in saved[:-2]:
        assert job(state)[0] == whole[done:]


def test_an_engine_that_was_terminated_goes_on_in_mid_epoch(way):
    loader, trained = launch(way), []
    engine = Engine(lambda _, batch: trained.append(batch.tolist()))
    engine.add_event_handler(Events.ITERATION_COMPLETED(once=4), engine.terminate)
    limit = {"max_iters": 9} if HAS_MAX_ITERS else {"max_epochs": 3}
    for _ in range(2):
        engine.run(loader, **limit)
    count = 9 if HAS_MAX_ITERS else 7  # by epochs, Ignite counts the cut one as done
    assert trained == passes(launch(way), 3)[:count]


def test_a_loader_that_is_swapped_in_starts_at_its_top(way):
    trained = []
    engine = Engine(lambda _, batch: trained.append(batch.tolist()))
    swap = Events.ITERATION_COMPLETED(once=2)
    engine.add_event_handler(swap, lambda: engine.set_data(launch(way)))
    engine.run([torch.zeros(1)] * 5)
    assert trained[2:] == passes(launch(way), 1)


def test_an_evaluator_gets_a_whole_epoch_each_time(way):
    loader, seen = launch(way), []
    engine = Engine(lambda _, batch: seen.append(batch.tolist()))
    for _ in range(3):
        engine.run(loader)
    assert seen == passes(launch(way), 3)


def test_an_evaluator_on_the_training_loader_moves_nothing(way):
    loader, trained, scored = launch(way), [], []
    trainer = Engine(lambda _, batch: trained.append(batch.tolist()))
    evaluator = Engine(lambda _, batch: scored.append(len(batch)))
    trainer.add_event_handler(Events.EPOCH_COMPLETED, lambda: evaluator.run(loader))
    trainer.run(loader, max_epochs=3)
    assert (trained, scored) == (passes(launch(way), 3), [4, 4, 2] * 3)


@pytest.mark.parametrize("way", ["replay", "config"])
def test_an_unshuffled_loader_replays_for_a_trainer_and_not_for_an_evaluator(way):
    def twice(**limit):
        loader, seen = launch(way, shuffle=False), []
        engine = Engine(lambda _, batch: seen.append(batch.tolist()))
        engine.add_event_handler(Events.EPOCH_STARTED, lambda: random.seed(0))
        while len(seen) < 6:
            engine.run(loader, **limit)
        return seen[:3] == seen[3:]

    assert (twice(), twice(max_epochs=2)) == (True, False)


@pytest.mark.parametrize("event", [Events.STARTED, Events.EPOCH_STARTED])
def test_an_evaluator_that_runs_first_leaves_a_loaded_state_to_the_trainer(way, event):
    whole, saved = train(launch(way), max_epochs=2)

    def scoring(step):
        trainer = Engine(step)
        trainer.add_event_handler(event, lambda: Engine(lambda *_: None).run(loader))
        return trainer

    loader = launch(way)
    assert train(loader, saved[0][1], kind=scoring, max_epochs=2)[0] == whole[1:]
