"""`Run.then`: its errors, and what its laws leave open."""

from collections import deque

import attrs
import numpy as np
import pytest

from runtime_train import (
    DataLoader,
    Dataset,
    Run,
    Shard,
    by_length,
    concat,
    in_order,
    lazy_map,
    mixture,
    pack,
    reshuffled,
    stack,
)

A, B, C = (Dataset.of_arrays(np.arange(n) + 100 * n) for n in (6, 4, 3))
RUN = Run(DataLoader(concat([A, B]), 2), list, epochs=2)
MIXED = attrs.evolve(RUN, sampler=mixture([A, B], [1, 1]))
COUNTED = attrs.evolve(RUN, counts=range(10))
BUDGET = attrs.evolve(RUN, sampler=by_length(range(10), budget=12))


@pytest.mark.parametrize(
    ("make", "kind", "message"),
    [
        (lambda: RUN.then(10, skip=1), ValueError, "past the run's end, .* step 10"),
        (lambda: RUN.then(99), ValueError, "step 99 is at or past the run's end"),
        (lambda: RUN[:4].then(4, skip=1), ValueError, "past the run's end"),
        (lambda: RUN.then(2, skip=3).then(7, skip=1), ValueError, "end, .* step 7"),
        (lambda: RUN.then(-1, skip=1), ValueError, "at must be 0 or more"),
        (lambda: RUN.then(5, skip=1).then(4, skip=1), ValueError, "out of order"),
        (
            lambda: RUN.resume(RUN[4].checkpoint()).unwrap().then(4, skip=1),
            ValueError,
            "in the past, as the run was resumed with 5 steps done",
        ),
        (lambda: RUN.then(1, batch_size=0), ValueError, "batch_size must be 1 or"),
        (lambda: RUN.then(1, skip=-1), ValueError, "skip must be 0 or more"),
        (
            lambda: RUN.then(1, without=[10]),
            IndexError,
            "index 10, out of range for 10",
        ),
        (lambda: RUN.then(1, without=[-1]), IndexError, "without holds index -1"),
        (lambda: RUN.then(1, without=[True]), TypeError, "flatnonzero"),
        (lambda: RUN.then(1, without=3), TypeError, "without must be a sequence"),
        (lambda: RUN.then(1, without=range(10)), ValueError, "every sample"),
        (lambda: RUN.then(1, dataset=[1]), TypeError, "dataset must be"),
        (lambda: RUN.then(1, dataset=A[:0]), ValueError, "empty dataset"),
        (lambda: RUN.then(1, sampler=np.arange(3)), TypeError, "in_order"),
        (lambda: RUN.then(1, sampler=reshuffled), TypeError, "call it"),
        (lambda: RUN.then(1, sampler=in_order([10])), ValueError, "index 10, out of"),
        (lambda: RUN.then(6, dataset=A), ValueError, "raise epochs"),
        (
            lambda: RUN.then(1, without=[0]).then(2, dataset=A),
            ValueError,
            "without=\\[]",
        ),
        (lambda: COUNTED.then(1, dataset=A), ValueError, "give counts= with dataset="),
        (lambda: RUN.then(1, dataset=A, counts=[1]), ValueError, "1 counts for 6"),
        (lambda: BUDGET.then(1, batch_size=1), ValueError, "give sampler= with it"),
        (
            lambda: MIXED.then(1, sampler=mixture([5, 5], [1, 1])),
            ValueError,
            "part 0 of the mixture had size 6, and now has 5",
        ),
        (lambda: MIXED.then(1, sampler=mixture([10], [1])), ValueError, "weight of 0"),
        (
            lambda: MIXED.then(1, sampler=mixture([A, B, C], [1, 1, 1])),
            ValueError,
            "add up to 13, but the dataset has 10",
        ),
        (
            lambda: MIXED.then(
                1, sampler=mixture([A, B, C], [1, 1, 1]), dataset=concat([C, A, B])
            ),
            ValueError,
            "the shares would be wrong",
        ),
        (lambda: BUDGET.then(1, dataset=concat([B, A])), ValueError, "sampler= with"),
        (
            lambda: attrs.evolve(RUN, sampler=in_order([0])).then(1, dataset=A),
            ValueError,
            "give sampler= with dataset=",
        ),
        (
            lambda: attrs.evolve(RUN, shard=Shard(0, 2)).then(1, batch_size=7),
            ValueError,
            "a batch of 1 leaves",
        ),
        (
            lambda: Run(DataLoader(A, 2, drop_last=True), list).then(1, batch_size=7),
            ValueError,
            "no batches; lower batch_size",
        ),
    ],
)
def test_a_bad_change_is_refused_with_its_cause(make, kind, message):
    with pytest.raises(kind, match=message):
        make()


def test_a_short_batch_that_the_run_never_reaches_is_not_refused():
    loader = DataLoader(Dataset.of_source(range(1000)), 4)
    run = Run(loader, list, steps=9, shard=Shard(1, 2)).then(1, batch_size=5)
    assert run[1].batch == [7, 8]


def test_a_sample_that_is_left_out_is_not_read_even_as_a_filler():
    data = lazy_map(lambda x: 12 // x, Dataset(range(4)))
    for counts, filler in ((None, 12), ([1, 0, 0, 1], 4), ([1, 0, 0, 0], 12)):
        run = Run(DataLoader(data, 1), list, counts=counts).then(0, without=[0])
        assert (run[0].batch, run[0].weight, *run[0].mask) == ([filler], 0, False)


def test_samples_stay_out_when_a_mixture_grows():
    more = {"dataset": concat([A, B, C]), "sampler": mixture([A, B, C], [1, 1, 1])}
    run = attrs.evolve(MIXED, epochs=9).then(0, without=[7]).then(1, **more)
    assert {index for step in run for index in step.indices} == {*range(13)} - {7}


def mixed(*parts):
    return {"dataset": concat(parts), "sampler": mixture(parts, [1] * len(parts))}


def mixed_run(*parts):
    dataset, sampler = mixed(*parts).values()
    return Run(DataLoader(dataset, 2), list, steps=9, sampler=sampler)


def packed(*lengths):
    return pack(Dataset([[n] * n for n in lengths]), 4, 0)


OPAQUE = [Dataset.of_source(deque(range(n, n + 4))) for n in (0, 4)]


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ([B, A[:4]], [A[:4], B]),
        (OPAQUE, OPAQUE[::-1]),
        ([A], [A[::-1], C]),
        ([packed(3, 3, 2, 1)], [packed(3, 2, 1, 4)]),
    ],
    ids=["swapped", "swapped sources", "reordered", "packed again"],
)
def test_a_mixture_does_not_go_on_in_another_part_of_the_same_size(old, new):
    with pytest.raises(ValueError, match=r"part 0 .* other data.*same_data=False"):
        mixed_run(*old).then(1, **mixed(*new))


def test_a_mixture_goes_on_in_parts_that_were_loaded_again():
    run = mixed_run(packed(3, 3, 2, 1), B)
    again = mixed(packed(3, 3, 2, 1), Dataset.of_arrays(np.arange(4) + 400))
    assert [s.indices for s in run.then(1, **again)] == [s.indices for s in run]


def test_a_sampler_that_knows_no_sample_goes_on_with_a_new_dataset():
    run = attrs.evolve(RUN, sampler=reshuffled()).then(1, dataset=C)
    assert sorted(x for step in run[1:] for x in step.batch) == C.to_list()


def test_a_result_prints_all_of_its_message_and_is_no_loader():
    refusal = Run(DataLoader(A, 2), list).resume(RUN[0].checkpoint())
    assert len(refusal.message) > 200
    assert str(refusal) == f"Err({refusal.message!r})"
    for result in (refusal, RUN.resume(None)):
        with pytest.raises(TypeError, match=r"call \.unwrap\(\)"):
            Run(result, list)


def test_indices_that_share_their_low_bits_with_one_left_out_stay():
    order = in_order([5, 5 + 2**20, 5 + 2**39, 2**39])
    run = Run(DataLoader(Dataset.of_source(range(10**12)), 4), list, sampler=order)
    assert run.then(0, without=[5 + 2**20])[0].batch == [5, 5 + 2**39, 2**39]


def test_new_counts_weigh_the_steps_of_their_dataset():
    run = attrs.evolve(COUNTED, shard=Shard(0, 2)).then(1, dataset=B, counts=[3, 1] * 2)
    assert [step.weight for step in run] == [0, 1.5, 1.5]


def test_a_budget_takes_a_new_batch_size_with_its_sampler():
    run = BUDGET.then(1, batch_size=1, sampler=BUDGET.sampler)
    assert sorted(step.indices for step in run[1:]) == [(n,) for n in range(10)]


def test_stacked_pads_every_phase_to_the_largest_and_reads_its_own_dataset():
    run = attrs.evolve(RUN, collate=stack).then(1, dataset=C, batch_size=3)
    batches, mask = run.stacked().unwrap()
    assert (batches.tolist(), mask.sum()) == ([[600, 601, 601], [300, 301, 302]], 5)


@pytest.mark.parametrize(
    "change",
    [
        {"batch_size": 3},
        {"skip": 2},
        {"without": [2]},
        {"sampler": mixture([A, B], [1, 3])},
        {"sampler": reshuffled()},
        {"dataset": concat([A, B, C]), "sampler": mixture([A, B, C], [1, 2, 0])},
    ],
)
def test_a_checkpoint_tells_any_change_from_none_and_from_another(change):
    run = attrs.evolve(MIXED, epochs=4)
    ours = run.then(2, **change)
    theirs = run.then(2, batch_size=1, sampler=mixture([A, B], [1, 2]), without=[1])
    assert ours.resume(theirs[1].checkpoint()).unwrap() == ours[2:]
    for resuming, saving, how in (
        (ours, run, "without this run's change"),
        (run, ours, "with a change there that this run lacks"),
        (ours, theirs, "with another change"),
    ):
        message = resuming.resume(saving[4].checkpoint(), same_data=False).message
        assert f"parts from this run at step 2: it was saved {how}" in message


def test_a_checkpoint_knows_the_dataset_that_a_change_brought():
    saved = RUN.then(2, dataset=A)[3].checkpoint()
    other = RUN.then(2, dataset=A.map(float))
    assert "on other data from step 2 on" in other.resume(saved).message
    assert other.resume(saved, same_data=False).unwrap() == other[4:]


def test_only_the_checkpoints_after_a_change_have_format_3():
    run = RUN.then(2, skip=1).then(3, batch_size=3)
    assert [step.checkpoint()["format"] for step in run[:4]] == [2, 2, 3, 3]
    saved = run[3].checkpoint()
    assert saved.keys() - RUN[0].checkpoint().keys() == {"change_at_2", "change_at_3"}
    assert (saved["change_at_2"], saved["change_at_3"]) == (539629190, 1992332755)
    moved = saved | {"change_at_1": saved["change_at_2"]}
    del moved["change_at_2"]
    for damaged in (moved, saved | {"change_at_2": 0}, saved | {"change_at_x": "y"}):
        assert "is damaged" in run.resume(damaged).message


def test_a_resume_on_data_that_was_packed_again_is_told_to_use_without():
    def run_of(documents):
        return Run(DataLoader(pack(documents, 9, 0), 2), stack)

    documents = Dataset([[n] * (1 + n % 7) for n in range(40)])
    saved = run_of(documents)[1].checkpoint()
    same_size, smaller = (run_of(documents[n:]).resume(saved).message for n in (1, 9))
    assert "trained twice and others never" in same_size
    assert "has size" in smaller
    assert all("then(without=" in message for message in (same_size, smaller))
