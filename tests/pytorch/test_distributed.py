"""Real ranks, started by `torchrun` on loopback with gloo."""

import pytest
import torch
from torch.utils import data

from runtime_train.pytorch import build_dataloader

from ..support import torchrun
from . import ranks
from .jobs import lists

pytestmark = pytest.mark.xdist_group("ranks")  # the jobs run once, for the whole module


def launch(world_size, folder):
    torchrun(world_size, ranks.__file__, folder)
    return [torch.load(folder / f"{rank}.pt") for rank in range(world_size)]


@pytest.fixture(scope="module")
def three(tmp_path_factory):
    return launch(3, tmp_path_factory.mktemp("three"))


@pytest.fixture(scope="module")
def two(tmp_path_factory):
    """Two ranks, which also take over from three that were killed in mid-epoch."""
    folder = tmp_path_factory.mktemp("two")
    assert "SIGKILL" in torchrun(3, ranks.__file__, folder, 5, check=False).stderr
    assert torch.load(folder / "saved.pt")["loader"]["steps_done"] == 6
    return launch(2, folder)


@pytest.fixture(params=["two", "three"])
def results(request):
    return request.getfixturevalue(request.param)


def assert_one_process_weights(weights):
    torch.testing.assert_close(
        weights, ranks.train(ranks.make_loader()), rtol=0, atol=1e-12
    )


def test_ddp_ends_at_the_one_process_weights(results):
    for result in results:
        assert_one_process_weights(result["weights"])


def test_a_job_killed_on_3_ranks_and_resumed_on_2_does_too(two):
    assert_one_process_weights(two[1]["resumed"])


def test_evaluation_scores_each_sample_once(results):
    assert sorted(index for result in results for index in result["scored"]) == [
        0,
        1,
        2,
        3,
        4,
    ]
    assert {result["metric"] for result in results} == {6.0}


def test_a_weighted_sampler_is_one_draw_divided_among_the_ranks(results):
    torch.manual_seed(0)
    whole = lists(
        build_dataloader(
            range(12), {"bs": 6}, data.WeightedRandomSampler(range(1, 13), 12)
        )
    )
    assert [
        [index for result in results for index in result["weighted"][step]]
        for step in (0, 1)
    ] == whole


def test_bs_and_num_workers_are_totals(two, three):
    assert [result["tiny"] for result in two] == [(2, 2, [1, 1, 1])] * 2
    assert [result["tiny"] for result in three] == [(3, 1, [1, 1])] * 3


def test_an_idle_rank_is_refused_in_the_configs_own_words(results):
    assert all("exact_sharding" in result["plain"] for result in results)
