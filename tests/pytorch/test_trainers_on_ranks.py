"""Every trainer on two real ranks, started once by `torchrun` on loopback."""

import pytest
import torch
from accelerate.state import AcceleratorState, GradientState

from ..support import torchrun
from . import hugging_face, trainer_ranks
from .jobs import indices
from .trainer_ranks import KINDS

pytestmark = [pytest.mark.xdist_group("trainers"), pytest.mark.filterwarnings("ignore")]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("ranks")


@pytest.fixture(scope="module")
def alone(folder):
    """The weights from Hugging Face's trainers in one process."""
    yield {
        kind: hugging_face.trained(
            hugging_face.trainer(kind, folder / f"alone-{kind}", 4)
        )
        for kind in KINDS
    }
    AcceleratorState._reset_state(reset_partial_state=True)
    GradientState._reset_state()


@pytest.fixture(scope="module")
def ranks(folder, alone):
    torchrun(2, "--module", trainer_ranks.__name__, folder)
    return [torch.load(folder / f"{rank}.pt") for rank in range(2)]


def samples(ranks, name, steps):
    """Those that both ranks had in these steps of the uninterrupted job."""
    batches = [batch for rank in ranks for batch in indices(rank[name][0][steps])]
    return sorted(index for batch in batches for index in batch)


@pytest.mark.parametrize("job", ["by_hand", "under_lightning", "under_ignite"])
def test_every_rank_resumes_from_any_of_rank_0s_checkpoints(ranks, way, job):
    for rank in ranks:
        whole, resumed = rank[f"{job} {way}"]
        assert len(resumed) >= 7
        assert resumed == {done: whole[done:] for done in resumed}
    assert samples(ranks, f"{job} {way}", slice(3, 6)) == list(range(10))


@pytest.mark.parametrize("job", ["under_fabric", "under_accelerate"])
def test_a_chain_of_jobs_gives_the_uninterrupted_batches(ranks, way, job):
    for rank in ranks:
        whole, chained = rank[f"{job} {way}"]
        assert chained == whole[:8]
        assert indices(whole[:3]) != indices(whole[3:6])
    assert set(samples(ranks, f"{job} {way}", slice(3, 6))) == set(range(10))


def test_ranks_draw_different_noise(ranks, way):
    batches = [batch for rank in ranks for batch in rank[f"by_hand {way}"][0]]
    assert len({round(sample % 1, 9) for batch in batches for sample in batch}) == 30


@pytest.mark.parametrize(
    ("job", "message"),
    [
        ("with_seed", "given seed 4"),
        ("with_data", "has the data"),
        ("with_samplers_seed", "sampler's seed"),
        ("with_epochs", "loader.epochs(n)"),
        ("with_own_orders", "save a state for each rank"),
    ],
)
def test_ranks_that_disagree_get_an_error(ranks, job, message):
    assert message in "".join(rank["disagreements"][job] for rank in ranks)


def test_ranks_that_are_right_get_no_error_and_an_unshuffled_loader_asks_nothing(ranks):
    (asked, orders, resumed), theirs = (rank["no_false_errors"] for rank in ranks)
    assert (asked, orders[0], resumed) == (0, orders[1], True)
    for ours, peers in zip(orders[0], theirs[1][0], strict=True):
        assert sorted(ours + peers) == list(range(8))


def test_lightning_gives_the_one_process_weights_and_metric(ranks):
    weight, _ = trainer_ranks.weighted_lightning(None, devices=1)
    assert ranks[0]["weighted_lightning"] == pytest.approx((weight, 4.0), abs=1e-12)


@pytest.mark.parametrize("job", ["", "_fabric", "_accelerate", "_deepspeed"])
def test_tensor_parallel_ranks_get_the_same_whole_batches(ranks, way, job):
    first, second = (rank[f"tensor_parallel{job} {way}"] for rank in ranks)
    assert first == second
    assert list(map(len, first)) == [4, 4, 2] * 2


def test_gather_for_metrics_gives_each_sample_once(ranks):
    for (name, size), gathered in ranks[0]["gathered"].items():
        assert gathered == list(range(size)), name


def test_gatle_ignite_resumes_and_scores_each_sample_once(ranks):
    results = [rank["under_gatle_ignite"] for rank in ranks]
    for whole, jobs, _, unshuffled in results:
        assert (jobs, len(unshuffled)) == (whole, 3)
    scored = [i for result in results for batch in indices(result[2]) for i in batch]
    assert sorted(scored) == sorted([*range(5)] * 2)


@pytest.mark.parametrize("kind", KINDS)
def test_replayable_on_two_ranks_resumes_and_matches_one(ranks, alone, kind):
    results = ranks[0][kind]
    assert torch.equal(results["resumed"], results["whole"])
    for name in ("whole", "taken over"):
        torch.testing.assert_close(results[name], alone[kind], rtol=0, atol=1e-5)


def test_a_trainers_own_batches_are_divided_among_the_ranks_and_resume(ranks):
    results = [rank["with_own_batch_sampler"] for rank in ranks]
    assert all(torch.equal(resumed, whole) for whole, resumed, _ in results)
    first, second = (set(seen) for _, _, seen in results)
    assert (len(first), len(second), len(first | second)) == (6, 6, 12)


def test_evaluate_and_predict_give_each_sample_once(ranks):
    results = ranks[0]["labelled"]
    assert results["evaluated"] == 13
    assert results["predicted"] == [at % 2 for at in range(13)]
