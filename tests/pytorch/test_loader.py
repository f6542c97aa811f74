"""`TorchLoader` in one process."""

import json
import pickle
from collections.abc import Mapping, Sequence
from itertools import islice

import numpy as np
import pytest
import torch
from torch.utils import data

from proofs_as_tests import model
from runtime_train import (
    DataLoader,
    Dataset,
    ResultError,
    Run,
    Shard,
    by_length,
    mixture,
    reshuffled,
    stack,
)
from runtime_train.pytorch import ReplayDataLoader, TorchLoader, seeded

from ..support import python
from .jobs import Crops, Noisy, global_draws, global_states, index_loader, lists, passes

BATCHES = model.epochs(index_loader(), 12)


def epoch(number):
    return BATCHES[3 * number : 3 * number + 3]


@pytest.fixture
def loader():
    return TorchLoader(index_loader())


def resumed(state):
    loader = TorchLoader(index_loader())
    loader.load_state_dict(json.loads(json.dumps(state)))
    return loader


def test_each_iteration_is_the_next_epoch(loader):
    assert (len(loader), loader.batch_size, len(loader.dataset), loader.last_step) == (
        3,
        4,
        10,
        None,
    )
    assert [lists(loader), lists(loader)] == [epoch(0), epoch(1)]
    assert loader.last_step == Run(index_loader(), stack, epochs=2)[-1]
    assert not isinstance(loader, Sequence | Mapping)  # Ignite would not save it


def test_set_epoch_is_read_at_the_first_next(loader):
    batches = iter(loader)
    loader.sampler.set_epoch(4)
    assert lists(resumed(loader.state_dict())) == lists(batches) == epoch(4)
    assert lists(loader) == epoch(5)
    loader.set_epoch(1)
    assert lists(loader) == epoch(1)


def test_a_finished_iterator_does_not_undo_set_epoch(loader):
    batches = iter(loader)
    for _ in range(3):
        next(batches)
    loader.set_epoch(7)
    assert (list(batches), lists(loader)) == ([], epoch(7))


def test_the_state_resumes_at_every_step_and_is_a_runs_checkpoint(loader):
    states = [loader.state_dict()] + [
        loader.state_dict() for _ in range(2) for _ in loader
    ]
    assert states[1:] == [
        step.checkpoint() for step in Run(index_loader(), stack, epochs=2)
    ]
    for done, state in enumerate(states):
        again = resumed(state)
        assert (again.state_dict(), len(again)) == (state, 3)
        assert lists(again) + lists(again) == BATCHES[done : done // 3 * 3 + 6]


def stop(samples):
    raise StopIteration


@pytest.mark.parametrize("options", [{}, {"pin_memory": True}, {"num_workers": 1}])
def test_stop_iteration_in_a_collate_does_not_end_the_epoch(options):
    with pytest.raises(RuntimeError, match="StopIteration"):
        list(TorchLoader(index_loader(), stop, **options))


def test_a_state_that_does_not_fit_changes_nothing(loader):
    with pytest.raises(ResultError, match="load_state_dict: the checkpoint has seed 6"):
        loader.load_state_dict(TorchLoader(index_loader(seed=6)).state_dict())
    assert lists(loader) == epoch(0)


def test_a_rank_that_skips_an_epochs_end_moves_on_with_the_rest():
    idle = TorchLoader(index_loader(9), shard=Shard(1, 2), idle="skip")
    idle.load_state_dict(Run(index_loader(9), stack)[1].checkpoint())
    assert (len(idle), lists(idle)) == (2, [])
    seen = [(batch.tolist(), idle.state_dict()["steps_done"]) for batch in idle]
    assert seen == [
        (model.epochs(index_loader(9), 2)[number][2:], number + 1) for number in (3, 4)
    ]
    assert idle.state_dict()["steps_done"] == 6


def test_numeric_arrays_become_tensors_that_are_safe_to_edit():
    frozen = np.broadcast_to(np.float32(1), (2,))
    arrays = [frozen, np.arange(2)[::-1], np.ones(2, ">f4")]
    dataset = Dataset.of_list([None])
    ((tensors, text),) = TorchLoader(
        DataLoader(dataset, 1), lambda _: (arrays, {"s": np.array(["a"])})
    )
    assert [tensor.add_(1).tolist() for tensor in tensors] == [[2, 2], [2, 1], [2, 2]]
    assert (frozen.tolist(), type(text["s"])) == ([1, 1], np.ndarray)


@pytest.mark.parametrize("cached_normal", [False, True])
def test_the_callers_generators_are_left_as_they_were(cached_normal):
    np.random.seed(1)
    np.random.randn(2 - cached_normal)
    before = global_states()
    loader = DataLoader(Dataset.of_source(Crops()), 4)
    list(
        TorchLoader(
            loader,
            transform=seeded(global_draws),
            sampler=data.RandomSampler(range(10)),
        )
    )
    with pytest.raises(ZeroDivisionError):
        list(TorchLoader(loader, lambda _: 1 / 0))
    assert global_states() == before


def test_a_collate_that_draws_replays():
    def draws():
        return list(TorchLoader(index_loader(), global_draws))

    assert draws() == draws()
    assert len({number for batch in draws() for number in batch}) == 12


def test_seeded_transforms_replay_on_any_number_of_ranks():
    def part(shard):
        return list(
            TorchLoader(
                index_loader(), list, transform=seeded(global_draws), shard=shard
            )
        )

    assert [
        a + b for a, b in zip(part(Shard(0, 2)), part(Shard(1, 2)), strict=True)
    ] == part(None)
    assert len({sample for batch in part(None) for sample in batch}) == 10


class ByEpoch(data.Sampler):
    epoch = 0

    def set_epoch(self, epoch):
        self.epoch = epoch

    def __iter__(self):
        return iter(np.random.default_rng(self.epoch).permutation(10))


class Wrapping(data.Sampler):
    def __init__(self, inner):
        self.inners = [inner]

    def __iter__(self):
        return iter(self.inners[0])


class InPlace(data.Sampler):
    def __init__(self):
        self.groups = {"low": list(range(5)), "high": np.arange(5, 10)}

    def __iter__(self):
        for group in self.groups.values():
            np.random.shuffle(group)
            yield from group


class SelfCounting(data.Sampler):
    def __init__(self):
        self.calls = 0

    def __iter__(self):
        self.calls += 1
        return iter(np.random.default_rng(self.calls).permutation(10))


@pytest.mark.parametrize(
    "make",
    [
        lambda _: data.WeightedRandomSampler(torch.arange(10), 10),
        lambda generator: data.WeightedRandomSampler(
            torch.arange(10), 10, generator=generator
        ),
        lambda generator: data.SubsetRandomSampler(
            torch.arange(10), generator=generator
        ),
        lambda generator: Wrapping(data.RandomSampler(range(10), generator=generator)),
        lambda _: ByEpoch(),
        lambda _: InPlace(),
    ],
)
def test_a_pytorch_sampler_is_one_draw_on_every_rank_and_after_a_restart(make):
    def launch(rank_seed, shard=None):
        torch.manual_seed(rank_seed)
        sampler = make(torch.Generator().manual_seed(rank_seed))
        return TorchLoader(index_loader(shuffle=False), sampler=sampler, shard=shard)

    whole, ranks = launch(0), [launch(1 + rank, Shard(rank, 2)) for rank in range(2)]
    first = lists(whole)
    list(whole), list(whole)
    for rank in ranks:
        rank.load_state_dict(whole.state_dict())
    assert (
        [a + b for a, b in zip(*map(lists, ranks), strict=True)]
        == lists(whole)
        != first
    )


@pytest.mark.parametrize("hold", [list, np.array, torch.tensor, iter])
def test_an_index_list_is_a_sampler(hold):
    loader = TorchLoader(index_loader(shuffle=False), sampler=hold([4, 1, 7, 5, 3]))
    assert lists(loader) == lists(loader) == [[4, 1, 7, 5], [3]]


class Offset(data.Sampler):
    def __init__(self, shuffle):
        self.starts, self.shuffle = [0], shuffle

    def __iter__(self):
        self.starts[0] += 3
        window = np.arange(self.starts[0], self.starts[0] + 3) % 10
        return iter(np.random.permutation(window) if self.shuffle else window)


@pytest.mark.parametrize(
    ("sampler", "message"),
    [
        (data.DistributedSampler(range(10), 2, 0), "sharded twice"),
        (Wrapping(data.DistributedSampler(range(10), 2, 0)), "sharded twice"),
        (
            data.BatchSampler(data.SequentialSampler(range(10)), 2, False),
            "flat sequence",
        ),
        (SelfCounting(), "give it a set_epoch"),
        (Offset(shuffle=False), "give it a set_epoch"),
        (Offset(shuffle=True), "give it a set_epoch"),
        (3, "sampler must be"),
    ],
)
def test_samplers_that_cannot_work_are_refused(sampler, message):
    with pytest.raises(TypeError, match=message):
        TorchLoader(index_loader(shuffle=False), sampler=sampler)


def test_without_pytorch_the_import_names_the_extra():
    done = python(
        "-c",
        "import sys; sys.modules['torch'] = None; import runtime_train.pytorch",
        check=False,
    )
    assert "install the extra runtime_train[torch]" in done.stderr


def test_a_reversed_axis_of_length_1_becomes_a_tensor():
    def flipped(samples):
        return np.ones((len(samples), 2, 1))[..., ::-1]

    assert [batch.shape for batch in TorchLoader(index_loader(4), flipped)] == [
        (4, 2, 1)
    ]


def test_a_dtype_that_pytorch_lacks_is_an_error_that_names_the_samples():
    dataset = Dataset.of_arrays(np.ones(3, np.longdouble))
    with pytest.raises(TypeError, match=r"(?s)longdouble.*float64.*samples 0, 1"):
        list(TorchLoader(DataLoader(dataset, 2)))


def doubled(batch, rng):
    return 2 * batch + rng.integers(2)


@pytest.mark.parametrize("num_workers", [0, 1])
@pytest.mark.parametrize(
    "options",
    [
        {"batch_transform": doubled, "idle": "fill"},
        {"counts": [0, 1, 2, 3, 4] * 2, "idle": "fill"},
        {"idle": "pad"},
        {"idle": "skip"},
        {"idle": "pad", "sampler": by_length(range(1, 11))},
        {"idle": "pad", "sampler": by_length(range(1, 11), budget=12)},
        {"idle": "fill", "sampler": reshuffled()},
        {"idle": "fill", "sampler": mixture([4, 6], [3, 1])},
    ],
)
def test_each_option_of_a_run_gives_that_runs_steps(options, num_workers):
    source = index_loader(shuffle="sampler" not in options)
    for rank in range(3):
        shard = Shard(rank, 3)
        loader = TorchLoader(source, shard=shard, num_workers=num_workers, **options)
        served = [(batch, loader.last_step) for _ in range(2) for batch in loader]
        run = Run(source, stack, epochs=2, shard=shard, **options)
        for (batch, ours), step in zip(served, run, strict=True):
            assert (batch.tolist(), ours) == (step.batch.tolist(), step)
            for piece, micro in zip(ours.split(2), step.split(2), strict=True):
                assert torch.equal(piece.batch, torch.from_numpy(micro.batch))
                assert (piece.weight, list(piece.mask)) == (
                    micro.weight,
                    list(micro.mask),
                )


def test_a_steps_batch_and_micro_batches_replay_code_that_draws():
    loader = TorchLoader(DataLoader(Dataset.of_source(Noisy()), 4))
    for batch in loader:
        assert torch.equal(loader.last_step.batch, batch)
        once, again = (lists(m.batch for m in loader.last_step.split(2)) for _ in "12")
        assert once == again


def test_a_vast_epoch_is_served_and_resumed_with_no_order_in_memory():
    def build(**options):
        vast = DataLoader(Dataset.of_source(range(10**12)), 4)
        return TorchLoader(vast, sampler=reshuffled(), **options)

    first, again = build(num_workers=1), build()
    batches = iter(first)
    next(batches), next(batches)
    again.load_state_dict(first.state_dict())
    assert next(iter(again)).tolist() == next(batches).tolist()


def test_steps_ends_the_loader_and_can_be_raised_on_a_resume():
    expected = [step.batch.tolist() for step in Run(index_loader(), stack, steps=8)]
    loader = TorchLoader(index_loader(), steps=4)
    seen = [batch for _, batches in loader.epochs(10**9) for batch in batches]
    assert (lists(seen), lists(loader)) == (expected[:4], [])
    longer = TorchLoader(index_loader(), steps=8)
    longer.load_state_dict(loader.state_dict())
    assert lists(longer) + lists(longer) + lists(longer) == expected[4:]


def changed_run():
    run = Run(index_loader(20), stack, steps=17, idle="fill")
    return run.then(2, batch_size=3, without=[7]).then(9, batch_size=6, skip=1)


@pytest.mark.parametrize("num_workers", [0, 2])
def test_a_run_is_served_with_its_changes_to_its_end_and_resumes(num_workers):
    run, loader = changed_run(), TorchLoader(changed_run(), num_workers=num_workers)
    served = [
        (batch.tolist(), epoch, loader.last_step.number, loader.state_dict())
        for epoch, batches in loader.epochs(10**9)
        for batch in batches
    ]
    assert served == [
        (s.batch.tolist(), s.epoch, s.number, s.checkpoint()) for s in run
    ]
    assert lists(loader) == []
    for done, (*_, state) in enumerate(served, 1):
        loaded = TorchLoader(run)
        loaded.load_state_dict(state)
        for again in (TorchLoader(run.resume(state).unwrap()), loaded):
            again = pickle.loads(pickle.dumps(again))
            assert passes(again, 5) == [batch for batch, *_ in served[done:]]


def test_a_change_that_was_not_planned_takes_over_from_a_loaders_state():
    first = TorchLoader(Run(index_loader(20), stack, steps=17, idle="fill"))
    list(islice(first, 2))
    again = TorchLoader(changed_run())
    again.load_state_dict(first.state_dict())
    assert passes(again, 5) == [step.batch.tolist() for step in changed_run()[2:]]


def test_a_run_has_a_length_only_if_its_epochs_have_one():
    assert (
        len(TorchLoader(Run(index_loader(), stack, epochs=3).then(4, without=[1]))) == 3
    )
    loader = TorchLoader(changed_run())
    with pytest.raises(TypeError, match="different lengths"):
        len(loader)
    sizes = [(len(each), len(lists(each))) for _, each in loader.epochs(9)]
    assert sizes == [(6, 6), (5, 5), (4, 4), (2, 2)]


def test_a_run_takes_no_options_of_its_own_and_no_stride():
    with pytest.raises(TypeError, match="give them to the Run"):
        TorchLoader(changed_run(), shard=Shard(0, 2))
    with pytest.raises(ValueError, match="no stride"):
        TorchLoader(changed_run()[::2])


def test_a_replay_loaders_job_goes_on_in_a_changed_run_as_the_error_advises():
    first = ReplayDataLoader(range(10), 4, True)
    done = lists(islice(first, 2))
    (left_out, kept) = first.run[2].indices
    again = TorchLoader(first.run.then(2, without=[left_out]))
    with pytest.raises(ResultError, match=r"ReplayDataLoader's.*checkpoint\(\)"):
        again.load_state_dict(first.state_dict())
    again.load_state_dict(first.run[len(done) - 1].checkpoint())
    assert lists(again) == [[kept]]
