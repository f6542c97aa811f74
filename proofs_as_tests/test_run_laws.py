"""A run is a value: the same steps however it is read, stopped or resumed."""

import json
import pickle

import attrs
import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from runtime_train import DataLoader, Dataset, Run, in_order, stack

from . import model
from .strategies import jitter, runs, seeds


def facts(steps):
    return [
        (s.number, s.epoch, s.index, s.ends_epoch, s.indices, s.seed, s.weight, s.batch)
        for s in steps
    ]


def round_trip(checkpoint):
    return json.loads(json.dumps(checkpoint))


@given(runs(plain=True), st.data())
def test_a_run_equals_threading_epoch_in_any_reading_order(run, data):
    loader, threaded = run.loader, []
    for _ in range(run.epochs):
        loader, batches = loader.epoch().value
        threaded += batches
    for number in data.draw(st.permutations(range(len(threaded)))):
        assert run[number].batch == list(run[number].indices) == threaded[number]
    assert (
        [step.batch for step in run] == threaded == model.epochs(run.loader, run.epochs)
    )


@given(runs(changed=False))
def test_steps_know_their_place(run):
    steps = len(run) // run.epochs
    places = [
        (n, n // steps, n % steps, n % steps == steps - 1) for n in range(len(run))
    ]
    assert [fact[:4] for fact in facts(run)] == places


@given(runs(), st.slices(40), st.slices(40))
def test_slices_are_a_lists(run, first, second):
    part, expected = run[first][second], facts(run)[first][second]
    assert facts(part) == facts(part[i] for i in range(len(part))) == expected
    assert facts(reversed(part)) == expected[::-1]


@given(runs())
def test_the_steps_before_then_the_steps_resumed_equal_the_run(run):
    whole = facts(run)
    assert facts(run.resume(None).value) == whole
    for step in run:
        restarted = pickle.loads(pickle.dumps(run))  # with nothing cached
        resumed = restarted.resume(round_trip(step.checkpoint())).value
        assert whole[: step.number + 1] + facts(resumed) == whole


@given(runs(), st.slices(40), st.data())
def test_resuming_a_slice_keeps_its_later_steps(run, cut, data):
    saved = data.draw(st.sampled_from(run))
    later = [step.number for step in run[cut] if step.number > saved.number]
    assert [step.number for step in run[cut].resume(saved.checkpoint()).value] == later


@given(runs(), st.integers(0, 6), st.data())
def test_a_checkpoint_does_not_depend_on_epochs(run, epochs, data):
    saved, other = data.draw(st.sampled_from(run)), attrs.evolve(run, epochs=epochs)
    assert (
        facts(other.resume(saved.checkpoint()).value)
        == facts(other)[saved.number + 1 :]
    )


@given(runs(), st.slices(40))
def test_a_run_pickles_and_compares_by_value(run, cut):
    restored = pickle.loads(pickle.dumps(run[cut]))
    assert restored == run[cut]
    assert list(restored) == list(run[cut])
    assert facts(restored) == facts(run[cut])


@given(seeds, st.integers(1, 6))
def test_a_sample_drawn_twice_is_transformed_differently(seed, batch_size):
    loader = DataLoader(Dataset.of_list([0]), batch_size, seed=seed)
    run = Run(loader, list, epochs=3, sampler=in_order([0] * 6), transform=jitter)
    assert len({sample for step in run for sample in step.batch}) == 18


@given(runs())
def test_stacked_holds_every_batch_under_its_mask(run):
    run = attrs.evolve(run, collate=stack, transform=None)
    batches, mask = run.stacked().value
    assert [row[real].tolist() for row, real in zip(batches, mask, strict=True)] == [
        list(s.indices) for s in run
    ]
    assert np.array_equal(batches[:, -1], [step.batch[-1] for step in run])


@given(runs(), st.slices(40), st.data())
def test_evolve_keeps_the_steps_that_are_left(run, cut, data):
    left = run[cut].resume(data.draw(st.sampled_from(run)).checkpoint()).value
    assert facts(attrs.evolve(left)) == facts(left)
    assert [step.indices for step in attrs.evolve(left, collate=tuple)] == [
        step.indices for step in left
    ]


@given(runs(), st.integers(1, 30), st.data())
def test_raising_the_length_on_a_resume_changes_no_earlier_step(run, more, data):
    saved = data.draw(st.sampled_from(run))
    longer = attrs.evolve(run, epochs=None, steps=len(run) + more)
    assert (len(longer), facts(longer[: len(run)])) == (len(run) + more, facts(run))
    rest = run.resume(saved.checkpoint()).value
    extended = attrs.evolve(rest, epochs=None, steps=len(longer))
    assert facts(extended) == facts(longer)[saved.number + 1 :]


def tagged(batch, rng):
    return batch, int(rng.integers(2**40))


@given(runs())
def test_a_batch_transform_follows_the_collate_with_a_stream_for_each_step(run):
    changed = attrs.evolve(run, batch_transform=tagged)
    batches, draws = zip(*(step.batch for step in changed), strict=True)
    assert list(batches) == [step.batch for step in run]
    assert len(set(draws)) == len(run)
    assert [changed[n].batch[1] for n in range(len(run))] == list(draws)


@given(runs(), st.slices(40), st.integers(1, 3), st.none() | st.integers(1, 5))
def test_a_prefetched_run_equals_the_run(run, cut, workers, ahead):
    assert facts(run[cut].prefetch(workers, ahead=ahead)) == facts(run[cut])
