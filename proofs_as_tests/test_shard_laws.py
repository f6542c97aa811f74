"""Any number of ranks trains on what one process would."""

from fractions import Fraction

import attrs
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from runtime_train import DataLoader, Dataset, Run, Shard, stack, testing

from .strategies import runs

world_sizes = st.integers(1, 9)


def real(step):
    """The rows of a list batch, less its fillers."""
    return step.batch[: len(step.indices)]


def ranks(run, world_size, idle):
    return [
        attrs.evolve(run, shard=Shard(rank, world_size), idle=idle)
        for rank in range(world_size)
    ]


@given(runs(), world_sizes, st.sampled_from(["skip", "fill", "pad"]))
def test_the_ranks_parts_join_to_the_one_process_batch(run, world_size, idle):
    joined = {step.number: ((), []) for step in run}
    for part in ranks(run, world_size, idle):
        for step in part:
            indices, batch = joined[step.number]
            joined[step.number] = (
                indices + step.indices,
                batch + real(step),
            )
    assert joined == {step.number: (step.indices, real(step)) for step in run}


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
        ) / world_size == pytest.approx(whole.batch * bool(whole.indices))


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
    if min(step.global_size for step in run) < world_size > 1:
        with pytest.raises(ValueError, match=r"idle='fill'.*idle='skip'.*drop_last"):
            [step.batch for step in attrs.evolve(run, shard=shard)]
    else:
        assert len([step.batch for step in attrs.evolve(run, shard=shard)]) == len(run)


@given(testing.runs(changed=False), st.integers(2, 9))
def test_a_built_in_samplers_idle_rank_is_refused_before_any_step(run, world_size):
    if min(step.global_size for step in run) < world_size:
        with pytest.raises(ValueError, match="idle='fill'"):
            attrs.evolve(run, shard=Shard(0, world_size))


@given(runs(), world_sizes)
def test_ranks_share_a_checkpoint_and_have_seeds_of_their_own(run, world_size):
    for whole, *steps in zip(run, *ranks(run, world_size, "fill"), strict=True):
        assert all(step.checkpoint() == whole.checkpoint() for step in steps)
        assert (
            len({step.seed for step in steps if 0 <= step.seed < 2**31}) == world_size
        )


idles = st.sampled_from(["refuse", "skip", "fill", "pad"])


def allowed(run, world_size, idle):
    """The ranks, with no more of them than `idle` lets the run have."""
    if idle == "refuse":
        world_size = min(world_size, *(step.global_size or 1 for step in run))
    return ranks(run, world_size, idle)


@given(runs(), world_sizes, idles)
def test_the_masked_rows_are_each_sample_once(run, world_size, idle):
    run = attrs.evolve(run, collate=stack, transform=None)
    masked, padded = ({step.number: [] for step in run} for _ in range(2))
    shapes = set()
    for step in (step for part in allowed(run, world_size, idle) for step in part):
        masked[step.number] += step.batch[step.mask].tolist()
        batch, mask = step.padded()
        padded[step.number] += batch[mask].tolist()
        shapes |= {batch.shape, mask.shape}
    assert masked == padded == {step.number: list(step.indices) for step in run}
    assert len(shapes) == 1 or "changed" in repr(run)


@given(runs(), world_sizes)
def test_pad_gives_every_rank_equally_many_rows_and_the_real_ones_first(run, size):
    for whole, *steps in zip(run, *ranks(run, size, "pad"), strict=True):
        rows = -(-whole.global_size // size) or 1
        assert [len(step.batch) for step in steps] == [rows] * size
        mask = np.concatenate([step.mask for step in steps])
        assert mask.tolist() == [row < whole.global_size for row in range(rows * size)]
        assert all(row in whole.batch for step in steps for row in step.batch)


def test_97_samples_at_a_fixed_shape_on_2_ranks_count_97():
    run = Run(DataLoader(Dataset.of_arrays(np.arange(97)), 32), stack)
    masks = [step.padded()[1] for part in ranks(run, 2, "fill") for step in part]
    assert (np.shape(masks), np.sum(masks)) == ((8, 16), 97)


@given(runs(), world_sizes, idles, st.integers(1, 5))
def test_micro_steps_hold_their_steps_samples_for_any_k(run, world_size, idle, k):
    for step in allowed(run, world_size, idle)[-1]:
        micros = step.split(k)
        rows = [
            (x, real) for m in micros for x, real in zip(m.batch, m.mask, strict=True)
        ]
        assert [x for x, is_real in rows if is_real] == real(step)
        assert sum((micro.indices for micro in micros), ()) == step.indices
        assert len({micro.seed for micro in micros}) == k
        assert all(micro.batch for micro in micros)


@given(runs(), world_sizes, st.integers(1, 5), st.data())
def test_with_counts_weighted_means_over_terms_give_the_global_mean(run, size, k, data):
    samples = run.loader.dataset.size
    counts = data.draw(st.lists(st.integers(0, 4), min_size=samples, max_size=samples))

    def terms(batch):
        return [10 * x + term for x in batch for term in range(counts[x])]

    run = attrs.evolve(run, transform=None, collate=terms, counts=counts)
    for whole, *steps in zip(run, *ranks(run, size, "fill"), strict=True):
        micros = [micro for step in steps for micro in step.split(k)]
        if not terms(whole.indices):
            assert {micro.weight for micro in micros} == {0}
            continue
        for parts in (steps, micros):  # a part with no terms would divide by zero here
            total = sum(p.weight * sum(p.batch) / len(p.batch) for p in parts)
            assert total / size == pytest.approx(np.mean(whole.batch))


@given(runs(), world_sizes, st.data())
def test_a_padded_batch_has_terms_if_its_step_has_any(run, world_size, data):
    samples = run.loader.dataset.size
    counts = data.draw(st.lists(st.integers(0, 1), min_size=samples, max_size=samples))
    run = attrs.evolve(run, transform=None, collate=stack, counts=counts)
    for whole, *steps in zip(run, *ranks(run, world_size, "fill"), strict=True):
        for step in steps if whole.weight else ():
            batch, mask = step.padded()
            assert any(counts[x] for x in batch)
            with_terms = [x for x in step.indices if counts[x]]
            assert [x for x in batch[mask] if counts[x]] == with_terms
            assert (step.weight > 0) == bool(with_terms)


@given(runs(), world_sizes, st.slices(40))
def test_a_rank_that_skips_steps_indexes_and_slices_as_a_list_does(run, size, cut):
    part = ranks(run, size, "skip")[-1]
    numbers = [step.number for step in part]
    assert [part[at].number for at in range(len(part))] == numbers
    assert [step.number for step in part[cut]] == numbers[cut]


@given(runs(), world_sizes, st.sampled_from(["skip", "fill", "pad"]), st.data())
def test_a_resumed_run_keeps_its_place_on_any_rank(run, world_size, idle, data):
    saved = data.draw(st.sampled_from(run))
    resumed = run.resume(saved.checkpoint()).value
    pairs = zip(*(ranks(r, world_size, idle) for r in (run, resumed)), strict=True)
    for whole, rest in pairs:
        assert list(rest) == [step for step in whole if step.number > saved.number]


@given(runs(), world_sizes, st.integers(0, 40))
def test_steps_counts_the_steps_of_all_ranks(run, world_size, steps):
    longer = ranks(attrs.evolve(run, epochs=40), world_size, "skip")[-1][:41]
    cut = ranks(attrs.evolve(run, epochs=None, steps=steps), world_size, "skip")[-1]
    assert list(cut) == [step for step in longer if step.number < steps]


@given(runs(), world_sizes, st.integers(0, 20), st.none() | st.integers(0, 20))
def test_a_slice_keeps_its_steps_on_any_rank(run, world_size, start, stop):
    kept = {step.number for step in run[start:stop]}
    whole, part = (ranks(r, world_size, "skip")[-1] for r in (run, run[start:stop]))
    assert list(part) == [step for step in whole if step.number in kept]
