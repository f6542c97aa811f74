"""Generated programs, held to a plain model of the position.

Wherever a program is, a saved state resumes at the model's place, or the save raises.
"""

import copy
import pickle
from functools import cache

import pytest
import torch
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, rule

from runtime_train.pytorch import engine, position

from . import programs
from .jobs import WAYS, launch, lists
from .programs import BARS, WORKERS, look, loop

STEPS = 3


class Model:
    """A place is the number of batches before it."""

    def __init__(self):
        self.load(0)
        self.waiting = False

    def load(self, place):
        self.following = self.saved = place
        self.waiting, self.peeked, self.chosen = True, False, None

    def read(self, count, in_a_for=True):
        """The places of a pass that asks for `count` batches, or for all."""
        end = self.following // STEPS * STEPS + STEPS
        places = range(self.following, end)[:count]
        is_peek = count == 1 and not self.peeked
        if in_a_for or not is_peek:
            self.saved = places.stop
        if not is_peek:
            self.following, self.waiting = end, False
        self.peeked = count == 1
        return places

    def set_epoch(self, epoch):
        if not self.waiting or (self.peeked and self.chosen not in (None, epoch)):
            self.load(epoch * STEPS)
            self.waiting = False
        self.chosen = epoch


@cache
def unbroken(way):
    return [batch.tolist() for _, each in launch(way).epochs(60) for batch in each]


def resumed(way, state):
    loader = launch(way, seed=1)
    loader.load_state_dict(state)
    return loader


class Programs(RuleBasedStateMachine):
    @initialize(way=st.sampled_from(list(WAYS)), num_workers=WORKERS)
    def build(self, way, num_workers):
        self.way, self.whole, self.model = way, unbroken(way), Model()
        self.loader = launch(way, num_workers=num_workers)
        self.loader.state_dict()  # its first use

    def assert_saved_at(self, place):
        assert look(resumed(self.way, self.loader.state_dict())) == self.whole[place]

    def assert_read(self, batches, places):
        assert batches == [self.whole[place] for place in places]

    @invariant()
    def a_save_resumes_at_the_models_place(self):
        self.assert_saved_at(self.model.saved)

    @rule(stop=st.sampled_from([None, 1, 2]), bar=BARS)
    def a_pass_that_saves_at_every_step(self, stop, bar):
        places = self.model.read(stop)
        after = iter(places)
        body = lambda: self.assert_saved_at(next(after) + 1)  # noqa: E731
        self.assert_read(loop(self.loader, stop, bar, body), places)

    @rule()
    def a_look(self):
        self.assert_read([look(self.loader)], self.model.read(1, in_a_for=False))

    @rule(bar=BARS, driven=st.booleans())
    def inner_passes(self, bar, driven):
        """They move nothing, each is new, and a resumed job's are the same."""

        def job(loader, epoch):
            steps = []

            def body():
                inner = [look(loader), *lists(loader)]
                assert sum(map(len, inner[1:])) == 10
                steps.append((inner, loader.state_dict()))

            if not driven:
                return loop(loader, None, bar, body), steps
            each = loader.epochs(epoch + 1)
            return [b for _, bs in each for b in loop(bs, None, bar, body)], steps

        if driven:
            self.a_load(self.model.saved)
        places = self.model.read(None)
        batches, steps = job(self.loader, places[0] // STEPS)
        self.assert_read(batches, places)
        firsts = [str(batch) for inner, _ in steps for batch in inner[:2]]
        assert len(set(firsts)) == len(firsts)
        if len(steps) > 1:
            again = job(resumed(self.way, steps[0][1]), places[0] // STEPS)
            assert again == (batches[1:], steps[1:])

    @rule()
    def zipped(self):
        places, seen = self.model.read(None), []
        for first, _ in zip(self.loader, self.loader, strict=False):
            seen.append(first.tolist())
            if len(seen) < STEPS:
                with pytest.raises(RuntimeError, match="two passes"):
                    self.loader.state_dict()
        self.assert_read(seen, places)

    @rule(epoch=st.integers(0, 9))
    def set_epoch(self, epoch):
        self.loader.set_epoch(epoch)
        self.model.set_epoch(epoch)

    @rule(seed=st.integers(0, 2))
    def reseeding(self, seed):
        torch.manual_seed(seed)

    @rule(place=st.integers(0, 12))
    def a_load(self, place):
        source = launch(self.way)
        batches = (batch for _, each in source.epochs(60) for batch in each)
        list(zip(range(place), batches, strict=False))
        self.loader.load_state_dict(source.state_dict())
        self.model.load(place)

    @rule(how=st.sampled_from(["copy", "deepcopy", "pickle"]))
    def a_copy(self, how):
        if how == "pickle":
            self.loader = pickle.loads(pickle.dumps(self.loader))
        else:
            self.loader = getattr(copy, how)(self.loader)
        self.model.load(self.model.saved)
        self.model.waiting = self.model.saved > 0


def test_a_save_and_a_load_go_on_as_the_unbroken_program_does():
    programs.run(Programs, 80)


Position = position.Position
FAULTS = {
    "inner passes move": (engine.Pass, "_is_inner", lambda batches: False),
    "inner passes repeat": (Position, "begin_inner", lambda self: self),
    "a look is saved": (Position, "drop_peek", lambda self, start: self),
    "a break is forgotten": (Position, "saved", Position.settled),
    "a second pass is lost": (engine.Pass, "would_be_lost", False),
    "a load does not wait": (Position, "load", lambda self, to, _=0: self.jump(to)),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_it_catches_a_planted_fault(fault, monkeypatch):
    monkeypatch.setattr(*FAULTS[fault])
    programs.assert_caught(Programs)
