"""Real worker processes change nothing, and fail loudly."""

import multiprocessing
from functools import partial

import numpy as np
import pytest

from proofs_as_tests import model
from runtime_train import DataLoader, Dataset
from runtime_train.pytorch import TorchLoader, seeded

from .jobs import Crops, Faulty, global_draws, global_states, index_loader, lists


@pytest.fixture(params=["fork", "spawn"])
def start_method(request):
    before = multiprocessing.get_start_method(allow_none=True)
    multiprocessing.set_start_method(request.param, force=True)
    yield
    multiprocessing.set_start_method(before, force=True)


def with_draws(sample):
    return {"crop": sample, "more": global_draws()}


@pytest.mark.usefixtures("start_method")
def test_workers_give_the_batches_of_none_even_from_the_global_generators():
    make = partial(
        TorchLoader,
        DataLoader(Dataset.of_source(Crops()), 3, True),
        transform=seeded(with_draws),
    )
    alone, helped, before = make(), make(num_workers=2), global_states()
    batches = [*helped, *helped]
    assert model.exact(batches) == model.exact([*alone, *alone])
    assert (
        len(
            {
                crop
                for batch in batches
                for column in batch["crop"][1]
                for crop in column.tolist()
            }
        )
        == 80
    )
    assert global_states() == before


@pytest.mark.usefixtures("start_method")
def test_workers_read_a_memory_map(tmp_path):
    np.save(tmp_path / "x.npy", np.arange(10))
    loader = DataLoader(
        Dataset.of_arrays(np.load(tmp_path / "x.npy", mmap_mode="r")), 4, shuffle=True
    )
    assert lists(TorchLoader(loader, num_workers=2)) == model.epochs(loader, 1)


@pytest.mark.parametrize(
    ("fatal", "kind", "message"),
    [
        (False, ZeroDivisionError, "sample 7 of the source"),
        (True, RuntimeError, "DataLoader worker"),
    ],
)
def test_a_failing_worker_is_an_error_and_the_state_resumes_at_the_first_batch_not_handed_out(
    fatal, kind, message
):
    loader, seen = (
        TorchLoader(DataLoader(Dataset.of_source(Faulty(fatal)), 2), num_workers=2),
        [],
    )
    with pytest.raises(kind, match=message):
        seen.extend(loader)
    assert not multiprocessing.active_children()
    mended = TorchLoader(DataLoader(Dataset.of_source(Faulty(None)), 2))
    mended.load_state_dict(loader.state_dict())
    assert lists([*seen, *mended]) == [[n, n + 1] for n in range(0, 20, 2)]


def test_prefetched_batches_do_not_count_and_an_abandoned_iterator_leaves_no_process():
    loader = TorchLoader(index_loader(100), num_workers=2)
    batches = iter(loader)
    assert not multiprocessing.active_children()
    next(batches)
    assert (
        len(multiprocessing.active_children()),
        loader.state_dict()["steps_done"],
    ) == (2, 1)
    del batches
    assert not multiprocessing.active_children()
