"""Generated programs, run on PyTorch's loader and on ours.

One that does not replay gives the same bits. One that does gives batches of the same
sizes, whole epochs of the same samples, and equal draws from equal generators.
"""

import copy
import random
from contextlib import contextmanager

import numpy as np
import pytest
import torch
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, precondition, rule
from torch.utils import data

from runtime_train._seeding.held_generators import HeldGenerators, Seeder
from runtime_train.pytorch import ReplayDataLoader, engine, workers

from . import programs
from .jobs import global_draws, global_states
from .programs import BARS, WORKERS, look, loop

SIZE = 8
ORDERS = {
    "in order": dict,
    "listed": lambda: {"sampler": [5, 0, 3, 3, 1]},
    "sharded": lambda: {"sampler": data.DistributedSampler(range(SIZE), 1, 0, False)},
    "shuffled": lambda: {"shuffle": True},
    "sharded, shuffled": lambda: {
        "sampler": data.DistributedSampler(range(SIZE), 1, 0)
    },
}


class Segmenting:
    """An index, a draw for the image and one for its mask, and global draws."""

    def __init__(self):
        self.reseed(0)

    def reseed(self, seed):
        self.image, self.mask = np.random.default_rng(seed), np.random.default_rng(seed)

    def __len__(self):
        return SIZE

    def __getitem__(self, index):
        return np.array(
            [index, self.image.random(), self.mask.random(), *global_draws()]
        )


def reseed(seed):
    random.seed(seed), np.random.seed(seed), torch.manual_seed(seed)


class Process:
    """A loader, an iterator that is kept, and global generators of their own."""

    def __init__(self, cls, order, own_generator, **options):
        reseed(0)
        generator = torch.Generator().manual_seed(3) if own_generator else None
        self.loader = cls(Segmenting(), 3, generator=generator, **order(), **options)
        self.kept = None
        self.leave()

    def leave(self):
        self.states = random.getstate(), np.random.get_state(), torch.get_rng_state()

    @contextmanager
    def running(self):
        python, numpy, tensor = self.states
        random.setstate(python), np.random.set_state(numpy), torch.set_rng_state(tensor)
        yield
        self.leave()


class Programs(RuleBasedStateMachine):
    at_least_workers = 0

    @initialize(
        order=st.sampled_from(list(ORDERS)),
        own_generator=st.booleans(),
        seed=st.sampled_from([None, None, None, 7]),
        num_workers=WORKERS,
    )
    def build(self, order, own_generator, seed, num_workers):
        options = {"num_workers": max(num_workers, self.at_least_workers)}
        if options["num_workers"]:
            options["multiprocessing_context"] = "fork"
        arguments = ORDERS[order], own_generator
        self.theirs = Process(data.DataLoader, *arguments, **options)
        self.ours = Process(ReplayDataLoader, *arguments, seed=seed, **options)
        self.order, self.has_read = order, False
        self.replays = "shuffled" in order or seed is not None

    def compare(self, program, same_order=False):
        """`program` gives a list of passes, each a list of batches."""
        results = []
        for process in (self.theirs, self.ours):
            with process.running():
                results.append((program(process) or [], global_states()))
        (theirs, _), (ours, _) = results
        self.has_read |= any(ours)
        if not self.replays:
            assert results[1] == results[0]
        for expected, batches in zip(theirs, ours, strict=True):
            assert list(map(len, batches)) == list(map(len, expected))
            rows, wanted = ([*np.concatenate(b or [[]])] for b in (batches, expected))
            assert all(row[1] == row[2] for row in rows)
            got, wanted = [row[0] for row in rows], [row[0] for row in wanted]
            if same_order or "shuffled" not in self.order:
                assert got == wanted
            else:
                assert len(set(got)) == len(got)

    @rule(stop=st.sampled_from([None, None, 1, 2]), bar=BARS)
    def a_pass(self, stop, bar):
        self.compare(lambda process: [loop(process.loader, stop, bar)])

    @rule()
    def a_look(self):
        self.compare(lambda process: [[look(process.loader)]])

    @rule(whole=st.booleans(), bar=BARS)
    def nested_passes(self, whole, bar):
        def program(process):
            inner, loader = [], process.loader
            read = loop if whole else lambda loader: [look(loader)]
            return [loop(loader, 2, bar, lambda: inner.append(read(loader))), *inner]

        self.compare(program)

    @rule()
    def zipped(self):
        def program(process):
            pairs = zip(process.loader, process.loader, strict=True)
            return list(zip(*[(a.tolist(), b.tolist()) for a, b in pairs], strict=True))

        self.compare(program)

    @rule()
    def keep_an_iterator(self):
        self.compare(lambda process: setattr(process, "kept", iter(process.loader)))

    @rule(bar=BARS)
    def read_the_kept_iterator(self, bar):
        if self.ours.kept is None:
            self.keep_an_iterator()
        self.compare(lambda process: [loop(process.kept, 1, bar) for _ in range(2)])

    @precondition(lambda self: "sharded" in self.order)
    @rule(more=st.integers(0, 3))
    def a_pass_of_a_new_epoch(self, more):
        self.epoch = getattr(self, "epoch", 0) + 100 + more

        def program(process):
            process.kept = None
            process.loader.sampler.set_epoch(self.epoch)
            batches = loop(process.loader)
            assert list(process.loader.sampler) == [r[0] for b in batches for r in b]
            return [batches]

        self.compare(program, same_order=True)

    @rule(seed=st.integers(0, 2), held=st.booleans())
    def reseeding(self, seed, held):
        self.compare(lambda p: (p.loader.dataset.reseed if held else reseed)(seed))

    @rule()
    def a_copy(self):
        def program(process):
            process.kept = None
            whole = loop(process.loader)  # so that ours is between epochs too
            process.loader = copy.deepcopy(process.loader)
            return [whole]

        self.compare(program)

    @rule(loads=st.booleans())
    def a_save(self, loads):
        self.compare(lambda process: setattr(process, "kept", None))
        if loads and self.replays:
            self.a_pass(None, "none")
        with self.ours.running():
            if self.has_read and not self.replays:
                with pytest.raises(RuntimeError, match="seed="):
                    self.ours.loader.state_dict()
                return
            state = self.ours.loader.state_dict()
            if loads:
                self.ours.loader.load_state_dict(state)


def test_a_program_means_what_it_means_in_pytorch():
    programs.run(Programs, 80)


def seed_each_apart(held, seed):
    for at, generator in enumerate(held.by_path.values()):
        generator.bit_generator.state = np.random.PCG64(seed + at).state


FAULTS = {
    "equal generators part": (HeldGenerators, "seed", seed_each_apart),
    "evaluation is seeded": (Seeder, "watch", lambda s, *call: s.call(0, *call)),
    "draws go unnoticed": (Seeder, "watch", lambda s, f, *arguments: f(*arguments)),
    "iter draws nothing": (engine.Pass, "start_early", lambda batches: None),
    "a bar closes the pass": (engine.Pass, "close", engine.Pass._end),
    "workers get other seeds": (
        workers._Workers,
        "start",
        lambda w, jobs, _, start=workers._Workers.start: start(
            w, jobs, torch.Generator()
        ),
    ),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_it_catches_a_planted_fault(fault, monkeypatch):
    monkeypatch.setattr(*FAULTS[fault], raising=fault != "a bar closes the pass")
    monkeypatch.setattr(Programs, "at_least_workers", int("workers" in fault))
    programs.assert_caught(Programs)
