"""`Run.then`, for any chain of changes, against a model that lists every index."""

import json
import pickle
from collections import Counter
from fractions import Fraction

import attrs
import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from runtime_train import (
    DataLoader,
    Dataset,
    Run,
    Shard,
    concat,
    in_order,
    mixture,
    reshuffled,
    stack,
)

from . import model
from .strategies import jitter, poisson, runs, seeds
from .test_run_laws import facts
from .test_shard_laws import ranks, world_sizes

SIZES = st.integers(4, 12)
BATCH_SIZES = st.integers(1, 4)


def numbered(size, start=0):
    return Dataset.of_arrays(np.arange(start, start + size))


class Model:
    """A queue of the epoch's indices, from which steps are cut one at a time."""

    def __init__(self, loader, sampler):
        self.loader, self.sampler = loader, sampler
        self.batch_size, self.left_out, self.steps = loader.batch_size, set(), []
        self.shuffled = list(range(loader.dataset.size))
        self.begin(0)

    def begin(self, epoch):
        self.epoch, self.begun, size = epoch, False, self.loader.dataset.size
        if self.sampler:
            whole = DataLoader(self.loader.dataset, 99, seed=self.loader.seed)
            run = Run(whole, list, sampler=self.sampler, epochs=epoch + 1)
            self.queue = list(run[epoch].indices)
            return
        if self.loader.shuffle:
            seed = self.loader.seed
            for _ in range(epoch):
                seed, _ = model.shuffle(seed, range(size))
            _, self.shuffled = model.shuffle(seed, self.shuffled)
        self.queue = list(self.shuffled)

    def settle(self):
        if len(self.queue) < (self.batch_size if self.loader.drop_last else 1):
            self.before = list(self.shuffled)
            self.begin(self.epoch + 1)

    def cut(self):
        batch, self.queue = self.queue[: self.batch_size], self.queue[self.batch_size :]
        epoch, self.begun = self.epoch, True
        self.settle()
        kept = [index for index in batch if index not in self.left_out]
        return epoch, kept, [self.loader.dataset[index] for index in kept]

    def go_to(self, number):
        while len(self.steps) < number:
            self.steps.append(self.cut())

    def then(self, at, batch_size=None, sampler=None, dataset=None, skip=0, without=()):
        self.go_to(at)
        for _ in range(skip):
            self.cut()
        self.batch_size = batch_size or self.batch_size
        if dataset is not None:
            self.loader, self.left_out = (
                attrs.evolve(self.loader, dataset=dataset),
                set(),
            )
        if dataset is not None or sampler is not None:
            self.sampler = sampler or self.sampler
            self.shuffled = list(range(self.loader.dataset.size))
            self.begin(self.epoch + self.begun)
        self.left_out |= set(without)
        self.settle()


@st.composite
def histories(draw):
    """A run of 30 steps, and changes that it takes."""
    size, sampler = draw(SIZES), draw(st.sampled_from([None, reshuffled()]))
    shuffle = sampler is None and draw(st.booleans())
    loader = DataLoader(
        numbered(size), draw(BATCH_SIZES), shuffle, draw(seeds), draw(st.booleans())
    )
    run = Run(loader, list, steps=30, sampler=sampler)
    changes, fixed = [], False
    for at in sorted(draw(st.lists(st.integers(0, 29), max_size=5))):
        change = {"at": at, "skip": draw(st.sampled_from([0, 0, 1, 7]))}
        if draw(st.booleans()):
            change["batch_size"] = draw(BATCH_SIZES)
        kind = draw(st.sampled_from(["", "", "", "dataset", "sampler"]))
        if kind == "dataset":
            size = draw(SIZES)
            change |= {"dataset": numbered(size, 100 * at), "without": []}
        if kind == "sampler" or (kind == "dataset" and fixed):
            order = st.lists(st.integers(0, size - 1), min_size=4, max_size=9)
            given = in_order(draw(order))
            change["sampler"], fixed = lambda *both, given=given: given(*both), True
        if draw(st.booleans()):
            change["without"] = draw(st.lists(st.integers(1, size - 1), max_size=4))
        changes.append(change)
    return run, changes


def changed(run, changes):
    for change in changes:
        run = run.then(**change)
    return run


@settings(max_examples=300)
@given(histories(), st.slices(30))
def test_a_changed_run_has_the_models_steps(history, cut):
    run, changes = history
    plain = Model(run.loader, run.sampler)
    for change in changes:
        plain.then(**change)
    plain.go_to(30)
    run = changed(run, changes)
    for steps in (run[cut], [run[number] for number in range(30)[cut]]):
        got = [(s.epoch, list(s.indices), s.batch[: len(s.indices)]) for s in steps]
        assert got == plain.steps[cut]
    epochs = [epoch for epoch, _, _ in plain.steps]
    assert [s.index for s in run] == [n - epochs.index(e) for n, e in enumerate(epochs)]
    three = attrs.evolve(run, steps=None, epochs=3)
    if epochs[-1] >= 3:
        assert len(three) == sum(epoch < 3 for epoch in epochs)


@given(histories(), world_sizes, st.integers(1, 4), st.sampled_from(["fill", "pad"]))
def test_every_ranks_micro_steps_join_to_the_changed_run(history, size, k, idle):
    run = changed(*history)
    for whole, *steps in zip(run, *ranks(run, size, idle), strict=True):
        micros = [micro for step in steps for micro in step.split(k)]
        real = [x for micro in micros for x in micro.batch[: len(micro.indices)]]
        assert real == whole.batch[: len(whole.indices)]
        assert sum(m.weight for m in micros) == pytest.approx(size * whole.weight)


@given(histories())
def test_the_steps_before_a_change_are_the_same_with_the_same_checkpoints(history):
    run, changes = history
    run = attrs.evolve(run, collate=stack)
    for change in changes:
        before, run, at = run, run.then(**change), change["at"]
        assert list(run[:at]) == list(before[:at])
        for ours, theirs in zip(run[:at], before[:at], strict=True):
            assert ours.checkpoint() == theirs.checkpoint()
            assert model.exact(ours.padded()) == model.exact(theirs.padded())


@given(runs(changed=False), st.data())
def test_a_change_that_changes_nothing_gives_an_equal_run(run, data):
    same = {
        "batch_size": st.just(run.loader.batch_size),
        "dataset": st.just(run.loader.dataset),
        "sampler": st.just(pickle.loads(pickle.dumps(run.sampler))),
        "skip": st.just(0),
        "without": st.just([]),
    }
    change = data.draw(st.fixed_dictionaries({}, optional=same))
    after = run.then(data.draw(st.integers(0, len(run) - 1)), **change)
    assert (after, list(after)) == (run, list(run))


def is_cut_evenly(run):
    return run.sampler is not poisson and not hasattr(run.sampler, "budget")


@given(runs(changed=False).filter(is_cut_evenly), st.integers(1, 9), st.data())
def test_a_new_batch_size_cuts_the_same_stream_with_the_same_transforms(
    run, size, data
):
    loader = attrs.evolve(run.loader, drop_last=False)
    run = attrs.evolve(run, loader=loader, transform=jitter)
    after = run.then(data.draw(st.integers(0, len(run) - 1)), batch_size=size)
    if hasattr(run.sampler, "shares"):  # whose steps are in a random order
        run = attrs.evolve(run, loader=attrs.evolve(loader, batch_size=1))
    stream = iter([sample for step in run for sample in step.batch])
    order = sorted if hasattr(run.sampler, "shares") else list
    for step in after:
        assert order(step.batch) == order(next(stream) for _ in step.batch)
    assert not list(stream)


@given(runs(changed=False), st.data())
def test_without_removes_those_samples_and_moves_no_other(run, data):
    size, at = run.loader.dataset.size, data.draw(st.integers(0, len(run) - 1))
    gone = data.draw(st.sets(st.integers(0, size - 1), max_size=size - 1))
    run = attrs.evolve(run, transform=jitter)
    for before, after in zip(run[at:], run.then(at, without=gone)[at:], strict=True):
        kept = [x for x in before.batch[: len(before.indices)] if x[0] not in gone]
        assert after.batch[: len(after.indices)] == kept
        assert not gone & {index for index, _ in after.batch}
        assert after.weight == bool(kept)


@given(runs(changed=False), st.integers(0, 9), st.data())
def test_skip_leaves_out_what_the_next_steps_would_have_held(run, skip, data):
    at = data.draw(st.integers(0, len(run) - 1))
    after, kept = run.then(at, skip=skip), [*run[:at], *run[at + skip :]]
    assert [step.number for step in after] == list(range(len(kept)))
    assert [(s.epoch, s.batch) for s in after] == [(s.epoch, s.batch) for s in kept]


@st.composite
def mixed(draw):
    """A run of mixtures, and each one's first step, parts and weights."""
    parts = [numbered(draw(st.integers(4, 70)), 100 * part) for part in range(5)]
    count, run, stretches = draw(st.integers(1, 3)), None, []
    for at in sorted({0, *draw(st.lists(st.integers(1, 59), max_size=5))}):
        grows = draw(st.booleans()) and count < 5
        count += grows
        each = st.lists(st.integers(0, 9), min_size=count, max_size=count)
        weights = draw(each.filter(any))
        sampler = mixture(parts[:count], weights, draw(st.none() | st.integers(4, 40)))
        batch_size, dataset = draw(BATCH_SIZES), concat(parts[:count])
        if run is None:
            drop_last = draw(st.booleans())
            loader = DataLoader(dataset, batch_size, False, draw(seeds), drop_last)
            run = Run(loader, list, steps=60, sampler=sampler)
        else:
            dataset = dataset if grows else None
            run = run.then(at, sampler=sampler, dataset=dataset, batch_size=batch_size)
        stretches.append((at, weights))
    return run, parts, stretches


@given(mixed())
def test_across_changes_of_weights_a_part_repeats_nothing_early(case):
    run, parts, _ = case
    times = Counter()
    for step in run:
        times.update(step.batch)
        for part in parts:
            own = [times[sample] for sample in part.to_list()]
            assert max(own) - min(own) <= 1


@given(mixed())
def test_each_phase_of_a_mixture_has_its_shares_after_every_step(case):
    run, _, stretches = case
    stops = [at for at, _ in stretches[1:]] + [None]
    for (at, weights), stop in zip(stretches, stops, strict=True):
        given = Counter()
        for step in run[at:stop]:
            given.update(sample // 100 for sample in step.batch)
            for part, weight in enumerate(weights):
                due = Fraction(weight, sum(weights)) * given.total()
                assert abs(given[part] - due) < len(weights)
                assert weight or not given[part]


def test_a_rare_part_gets_its_share_though_the_weights_change_at_every_step():
    parts = [numbered(50), numbered(50, 100)]
    run = Run(DataLoader(concat(parts), 4), list, steps=500)
    for at in range(500):
        run = run.then(at, sampler=mixture(parts, [1, 19 + at % 2 / 100]))
    assert sum(x < 100 for step in run for x in step.batch) == pytest.approx(
        100, abs=10
    )


def test_a_mixture_that_comes_back_does_not_begin_with_the_same_samples():
    parts = [numbered(50), numbered(50, 100)]
    mix = mixture(parts, [1, 1])
    run = Run(DataLoader(concat(parts), 10), list, steps=30, sampler=mix)
    run = run.then(2, sampler=reshuffled()).then(4, sampler=mix)
    assert set(run[4].batch) != set(run[0].batch)
    assert len({sample for step in run[4:14] for sample in step.batch}) == 100


@given(histories().map(lambda history: changed(*history)) | mixed().map(lambda x: x[0]))
def test_every_checkpoint_of_a_changed_run_resumes_to_the_rest(run):
    whole = facts(run)
    for step in run[::3]:
        saved = json.loads(json.dumps(step.checkpoint(), sort_keys=True))
        assert facts(run.resume(saved).unwrap()) == whole[step.number + 1 :]


@given(runs(changed=False), st.data())
def test_a_checkpoint_from_another_history_names_the_step_where_they_part(run, data):
    run = attrs.evolve(run, epochs=None, steps=20)
    skips = st.dictionaries(st.integers(0, 19), st.integers(1, 2), max_size=4)
    ours, theirs = data.draw(skips), data.draw(skips)
    one, other = (
        changed(run, [{"at": at, "skip": each[at]} for at in sorted(each)])
        for each in (ours, theirs)
    )
    parting = min([at for at, _ in ours.items() ^ theirs.items()], default=20)
    for step in other:
        resumed = one.resume(step.checkpoint())
        if step.number < parting:
            assert facts(resumed.unwrap()) == facts(one[step.number + 1 :])
        else:
            assert f"parts from this run at step {parting}:" in resumed.message


@given(mixed(), st.slices(60))
def test_a_changed_run_and_its_steps_pickle(case, cut):
    run = attrs.evolve(case[0], transform=jitter).then(59, without=[0])[cut]
    assume(len(run))
    opened = pickle.loads(pickle.dumps(run))
    assert (opened, list(opened)) == (run, list(run))
    assert opened != attrs.evolve(case[0], transform=jitter)[cut]
    step = pickle.loads(pickle.dumps(run[-1]))
    assert (step, step.checkpoint()) == (run[-1], opened[-1].checkpoint())


def no_label_twice(loader, rng):
    labels = np.arange(loader.dataset.size) % 5
    groups = [rng.permutation(np.flatnonzero(labels == label)) for label in range(5)]
    return ([g[at] for g in groups if at < len(g)] for at in range(len(groups[0])))


def as_a_matrix(loader, rng):
    return rng.integers(loader.dataset.size, size=(3, 2))


@given(
    st.sampled_from([poisson, no_label_twice, as_a_matrix]),
    st.integers(1, 20),
    seeds,
    world_sizes,
)
def test_a_samplers_batches_come_out_as_it_gave_them(sampler, size, seed, world_size):
    given = []

    def recorded(loader, rng):
        given.append([list(batch) for batch in sampler(loader, rng)])
        return given[-1]

    run = Run(
        DataLoader(numbered(size), 5, seed=seed), stack, epochs=3, sampler=recorded
    )
    assert [list(step.indices) for step in run] == [b for e in given for b in e]
    for whole, *steps in zip(run, *ranks(run, world_size, "fill"), strict=True):
        assert [x for s in steps for x in s.batch[s.mask]] == list(whole.indices)
        assert [x for s in steps for x in np.compress(*s.padded()[::-1])] == [
            *whole.indices
        ]
        for step in steps:
            share = len(step.indices) / max(whole.global_size, 1)
            assert step.weight == pytest.approx(share * world_size)
            assert len(step.batch) == max(len(step.indices), 1)


def test_a_changed_run_of_a_trillion_samples_resumes_on_any_rank():
    whole = Dataset.of_source(range(10**12))
    parts = [whole[: 10**11], whole[10**11 :]]
    run = Run(DataLoader(whole, 64), list, steps=10**10, sampler=mixture(parts, [1, 1]))
    for n in range(1, 101):
        sampler = mixture(parts, [1, n])
        run = run.then(n * 10**7, sampler=sampler, batch_size=64 + n, skip=n)
    last = run[-1]
    run = run.then(last.number, without=last.indices[:4])
    rest = attrs.evolve(run, shard=Shard(1, 2), idle="fill").resume(
        run[-2].checkpoint()
    )
    assert [step.batch for step in rest.unwrap()] == [last.batch[84:]]
