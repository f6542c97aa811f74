"""`Run`: bad input, transforms, and how much work a step costs."""

import itertools
import time

import attrs
import numpy as np
import pandas as pd
import pytest
import torch

from runtime_train import (
    DataLoader,
    Dataset,
    Err,
    ResultError,
    Run,
    Shard,
    balanced,
    by_length,
    concat,
    in_order,
    lazy_map,
    mixture,
    pad,
    reshuffled,
    stack,
    weighted,
)

from .support import notes

DS = Dataset.of_list(range(5))
LOADER = DataLoader(DS, 2)


def sampled(sampler):
    return Run(LOADER, list, sampler=sampler)


@pytest.mark.parametrize(
    ("make", "kind", "message"),
    [
        (lambda: Run(DS, list), TypeError, "must be a runtime_train.DataLoader"),
        (lambda: Run(DataLoader(DS, 0), list), ValueError, "batchSize must be > 0"),
        (lambda: Run(DataLoader(DS[:0], 1), list), ValueError, "empty dataset"),
        (
            lambda: Run(DataLoader(DS, 6, drop_last=True), list),
            ValueError,
            "no batches.*drop_last",
        ),
        (lambda: Run(LOADER, None), TypeError, "collate must be a function"),
        (lambda: Run(LOADER, list, epochs=-1), ValueError, "epochs"),
        (lambda: Run(LOADER, list, epochs=10**30), ValueError, "lower epochs"),
        (lambda: Run(LOADER, list, idle="drop"), ValueError, "idle must be"),
        (
            lambda: Run(LOADER, list, shard=(0, 2)),
            TypeError,
            r"Shard\(rank, world_size\)",
        ),
        (
            lambda: Run(LOADER, list, transform=lambda x: x),
            TypeError,
            "add an rng parameter",
        ),
        (lambda: Run(LOADER, list, epochs=1, steps=1), ValueError, "not both"),
        (lambda: Run(LOADER, list, steps=-1), ValueError, "steps must be 0 or more"),
        (lambda: Run(LOADER, list, counts=[1, 2]), ValueError, "2 counts for 5"),
        (lambda: Run(LOADER, list, counts=[1, -2]), ValueError, "-2 at sample 1"),
        (
            lambda: Run(LOADER, list, batch_transform=lambda b: b),
            TypeError,
            r"\(batch, rng=rng",
        ),
        (lambda: Run(LOADER, list)[0].split(0), ValueError, "k must be 1 or more"),
        (lambda: Run(LOADER, list).prefetch(0), ValueError, "workers must be 1"),
        (lambda: Run(LOADER, list).prefetch(1, ahead=0), ValueError, "ahead must be 1"),
        (lambda: mixture([5, 0], [1, 1]), ValueError, "part 1 .* has size 0"),
        (lambda: mixture([2, 3], [0, 0]), ValueError, "weights are all zero"),
        (lambda: mixture([2, 3], [1, -1]), ValueError, "-1 at part 1"),
        (lambda: mixture([2, 3], [1]), ValueError, "1 weights for 2 parts"),
        (lambda: mixture([], []), ValueError, "one value for each part"),
        (
            lambda: mixture([DS, 5], [1, 1]),
            TypeError,
            "not a Dataset must be an int",
        ),
        (lambda: sampled(mixture([2, 2], [1, 1])), ValueError, "add up to 4, but .* 5"),
        (
            lambda: by_length([1, 9], budget=8),
            ValueError,
            "sample 1 has length 9, over",
        ),
        (lambda: by_length([1], budget=0), ValueError, "budget must be 1 or more"),
        (
            lambda: Run(
                DataLoader(DS, 2, drop_last=True), list, sampler=by_length([1] * 5, 2)
            ),
            ValueError,
            "turn drop_last off",
        ),
        (lambda: Shard(2, 2), ValueError, "ranks count from 0"),
        (lambda: Shard(0, 0), ValueError, "world_size"),
        (
            lambda: Run(DataLoader(DS, 2, True), list, sampler=in_order([0])),
            ValueError,
            "shuffle=False",
        ),
        (lambda: sampled([0, 1]), TypeError, r"in_order\(indices\)"),
        (lambda: sampled(reshuffled), TypeError, r"call it: sampler=reshuffled\("),
        (lambda: sampled(balanced), TypeError, r"call it: sampler=balanced\("),
        (lambda: sampled(lambda *_: [[0, 1, 2]]), ValueError, "batch of 3, .* is 2"),
        (lambda: sampled(lambda *_: [[0], [5]]), ValueError, "index 5, out of range"),
        (lambda: sampled(lambda *_: [[0], 1]), TypeError, "a batch of the sampler"),
        (lambda: sampled(lambda *_: [1, [0]]), TypeError, "not of list"),
        (lambda: sampled(in_order([])), ValueError, "no batches"),
        (lambda: sampled(in_order([0, 5])), ValueError, "index 5, out of range for 5"),
        (lambda: sampled(lambda *_: [-1]), ValueError, "index -1"),
        (lambda: sampled(lambda *_: [0.5]), TypeError, "not of float"),
        (lambda: sampled(lambda *_: None), TypeError, "not NoneType"),
        (lambda: sampled(weighted([1, 2])), ValueError, "2 weights for 5 samples"),
        (lambda: sampled(balanced([1, 2])), ValueError, "2 labels for 5 samples"),
        (lambda: sampled(by_length([1, 2])), ValueError, "2 lengths for 5 samples"),
        (lambda: weighted([1, -1]), ValueError, "-1 at sample 1"),
        (lambda: weighted([1, np.nan]), ValueError, "nan at sample 1"),
        (lambda: weighted([np.inf]), ValueError, "inf at sample 0"),
        (lambda: weighted([0, 0]), ValueError, "all zero"),
        (lambda: weighted([]), ValueError, "one value for each sample"),
        (lambda: weighted([[1, 2]]), ValueError, "one value for each sample"),
        (lambda: weighted(["1"]), TypeError, "real numbers"),
        (lambda: weighted([1], count=0), ValueError, "count"),
        (
            lambda: weighted([1, 0], replacement=False),
            ValueError,
            "set count to 1 or less",
        ),
        (lambda: balanced([1.0, np.nan]), ValueError, "missing value at sample 1"),
        (lambda: balanced(np.eye(3)), ValueError, "one value for each sample"),
        (lambda: balanced([["a"], ["a", "b"]]), TypeError, "one class for each sample"),
        (lambda: by_length([[1, 2], [3]]), ValueError, "lengths must have one value"),
        (lambda: by_length([1, None]), ValueError, "in lengths, sample 0"),
        (
            lambda: Run(LOADER, list, transform=torch.nn.Identity())[0].batch,
            TypeError,
            "seeded",
        ),
        (lambda: [*Run(LOADER, list)[0]], TypeError, "step.batch"),
    ],
)
def test_bad_input_is_refused_with_its_repair(make, kind, message):
    with pytest.raises(kind, match=message):
        make()


def test_a_sampler_whose_count_changes_is_refused():
    counts = itertools.count(2)
    run = Run(LOADER, list, epochs=2, sampler=lambda *_: range(next(counts)))
    with pytest.raises(
        ValueError, match="3 indices in epoch 1 but 2 indices in epoch 0"
    ):
        list(run)


@pytest.mark.parametrize("sampler", [weighted, balanced, by_length])
@pytest.mark.parametrize(
    "hold",
    [
        np.array,
        torch.tensor,
        tuple,
        iter,
        lambda xs: pd.Series(xs, index=[4, 3, 2, 1, 0]),
    ],
)
def test_samplers_take_values_by_position_however_they_are_held(sampler, hold):
    values = [1, 1, 7, 2, 1]
    assert sampler(hold(values)) == sampler(values) != sampler(values[::-1])


def test_weighted_works_past_2_to_the_24():
    size = 2**24 + 10
    weights = np.ones(size)
    weights[-1] = size - 1
    loader = DataLoader(Dataset.of_source(range(size)), 10_000)
    drawn = np.array(Run(loader, list, sampler=weighted(weights, 10_000))[0].batch)
    assert (drawn == size - 1).mean() == pytest.approx(0.5, abs=0.02)
    assert drawn[drawn < size - 1].mean() == pytest.approx(size / 2, rel=0.03)


def test_five_samples_on_two_ranks_are_scored_once_each():
    parts = [
        [s.batch for s in Run(LOADER, list, shard=Shard(rank, 2), idle="skip")]
        for rank in range(2)
    ]
    assert parts == [[[0], [2], [4]], [[1], [3]]]


def test_a_transform_that_edits_in_place_leaves_the_dataset_alone():
    def edit(sample, rng):
        sample["x"] += 1
        sample["t"][0].add_(1)
        sample["ids"].append(0)
        del sample["extra"]
        return sample

    def sample():
        return {"x": np.zeros(2), "t": (torch.zeros(1),), "ids": [1], "extra": None}

    run = Run(DataLoader(Dataset([sample()]), 1), stack, epochs=2, transform=edit)
    assert [step.batch["x"].tolist() for step in run] == [[[1, 1]]] * 2
    assert run.loader.dataset == Dataset([sample()])


def test_a_transforms_generator_can_spawn():
    run = Run(
        LOADER,
        list,
        transform=lambda _, rng: [
            child.random() for child in rng.spawn(2) + rng.spawn(1)
        ],
    )
    assert len({*run[0].batch[0], *run[0].batch[1]}) == 6
    assert run[0].batch == run[0].batch


def test_a_failure_names_the_step_and_the_sample():
    run = Run(
        DataLoader(DS, 2, shuffle=True),
        list,
        transform=lambda sample, rng: 1 / (sample - 1),
    )
    with pytest.raises(ZeroDivisionError) as raised:
        [step.batch for step in run]
    assert notes(raised).endswith("on sample 1\nwhile building step 1, of samples 2, 1")


def stops(*_, **__):
    raise StopIteration


@pytest.mark.parametrize("where", ["collate", "transform", "batch_transform"])
def test_a_stop_iteration_in_a_users_code_cannot_pass_for_the_end(where):
    run = attrs.evolve(Run(LOADER, list), **{where: stops})
    for read in (lambda step: step.batch, lambda step: step.split(2)[0].batch):
        with pytest.raises(RuntimeError, match="StopIteration was raised while"):
            list(map(read, run))
    with pytest.raises(RuntimeError, match="StopIteration was raised while"):
        list(run.prefetch(1))


def test_a_stop_iteration_in_a_sampler_cannot_pass_for_the_end():
    once = iter([[0]])
    run = Run(LOADER, list, epochs=2, sampler=lambda *_: next(once))
    with pytest.raises(RuntimeError, match="StopIteration was raised while drawing"):
        list(map(run.__getitem__, range(2)))


def test_a_mixture_of_datasets_needs_their_concat():
    web, books = Dataset(["web"] * 180)[:90], Dataset(["book"] * 20)[:10]
    both = concat([web, books])

    def drawn(dataset, parts=(web, books)):
        run = Run(DataLoader(dataset, 100), list, sampler=mixture(parts, [1, 1]))
        return run[0].batch.count("book")

    assert drawn(both) == drawn(lazy_map(str, both)) == 50
    split = concat([both, both]).shuffle(1)[1].split_at(100)[0]
    for other in (concat([books, web]), both.shuffle(1)[1], split):
        for dataset in (other, lazy_map(str, other)):
            with pytest.raises(ValueError, match="the shares would be wrong"):
                drawn(dataset)
    swapped = lazy_map(str, concat([Dataset(["book"] * 10), Dataset(["web"] * 90)]))
    with pytest.raises(ValueError, match="the shares would be wrong"):
        drawn(swapped, [90, 10])


def test_a_collates_error_is_raised_by_batch_and_returned_by_stacked():
    run = Run(LOADER, lambda _: Err("mine"))
    with pytest.raises(ResultError, match="mine"):
        _ = run[0].batch
    assert run.stacked() == Err("mine")


def test_stacked_needs_steps_of_one_shape():
    loader = DataLoader(Dataset([[1], [2], [3, 4]]), 2)
    assert "pad(length=...)" in Run(loader, pad(0)).stacked().message
    assert "no steps" in Run(loader, pad(0), epochs=0).stacked().message
    assert Run(loader, pad(0, length=2)).stacked().unwrap()[0].shape == (2, 2, 2)


def seconds(f):
    start = time.process_time()
    f()
    return time.process_time() - start


def test_steps_near_a_late_one_do_not_replay_the_shuffles_that_reached_it():
    run = Run(DataLoader(DS, 2, shuffle=True), list, epochs=10**15)
    assert (len(run), len(run[5:])) == (3 * 10**15, 3 * 10**15 - 5)
    reaching = seconds(lambda: run[30_000].batch)
    nearby = seconds(lambda: [run[30_000 + n].batch for n in (1, -1, 3, -4, 0)])
    assert nearby < reaching / 10


def test_only_an_epochs_first_checkpoint_takes_time_in_its_size():
    loader = DataLoader(Dataset.of_arrays(np.arange(4 * 10**6)), 4, shuffle=True)
    first, *others = itertools.islice(Run(loader, stack), 20)
    assert seconds(first.checkpoint) > seconds(lambda: [s.checkpoint() for s in others])


def test_two_reads_of_a_step_are_equal_only_if_their_batches_are():
    run = Run(LOADER, list, transform=lambda sample, rng: np.random.rand())
    assert run[0] != run[0]
    assert Run(LOADER, list)[0] == Run(LOADER, list)[0]


def test_a_batch_transform_leaves_whole_columns_gathered_and_the_dataset_alone(
    monkeypatch,
):
    def edit(batch, rng):
        batch += 1
        return batch

    run = Run(DataLoader(Dataset.of_arrays(np.zeros(4)), 2), stack, epochs=2)
    monkeypatch.setattr(type(stack), "__call__", None)
    steps = attrs.evolve(run, batch_transform=edit)
    assert [step.batch.tolist() for step in steps] == [[1, 1]] * 4


def test_a_failing_batch_transform_names_its_step():
    with pytest.raises(ZeroDivisionError) as raised:
        _ = Run(LOADER, list, batch_transform=lambda batch, rng: 1 / 0)[2].batch
    assert "batch_transform(batch, rng=rng) on step 2" in notes(raised)


def test_a_resumed_run_takes_mended_data_but_no_other_order():
    run = Run(LOADER, list, epochs=2)
    rest = run.resume(run[3].checkpoint()).unwrap()
    mended = attrs.evolve(rest, loader=DataLoader(Dataset("abcde"), 2))
    assert [step.batch for step in mended] == [["c", "d"], ["e"]]
    for change in ({"loader": DataLoader(DS, 3)}, {"sampler": in_order(range(5))}):
        with pytest.raises(ValueError, match="change those on the whole run"):
            attrs.evolve(rest, **change)
