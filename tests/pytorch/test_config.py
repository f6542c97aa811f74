"""`build_dataloader` and its keys."""

import pytest
import torch
from torch.utils import data

from proofs_as_tests import model
from runtime_train import balanced, pad
from runtime_train.pytorch import build_dataloader

from ..support import is_gathered
from .jobs import index_loader, lists


def get_sampler(dataset, count):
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
    ("dataset", "as_columns"),
    [
        (data.TensorDataset(torch.arange(5), torch.rand(5, 2)), True),
        (data.Subset(data.TensorDataset(torch.arange(5)), [3, -1, 0]), True),
        (data.Subset(Doubling(torch.arange(5)), torch.tensor([3, 0])), False),
        (Doubling(torch.arange(5)), False),
    ],
)
def test_batches_are_pytorchs_and_plain_tensors_are_read_as_columns(
    dataset, as_columns
):
    loader = build_dataloader(dataset, {"bs": 2})
    assert model.exact([list(batch) for batch in loader]) == model.exact(
        list(data.DataLoader(dataset, 2))
    )
    assert is_gathered(loader.dataset) is as_columns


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
        ("collate_fn", {"cls_name": __name__}, "returned None"),
    ],
)
def test_a_bad_value_names_its_key(key, value, message):
    with pytest.raises((TypeError, ValueError), match=message) as raised:
        build_dataloader(range(3), {key: value})
    raised.match(rf"ds_params\['{key}'\]")


def test_a_tuple_of_arrays_is_refused():
    with pytest.raises(TypeError, match="of_arrays"):
        build_dataloader((torch.ones(3), torch.ones(3)), {})


def test_exact_sharding_with_a_sampler_is_refused():
    with pytest.raises(ValueError, match=r"exact_sharding.*sampler"):
        build_dataloader(range(3), {"exact_sharding": True}, [0, 0])
