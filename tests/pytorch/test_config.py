"""`build_dataloader` and its keys."""

import json
from pathlib import Path

import gatle_ignite
import pytest
import torch
from ml_collections import ConfigDict
from torch.utils import data

from proofs_as_tests import model
from runtime_train import balanced, pad
from runtime_train.pytorch import build_dataloader

from .jobs import WAYS, earlier_programs, index_loader, lists, passes


def get_sampler(dataset, count=None):
    if count is None:
        return None
    return balanced([index > 0 for index in dataset], count)


def get_collate_fn(fill=None):
    return None if fill is None else pad(fill)


def test_the_defaults_and_keys_that_are_not_ours():
    loader = build_dataloader(
        range(3), {"seed": 4, "root": "data", "collate_fn": None, "sampler_params": {}}
    )
    assert lists(loader) == [[0], [1], [2]]
    assert (loader.num_workers, loader.pin_memory) == (0, torch.cuda.is_available())


def test_the_plain_keys():
    params = {
        "bs": 4,
        "shuffle": True,
        "drop_last": True,
        "num_workers": 1,
        "pin_memory": True,
        "seed": 9,
    }
    loader = build_dataloader(index_loader().dataset, params, seed=5)
    assert lists(loader) == model.epochs(index_loader(drop_last=True), 1)
    assert (loader.num_workers, loader.pin_memory) == (1, True)


def test_exact_sharding_overrides_shuffle_and_drop_last():
    loader = build_dataloader(
        range(3), {"bs": 2, "shuffle": True, "drop_last": True, "exact_sharding": True}
    )
    assert lists(loader) == [[0, 1], [2]]


def test_a_sampler_takes_the_place_of_shuffle_and_of_sampler_params():
    params = {
        "bs": 400,
        "shuffle": True,
        "sampler_params": {"cls_name": __name__, "params": {"count": 400}},
    }
    (batch,) = build_dataloader(range(50), params)
    assert (batch == 0).sum() == pytest.approx(200, abs=40)
    assert lists(build_dataloader(range(50), params, [3, 1])) == [[3, 1]]


@pytest.mark.parametrize(
    "collate_fn", [pad(9), {"cls_name": __name__, "params": {"fill": 9}}]
)
def test_a_collate_is_a_callable_or_dotted(collate_fn):
    assert lists(
        build_dataloader([[1], [2, 3]], {"bs": 2, "collate_fn": collate_fn})
    ) == [[[1, 9], [2, 3]]]


class Doubling(data.TensorDataset):
    def __getitem__(self, index):
        return (2 * self.tensors[0][index],)


@pytest.mark.parametrize(
    ("key", "value", "message"),
    [
        ("bs", 0, "1 or more"),
        ("bs", "32", "must be an int"),
        ("num_workers", -1, "0 or more"),
        *[
            (key, "false", "True or False")
            for key in ("shuffle", "drop_last", "pin_memory", "exact_sharding")
        ],
        *[
            (key, value, message)
            for key in ("collate_fn", "sampler_params")
            for value, message in [
                ("a.module", "must be {'cls_name'"),
                ({"params": {}}, "must be {'cls_name'"),
                ({"cls_name": "no.such.module"}, "cannot be imported"),
                ({"cls_name": "json"}, "no function get_"),
                ({"cls_name": __name__, "params": {"typo": 1}}, "typo"),
                ({"cls_name": __name__, "params": [1]}, "mapping"),
                ({"cls_name": __name__, "param": {"fill": 1}}, "must be {'cls_name'"),
            ]
        ],
    ],
)
def test_a_bad_value_names_its_key(key, value, message):
    with pytest.raises((TypeError, ValueError), match=message) as raised:
        build_dataloader(range(3), {key: value})
    raised.match(rf"ds_params\['{key}'\]")


def test_a_tuple_of_arrays_is_refused():
    with pytest.raises(TypeError, match="of_arrays"):
        build_dataloader((torch.ones(3), torch.ones(3)), {})


class Marked(torch.Tensor):
    pass


@pytest.mark.parametrize(
    "dataset",
    [
        data.TensorDataset(torch.arange(5), torch.rand(5, 2)),
        data.Subset(data.TensorDataset(torch.arange(5)), [3, -1, 0]),
        data.Subset(Doubling(torch.arange(5)), torch.tensor([3, 0])),
        data.Subset({"a": 1, "b": 2, "c": 3}, ["c", "a", "b"]),
        data.TensorDataset(torch.arange(3).as_subclass(Marked)),
        [([torch.full((2,), i), torch.full((2,), -i)], i) for i in range(3)],
    ],
)
def test_batches_are_pytorchs(dataset):
    loader = build_dataloader(dataset, {"bs": 2})
    assert model.exact(list(loader)) == model.exact(list(data.DataLoader(dataset, 2)))
    assert loader.dataset is dataset


@pytest.mark.parametrize("way", ["replay", "config"])
def test_tensors_that_are_sparse_or_need_gradients_are_read_as_pytorch_reads_them(way):
    weights = torch.ones(3, requires_grad=True)
    (batch,), _ = WAYS[way](data.TensorDataset(weights), 2, False)
    batch.sum().backward()
    assert weights.grad.tolist() == [1, 1, 0]
    sparse = data.TensorDataset(torch.eye(3).to_sparse())
    with pytest.raises(RuntimeError, match="sparse tensors"):
        list(WAYS[way](sparse, 2, False))
    rows = WAYS[way](
        sparse, 3, False, collate_fn=lambda s: [x.to_dense() for (x,) in s]
    )
    assert lists(*rows) == torch.eye(3).tolist()


def test_plain_tensors_are_read_as_columns(monkeypatch):
    dataset = data.Subset(data.TensorDataset(torch.arange(5)), [3, 0])
    monkeypatch.setattr(data.TensorDataset, "__getitem__", None)
    assert [lists(batch) for batch in build_dataloader(dataset, {"bs": 2})] == [
        [[3, 0]]
    ]


@pytest.mark.parametrize(
    ("key", "meant"),
    [
        ("batch_size", "bs"),
        ("shufle", "shuffle"),
        ("sampler", "sampler_params"),
        ("num_worker", "num_workers"),
        ("droplast", "drop_last"),
    ],
)
def test_a_key_that_would_be_ignored_is_refused_by_the_one_meant(key, meant):
    with pytest.raises(ValueError, match=f"{key!r}.*write {meant!r}"):
        build_dataloader(range(3), {key: 1})
    assert len(build_dataloader(range(3), {key: 1, meant: None})) == 3


@pytest.mark.parametrize(
    "params",
    [
        {"sampler_params": {}},
        {"sampler_params": {"cls_name": __name__}},
        {"collate_fn": {"cls_name": __name__, "note": "no padding"}},
        {"shuffle": 0, "drop_last": True, "shuffle_files": True, "samples": 3},
    ],
)
def test_it_gives_what_gatle_ignites_own_function_does(params):
    config = ConfigDict({"bs": 2, **params})
    theirs = gatle_ignite.build_dataloader(range(3), config)
    assert lists(build_dataloader(range(3), config)) == lists(theirs)


def test_a_split_that_is_scored_may_have_a_sampler():
    loader = build_dataloader(range(3), {"exact_sharding": True}, [2, 0])
    assert lists(loader) == [[2], [0]]


def test_a_distributed_sampler_only_says_whether_to_shuffle():
    sampler = data.DistributedSampler(range(9), 2, 0)
    ours = build_dataloader(range(9), {"bs": 9}, sampler, seed=1)
    assert lists(ours) == lists(
        build_dataloader(range(9), {"bs": 9, "shuffle": 1}, seed=1)
    )


def test_the_states_of_release_0_1_resume_to_the_same_batches():
    stored = json.loads((Path(__file__).parent / "stored" / "0.1.0.json").read_text())
    for name, build in earlier_programs().items():
        loader = build()
        loader.load_state_dict(stored[name]["state"])
        assert passes(loader, 2) == stored[name]["batches"], name
