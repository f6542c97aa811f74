"""`Dataset.of_source` over PyTorch's, Hugging Face's and anyone's datasets."""

import datasets
import numpy as np
import pytest
import scipy.sparse
import torch
from tensordict import TensorDict
from torch.utils import data

from proofs_as_tests.model import exact
from runtime_train import DataLoader, Dataset, pad, stack

from .support import Counting, notes


class Together(Counting):
    def __getitems__(self, indices):
        self.reads.append(indices)
        return [1 // (index - 7) for index in indices]


def test_a_source_is_read_only_where_a_sample_is_needed():
    source = Counting(10)
    left, right = Dataset.of_source(source).shuffle(0)[1].split_at(4)
    dataset = (
        right.append(Dataset.of_arrays([1])).append(left).take(np.arange(11)[::-1])
    )
    loader, batches = DataLoader(dataset, 3, drop_last=True).batches(stack).unwrap()
    repr((loader, batches))
    assert source.reads == []
    assert (batches[0].tolist(), next(iter(dataset))) == ([2, 9, 4], 2)
    assert source.reads == [2, 9, 4, 2]
    assert {type(index) for index in source.reads} == {int}


def test_getitems_gets_each_batch_whole_and_no_dropped_sample():
    source = Together(7)
    DataLoader(Dataset.of_source(source), 3, drop_last=True).batches().unwrap()[
        1
    ].collect()
    assert source.reads == [[0, 1, 2], [3, 4, 5]]


def test_a_failing_read_names_its_sample():
    with pytest.raises(KeyError) as raised:
        Dataset.of_source({0: "a", 5: "b"}).shuffle(1)[1].to_list()
    assert "sample 1 of the source" in notes(raised)
    with pytest.raises(ZeroDivisionError) as raised:
        Dataset.of_source(Together(9)).batches(3)
    assert "samples 6, 7, 8 of the source" in notes(raised)


def test_getitems_must_give_a_sample_for_each_index():
    source = Counting(3)
    source.__getitems__ = lambda indices: {"x": indices, "y": indices, "z": indices}
    with pytest.raises(TypeError, match="one sample for each"):
        Dataset.of_source(source).to_list()


@pytest.mark.parametrize(
    ("source", "repair"),
    [
        (iter([1]), "of_list"),
        ({1, 2}, "of_list"),
        (data.ChainDataset([]), "of_list"),
        (datasets.DatasetDict(train=None), "pick one split"),
    ],
)
def test_what_is_not_indexed_from_zero_is_refused(source, repair):
    with pytest.raises(TypeError, match=repair):
        Dataset.of_source(source)


def test_a_hugging_face_dataset_pads_as_it_is():
    table = datasets.Dataset.from_dict(
        {"ids": [[1, 2], [3], [4, 5, 6]], "text": list("abc"), "y": [0, 1, 0]}
    )
    _, batches = (
        DataLoader(Dataset.of_source(table)[::-1], 2)
        .epoch_collate(pad({"ids": 0}))
        .unwrap()
    )
    expected = {
        "ids": np.array([[4, 5, 6], [3, 0, 0]]),
        "text": ["c", "b"],
        "y": np.array([0, 1]),
    }
    assert exact(batches[0]) == exact(expected)
    assert Dataset.of_arrays(table["y"]).to_list() == [0, 1, 0]


@pytest.mark.parametrize("collate", [stack, data.default_collate])
@pytest.mark.parametrize(
    "make",
    [Dataset.of_source, Dataset.of_list, lambda ds: Dataset.of_arrays(ds.tensors)],
)
def test_given_the_order_batches_equal_pytorchs(make, collate):
    source = data.TensorDataset(torch.rand(10, 3), torch.arange(10, dtype=torch.uint8))
    _, ours = DataLoader(make(source), 4, shuffle=True).epoch_collate(collate).unwrap()
    theirs = data.DataLoader(source, 4, sampler=[0, 4, 9, 2, 8, 6, 5, 7, 1, 3])
    assert exact([list(batch) for batch in ours]) == exact(list(theirs))


class Doubled(datasets.Dataset):
    def __getitem__(self, index):
        return 2 * super().__getitem__(index)["x"]


class Forwarding:
    def __init__(self, inner):
        self.inner = inner

    def __len__(self):
        return len(self.inner)

    def __getitem__(self, index):
        return 2 * self.inner[index]["x"]

    def __getattr__(self, name):
        return getattr(self.inner, name)


TABLE = datasets.Dataset.from_dict({"x": [1, 2]})


@pytest.mark.parametrize(
    "source",
    [
        Doubled(TABLE.data),
        Forwarding(TABLE),
        data.Subset(data.Subset(Doubled(TABLE.data), [1, 0]), [1, 0]),
    ],
)
def test_an_inherited_getitems_does_not_skip_an_overriding_getitem(source):
    assert Dataset.of_source(source).to_list() == [2, 4]


@pytest.mark.parametrize("size", [2, 4])
def test_a_source_whose_length_has_changed_is_an_error_until_wrapped_anew(size):
    source = Counting(3)
    loader, _ = DataLoader(Dataset.of_source(source), 2).epoch().unwrap()
    source.size = size
    with pytest.raises(ValueError, match=f"had 3 samples.*has {size}.*of_source"):
        loader.epoch()
    assert Dataset.of_source(source).to_list() == list(range(size))


def test_a_sparse_matrix_is_sent_to_of_arrays():
    with pytest.raises(TypeError, match="of_arrays"):
        Dataset.of_source(scipy.sparse.csr_array(np.eye(2)))


@pytest.mark.parametrize("make", [Dataset.of_source, Dataset.of_list])
def test_a_tensordict_is_indexed_by_position(make):
    source = TensorDict(x=torch.arange(3), batch_size=3)
    assert exact(stack(make(source).to_list()).unwrap()) == exact(source)
