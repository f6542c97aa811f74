"""What moves a loader's position, in hand-written loops, for each way in."""

import copy
import json
import pickle
from itertools import islice

import pytest
import torch
from torch.utils import data

from runtime_train import ResultError
from runtime_train.pytorch import ReplayDataLoader

from .jobs import WAYS, Faulty, Noisy, indices, launch, lists, passes, used


@pytest.fixture
def whole(way):
    """Six uninterrupted epochs of three batches."""
    return passes(launch(way), 6)


def resumed(way, state, **options):
    """In a program whose generators are somewhere else."""
    loader = launch(way, seed=1, **options)
    loader.load_state_dict(json.loads(json.dumps(state)))
    return loader


def state_after(way, steps):
    loader = launch(way)
    batches = (batch for _, batches in loader.epochs(9) for batch in batches)
    list(islice(batches, steps))
    return loader.state_dict()


def look(loader):
    return next(iter(loader)).tolist()


def test_each_pass_is_a_new_order_of_every_sample(whole):
    epochs = [sum(indices(whole[at : at + 3]), []) for at in range(0, 18, 3)]  # noqa: RUF017
    assert all(sorted(epoch) == list(range(10)) for epoch in epochs)
    assert len(set(map(tuple, epochs))) == 6


@pytest.mark.parametrize("num_workers", [0, 2])
def test_a_bare_loop_resumes_from_every_step(way, whole, num_workers):
    loader = launch(way, num_workers=num_workers)
    states = [loader.state_dict()]
    states += [loader.state_dict() for _ in range(2) for _ in loader]
    for done, state in enumerate(states):
        again = resumed(way, state, num_workers=num_workers)
        assert again.state_dict() == state
        assert passes(again, 2) == whole[done : done // 3 * 3 + 6]


@pytest.mark.parametrize("every", [1, 2, 3, 4])
@pytest.mark.parametrize("bare", [False, True])
def test_a_chain_of_jobs_that_break_gives_the_uninterrupted_batches(
    way, whole, every, bare
):
    def job(loader):
        seen = []
        for _, batches in enumerate([loader] * 9) if bare else loader.epochs(9):
            for batch in batches:
                seen.append(batch.tolist())
                if len(seen) == every:
                    return seen
        raise AssertionError

    loader, seen = launch(way), []
    while len(seen) < 12:
        seen += job(loader)
        loader = resumed(way, loader.state_dict())
    assert seen == whole[:12]


@pytest.mark.parametrize("done", range(7))
def test_epochs_gives_what_is_left_of_the_first_n(way, whole, done):
    loader = resumed(way, state_after(way, done))
    left = [(n, len(batches), lists(batches)) for n, batches in loader.epochs(2)]
    parts = [(n, whole[max(done, 3 * n) : 3 * n + 3]) for n in range(done // 3, 2)]
    assert left == [(n, len(part), part) for n, part in parts]
    assert lists(loader) == whole[6:9]


def test_a_break_out_of_one_epoch_goes_on_to_the_next(way, whole):
    firsts = [next(batches).tolist() for _, batches in launch(way).epochs(4)]
    assert firsts == whole[:12:3]


def test_a_scoring_pass_in_mid_epoch_sees_every_sample_and_moves_nothing(way, whole):
    loader, seen = launch(way), []
    for epoch, batches in loader.epochs(2):
        for batch in batches:
            seen.append(batch.tolist())
            assert loader.last_step.epoch == epoch
            assert sum(map(len, loader)) == 10
            assert lists(resumed(way, loader.state_dict()))[0] == whole[len(seen)]
    assert seen == whole[:6]


@pytest.mark.parametrize("done", [0, 1, 3, 5])
def test_a_look_moves_nothing_before_or_after_a_load(way, whole, done):
    state, loader = state_after(way, done), launch(way)
    assert look(loader) == whole[0]
    loader.load_state_dict(state)
    assert look(loader) == whole[done]
    assert loader.state_dict() == state
    assert passes(loader, 2) == whole[done : done // 3 * 3 + 6]


def test_a_look_whose_iterator_is_kept_loses_no_epoch(way, whole):
    loader = launch(way)
    kept = iter(loader)
    next(kept)
    assert lists(loader) == whole[:3]


def test_a_look_at_every_step_moves_nothing(way, whole):
    loader = launch(way)
    seen = [
        (b.tolist(), look(loader))[0] for _, b in zip(range(3), loader, strict=True)
    ]
    assert seen == whole[:3]
    assert lists(loader) == whole[3:6]


def test_a_loop_of_looks_does_not_repeat_one_batch_for_ever(way, whole):
    loader = launch(way)
    assert [look(loader) for _ in range(5)] == [whole[0], *whole[:12:3]]


def test_a_loader_zipped_with_itself_gives_two_epochs(way, whole):
    loader = launch(way)
    first, second = zip(*zip(loader, loader, strict=True), strict=True)
    assert lists([*first, *second]) == whole[:6]


def test_a_pass_that_is_left_after_two_batches_uses_its_epoch_up(way, whole):
    loader = launch(way)
    list(islice(loader, 2))
    assert lists(loader) == whole[3:6]


@pytest.mark.parametrize("done", [1, 3])
def test_set_epoch_waits_for_a_loaded_state_and_then_chooses(way, whole, done):
    loader, seen = resumed(way, state_after(way, done)), []
    for epoch in range(1, 5):
        loader.set_epoch(epoch)
        seen.append(look(loader))
    assert seen == [whole[done], *whole[6:15:3]]
    loader.set_epoch(0)
    assert lists(loader) == whole[:3]


def with_a_sampler(way):
    if way != "replay":
        return launch(way)
    torch.manual_seed(0)
    sampler = data.DistributedSampler(range(10), num_replicas=1, rank=0)
    return ReplayDataLoader(Noisy(), 4, sampler=sampler)


def test_a_samplers_set_epoch_is_followed_after_a_resume_at_an_epochs_end(way):
    first, loader, seen = with_a_sampler(way), with_a_sampler(way), []
    list(first)
    loader.load_state_dict(first.state_dict())
    for epoch in range(1, 5):
        loader.sampler.set_epoch(epoch)
        look(loader)
        seen.append(loader.last_step.epoch)
    assert seen == [1, 2, 3, 4]


@pytest.mark.parametrize(
    ("told", "served"),
    [([0, 0, 0], [0, 1, 2]), ([1, 2, 3], [1, 2, 3]), ([5, 2, 5], [5, 2, 3])],
)
def test_a_samplers_set_epoch_never_goes_back_to_a_served_epoch(way, told, served):
    loader, seen = with_a_sampler(way), []
    for epoch in told:
        loader.sampler.set_epoch(epoch)
        list(loader)
        seen.append(loader.last_step.epoch)
    assert seen == served


def test_a_count_that_restarts_from_0_repeats_no_epoch_even_if_each_is_cut_short(way):
    first, loader, seen = with_a_sampler(way), with_a_sampler(way), []
    list(first), next(batches := iter(first))
    loader.load_state_dict(first.state_dict())
    for epoch in range(4):
        loader.sampler.set_epoch(epoch)
        list(islice(loader, 2))
        seen.append(loader.last_step.epoch)
    assert (seen, len(list(batches))) == ([1, 2, 3, 4], 2)


@pytest.mark.parametrize(
    "clone",
    [copy.copy, copy.deepcopy, lambda loader: pickle.loads(pickle.dumps(loader))],
)
@pytest.mark.parametrize("done", [0, 2, 3])
def test_a_copy_goes_on_as_the_state_does_and_leaves_the_original(
    way, whole, clone, done
):
    loader = launch(way)
    list(islice(loader, done))
    state = loader.state_dict()
    assert passes(clone(loader), 2) == whole[done : done // 3 * 3 + 6]
    assert loader.state_dict() == state


def test_run_says_what_any_step_held(way):
    loader = launch(way)
    for number, batch in enumerate(b for _ in range(2) for b in loader):
        step, held = loader.last_step, loader.run[number]
        assert indices([batch]) == [list(step.indices)] == [list(held.indices)]
        for name in ("number", "epoch", "index", "ends_epoch", "weight"):
            assert getattr(step, name) == getattr(held, name)


@pytest.mark.parametrize("way", ["replay", "config"])
def test_the_seed_is_drawn_from_pytorchs_generator_at_its_first_use(way):
    assert lists(launch(way, seed=1)) == lists(launch(way, seed=1))
    assert indices(launch(way, seed=1)) != indices(launch(way, seed=2))
    driven = (launch(way, seed=seed, shuffle=False).epochs(1) for seed in (1, 2))
    unshuffled = [lists(next(epochs)[1]) for epochs in driven]
    assert unshuffled[0] != unshuffled[1]
    twins = [indices(WAYS[way](Noisy(), 4, True)) for _ in range(3)]
    assert twins[0] != twins[1] != twins[2] != twins[0]


def test_a_state_from_another_split_is_refused_until_it_is_accepted(way):
    def split(seed):
        torch.manual_seed(seed)
        return used(WAYS[way](data.random_split(Noisy(20), [10, 10])[0], 4, True))

    first, other = split(0), split(1)
    list(islice(first, 2))
    with pytest.raises(ResultError, match=r"other data.*same_data=False"):
        other.load_state_dict(first.state_dict())
    assert lists(copy.copy(other)) == lists(split(1))
    other.load_state_dict(first.state_dict(), same_data=False)
    assert len(list(other)) == 1


def test_a_damaged_state_is_refused(way):
    state = state_after(way, 2)
    for name, value in state.items():
        changed = (not value) if type(value) is bool else value + 1
        for damaged in ({**state, name: changed}, {**state, name: "1"}):
            with pytest.raises(ResultError, match="load_state_dict: the checkpoint"):
                launch(way).load_state_dict(damaged)
    with pytest.raises(ResultError, match="must be the dict"):
        launch(way).load_state_dict(None)


def test_a_state_of_tensors_resumes(way, whole):
    loader = launch(way)
    loader.load_state_dict({k: torch.tensor(v) for k, v in state_after(way, 1).items()})
    assert lists(loader) == whole[1:3]


def test_a_load_inside_epochs_rolls_the_loop_back(way, whole):
    loader, early, seen = used(launch(way)), state_after(way, 2), []
    for _, batches in loader.epochs(3):
        for batch in batches:
            seen.append(batch.tolist())
            if len(seen) == 5:
                loader.load_state_dict(early)
                break
    assert seen == whole[:5] + whole[2:9]


def test_loops_of_epochs_that_end_out_of_turn_leave_the_loader_free(way, whole):
    loader = launch(way)
    first, second = loader.epochs(9), loader.epochs(9)
    next(first), next(second)
    first.close(), second.close()
    assert passes(loader, 2) == whole[:6]


def test_a_pass_that_fails_at_its_second_batch_was_no_look(way):
    loader = WAYS[way](Faulty(fatal=False), 4, False)
    with pytest.raises(ZeroDivisionError):
        list(loader)
    mended = WAYS[way](range(20), 4, False)
    mended.load_state_dict(loader.state_dict(), same_data=False)
    assert lists(mended)[0] == [4, 5, 6, 7]


def test_reading_the_loader_in_place_of_an_epochs_batches_is_an_error(way):
    loader = launch(way)
    with pytest.raises(RuntimeError, match="read the loader but not its batches"):
        [list(loader) for _ in loader.epochs(2)]
