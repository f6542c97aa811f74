"""Any number of ranks trains on what one process would."""

from fractions import Fraction

import attrs
import pytest
from hypothesis import given
from hypothesis import strategies as st

from runtime_train import Shard

from .strategies import runs

world_sizes = st.integers(1, 9)


def ranks(run, world_size, idle):
    return [
        attrs.evolve(run, shard=Shard(rank, world_size), idle=idle)
        for rank in range(world_size)
    ]


@given(runs(), world_sizes, st.sampled_from(["skip", "fill"]))
def test_the_ranks_parts_join_to_the_one_process_batch(run, world_size, idle):
    joined = {step.number: ((), []) for step in run}
    for part in ranks(run, world_size, idle):
        for step in part:
            indices, batch = joined[step.number]
            joined[step.number] = (
                indices + step.indices,
                batch + step.batch[: len(step.indices)],
            )
    assert joined == {step.number: (step.indices, step.batch) for step in run}


@given(runs(), world_sizes)
def test_parts_differ_by_at_most_one_sample(run, world_size):
    for steps in zip(*ranks(run, world_size, "fill"), strict=True):
        sizes = [len(step.indices) for step in steps]
        assert max(sizes) - min(sizes) <= 1
        assert {step.global_size for step in steps} == {sum(sizes)}


@given(runs(), world_sizes)
def test_weighted_means_average_to_the_global_mean(run, world_size):
    run = attrs.evolve(
        run, transform=None, collate=lambda xs: Fraction(int(sum(xs)), len(xs))
    )
    for whole, *steps in zip(run, *ranks(run, world_size, "fill"), strict=True):
        assert sum(
            step.weight * step.batch for step in steps
        ) / world_size == pytest.approx(whole.batch)


@given(runs(), world_sizes)
def test_skip_leaves_out_exactly_the_steps_that_fill_fills(run, world_size):
    for skipping, filling in zip(
        ranks(run, world_size, "skip"), ranks(run, world_size, "fill"), strict=True
    ):
        assert [step.number for step in skipping] == [
            step.number for step in filling if step.indices
        ]
        assert all(
            (step.weight, len(step.batch)) == (0, 1)
            for step in filling
            if not step.indices
        )


@given(runs(), world_sizes, st.data())
def test_every_rank_refuses_exactly_when_one_would_be_idle(run, world_size, data):
    shard = Shard(data.draw(st.integers(0, world_size - 1)), world_size)
    if min(step.global_size for step in run) < world_size:
        with pytest.raises(ValueError, match=r"idle='fill'.*idle='skip'.*drop_last"):
            attrs.evolve(run, shard=shard)
    else:
        assert len(attrs.evolve(run, shard=shard)) == len(run)


@given(runs(), world_sizes)
def test_ranks_share_a_checkpoint_and_have_seeds_of_their_own(run, world_size):
    for whole, *steps in zip(run, *ranks(run, world_size, "fill"), strict=True):
        assert all(step.checkpoint() == whole.checkpoint() for step in steps)
        assert (
            len({step.seed for step in steps if 0 <= step.seed < 2**31}) == world_size
        )
