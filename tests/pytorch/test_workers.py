"""Real worker processes change nothing, and fail loudly."""

import dataclasses
import multiprocessing
import os
import pickle
import time
from functools import partial

import numpy as np
import psutil
import pytest
import torch
from torch.utils import data

from proofs_as_tests import model
from runtime_train import DataLoader, Dataset
from runtime_train.pytorch import ReplayDataLoader, TorchLoader, seeded

from ..support import script
from .jobs import (
    WAYS,
    Crops,
    Faulty,
    global_draws,
    global_states,
    index_loader,
    launch,
    lists,
    passes,
    used,
)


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


@pytest.mark.parametrize("num_workers", [0, 2])
def test_after_a_sample_raises_the_pass_goes_on_with_the_next_batch(way, num_workers):
    loader = WAYS[way](Faulty(fatal=False), 2, False, num_workers=num_workers)
    batches = iter(loader)
    seen = [next(batches) for _ in range(3)]
    with pytest.raises(ZeroDivisionError):
        next(batches)
    at_the_error = loader.state_dict()
    assert lists([*seen, *batches]) == [[n, n + 1] for n in range(0, 20, 2) if n != 6]
    mended = WAYS[way](range(20), 2, False)
    mended.load_state_dict(at_the_error, same_data=False)
    assert lists(mended)[0] == [6, 7]


def test_a_killed_worker_is_an_error_and_the_state_loses_no_batch(way):
    loader, seen = WAYS[way](Faulty(fatal=True), 2, False, num_workers=2), []
    with pytest.raises(RuntimeError, match="DataLoader worker"):
        seen.extend(loader)
    mended = WAYS[way](range(20), 2, False)
    mended.load_state_dict(loader.state_dict(), same_data=False)
    assert lists([*seen, *mended]) == [[n, n + 1] for n in range(0, 20, 2)]


class Reporting:
    """Each sample says which worker read it."""

    prepared = None

    def __len__(self):
        return 4

    def __getitem__(self, index):
        info = data.get_worker_info()
        return np.array([os.getpid(), info.dataset is self, self.prepared or 0])


def prepare(worker):
    data.get_worker_info().dataset.prepared = 7 + worker


@pytest.mark.parametrize("context", ["fork", "spawn"])
def test_a_worker_knows_the_users_dataset_and_is_prepared(context):
    options = {"worker_init_fn": prepare, "multiprocessing_context": context}
    loader = ReplayDataLoader(Reporting(), 2, num_workers=2, **options)
    assert [batch[0, 1:].tolist() for batch in loader] == [[1, 7], [1, 8]]


@pytest.mark.parametrize("way", ["replay", "torch"])
@pytest.mark.parametrize(("persistent", "processes"), [(True, 1), (False, 3)])
def test_persistent_workers_serve_every_epoch_and_end_with_the_loader(
    way, persistent, processes
):
    before = set(multiprocessing.active_children())
    options = {"num_workers": 1, "persistent_workers": persistent}
    loader = WAYS[way](Reporting(), 2, True, **options)
    assert len({batch[0][0] for batch in passes(loader, 3)}) == processes
    del loader
    assert set(multiprocessing.active_children()) <= before


@pytest.mark.parametrize("way", ["replay", "torch"])
def test_persistent_workers_survive_a_look_a_scoring_pass_and_a_load(way):
    whole, first = passes(launch(way), 2), used(launch(way))
    loader = launch(way, seed=1, num_workers=1, persistent_workers=True)
    next(iter(loader))
    loader.load_state_dict(first.state_dict())
    seen = [(b.tolist(), list(loader))[0] for _, bs in loader.epochs(2) for b in bs]
    assert seen == whole


class Slow(Reporting):
    def __getitem__(self, index):
        time.sleep(2)
        return index


@pytest.mark.parametrize("way", ["replay", "torch"])
def test_a_timeout_is_an_error(way):
    with pytest.raises(RuntimeError, match="timed out"):
        list(WAYS[way](Slow(), 1, False, num_workers=1, timeout=0.05))
    with pytest.raises(ValueError, match="timeout needs workers"):
        list(WAYS[way](Slow(), 1, False, timeout=1))


def as_a_function(samples):
    return lambda: samples


def test_a_batch_that_cannot_be_pickled_is_an_error():
    loader = ReplayDataLoader(range(2), num_workers=1, collate_fn=as_a_function)
    with pytest.raises(
        (AttributeError, pickle.PicklingError), match="a batch must pickle"
    ):
        list(loader)


def odd_tensors(samples=None):
    return [
        torch.empty(0, 2),
        torch.arange(6).reshape(2, 3).T,
        torch.ones(2, dtype=torch.bfloat16),
        torch.eye(2).to_sparse(),
        torch.arange(10**5),
    ]


def test_any_tensor_comes_back_from_a_worker_as_it_was():
    loader = ReplayDataLoader([0], num_workers=1, collate_fn=odd_tensors)
    torch.testing.assert_close(next(iter(loader)), odd_tensors(), rtol=0, atol=0)


def test_400_batches_can_be_kept_with_256_descriptors():
    code = """
        import resource, torch
        from runtime_train.pytorch import ReplayDataLoader
        resource.setrlimit(resource.RLIMIT_NOFILE, (256, 256))
        for width in (2, 20_000):
            samples = [(torch.full((width,), i), i) for i in range(400)]
            workers = {"num_workers": 2, "multiprocessing_context": "fork"}
            kept = list(ReplayDataLoader(samples, **workers))
            print([int(x[0, -1]) for x, _ in kept] == list(range(400)))
    """
    assert script(code).split() == ["True", "True"]


def test_jax_arrays_with_workers_give_batches():
    code = """
        import multiprocessing
        import jax.numpy as jnp
        from runtime_train import DataLoader, Dataset
        from runtime_train.pytorch import TorchLoader

        multiprocessing.set_start_method("fork")

        class Calling:
            def __len__(self):
                return 4

            def __getitem__(self, index):
                return jnp.arange(4)[index]

        for dataset in Dataset.of_arrays(jnp.arange(4)), Dataset.of_source(Calling()):
            loader = TorchLoader(DataLoader(dataset, 2), num_workers=2, timeout=30)
            print([batch.tolist() for batch in loader])
    """
    assert script(code).splitlines() == ["[[0, 1], [2, 3]]"] * 2


@dataclasses.dataclass
class PinsItself:
    pinned: bool = False

    def pin_memory(self):
        return PinsItself(pinned=True)


def with_a_guest(samples):
    return {"x": torch.zeros(1), "guests": [PinsItself()]}


@pytest.mark.parametrize("num_workers", [0, 1])
@pytest.mark.parametrize("pin_memory", [False, True])
def test_pinning_reaches_every_tensor_and_every_object_that_pins_itself(
    way, num_workers, pin_memory, monkeypatch
):
    # A CPU has no memory to pin, so a tensor that was asked for it is marked instead.
    monkeypatch.setattr(torch.Tensor, "pin_memory", lambda tensor: tensor + 1)
    monkeypatch.setattr(torch.accelerator, "is_available", lambda: True)
    monkeypatch.setattr(torch.accelerator, "current_device_index", lambda: 0)
    monkeypatch.setattr(torch.accelerator, "set_device_index", lambda index: None)
    monkeypatch.setattr(torch.accelerator, "current_accelerator", lambda **_: None)
    if torch.__version__ < "2.7":  # which asks CUDA
        monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
        monkeypatch.setattr(torch.cuda, "current_device", lambda: 0)
    collate = {"collate" if way == "torch" else "collate_fn": with_a_guest}
    options = {"num_workers": num_workers, "pin_memory": pin_memory, **collate}
    (batch,) = WAYS[way](range(2), 2, False, **options)
    assert (batch["x"].item(), batch["guests"]) == (
        pin_memory,
        [PinsItself(pin_memory)],
    )


def test_a_dataset_that_holds_a_generator_has_workers_beside_jax():
    code = """
        import jax, numpy as np
        from runtime_train.pytorch import ReplayDataLoader

        rng = np.random.default_rng(0)
        draw = lambda samples: rng.random()
        workers = {"num_workers": 1, "multiprocessing_context": "fork"}
        loader = ReplayDataLoader(range(4), collate_fn=draw, **workers)
        print(len(set(loader)))
    """
    assert script(code) == "4\n"


def test_workers_end_when_their_parent_is_killed(tmp_path):
    code = f"""
        import multiprocessing, os, signal, time, torch
        from runtime_train.pytorch import ReplayDataLoader

        for stream in (1, 2):  # or a worker that is left would hold them open
            os.dup2(os.open(os.devnull, os.O_WRONLY), stream)
        images = torch.rand(99, 3, 32, 32)
        batches = iter(ReplayDataLoader(images, 5, True, num_workers=2))
        next(batches), time.sleep(1)
        workers = [each.pid for each in multiprocessing.active_children()]
        torch.save(workers, {str(tmp_path / "workers")!r})
        os.kill(os.getpid(), signal.SIGKILL)
    """
    script(code, check=False)
    workers, deadline = torch.load(tmp_path / "workers"), time.monotonic() + 20
    while (left := list(filter(is_running, workers))) and time.monotonic() < deadline:
        time.sleep(0.1)
    for worker in left:
        psutil.Process(worker).kill()
    assert (len(workers), left) == (2, [])


def is_running(process):
    try:
        return psutil.Process(process).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False
