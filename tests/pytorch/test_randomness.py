"""Code that draws random numbers gets new ones that replay, and disturbs nothing."""

import random
import threading
from functools import partial
from itertools import islice

import numpy as np
import pytest
import torch
from torch.utils import data

from runtime_train import DataLoader, Dataset
from runtime_train.pytorch import ReplayDataLoader, TorchLoader, seeded

from .jobs import WAYS, Noisy, global_draws, global_states, launch, lists, passes, used

MODULES_OWN = np.random.default_rng()


class Drawing:
    def __init__(self, draw=None):
        self.draw = draw

    def __len__(self):
        return 8

    def __getitem__(self, index):
        return torch.tensor(float(self.draw()), dtype=torch.float64)


class FromTheModule(Drawing):
    def __getitem__(self, index):
        return torch.tensor(MODULES_OWN.random(), dtype=torch.float64)


class OnFirstUse(Drawing):
    def __getitem__(self, index):
        if self.draw is None:
            info = data.get_worker_info()
            self.draw = np.random.default_rng(info and info.seed).random
        return super().__getitem__(index)


def closing_over(generator):
    return lambda: generator.random()


HOLDERS = {
    "numpy": lambda: Drawing(np.random.default_rng(0).random),
    "legacy": lambda: Drawing(np.random.RandomState().rand),
    "python": lambda: Drawing(random.Random().random),
    "closure": lambda: Drawing(closing_over(np.random.default_rng())),
    "torch": lambda: Drawing(
        partial(torch.rand, (), generator=torch.Generator(), dtype=torch.float64)
    ),
    "nested": lambda: data.ConcatDataset([Drawing(random.Random(0).random)]),
    "module": FromTheModule,
    "lazy": OnFirstUse,
}


@pytest.mark.parametrize("holder", HOLDERS)
def test_a_generator_that_the_dataset_holds_gives_new_draws_that_replay(
    way, holder, request
):
    if holder in ("closure", "torch"):
        request.getfixturevalue("forking")

    def build(**options):
        torch.manual_seed(0)
        return WAYS[way](HOLDERS[holder](), 2, True, **options)

    whole = passes(build(num_workers=2), 2)
    assert len({draw for batch in whole for draw in batch}) == 16
    first, again = build(), build()
    assert lists(islice(first, 3)) == whole[:3]
    again.load_state_dict(first.state_dict())
    assert passes(again, 2) == whole[3:]


def test_a_generator_that_the_collate_holds_replays_and_is_put_back():
    def build():
        return ReplayDataLoader(
            range(8),
            2,
            collate_fn=lambda _: shared.random(),
            seed=0,
        )

    shared = random.Random(0)
    draws = list(build())
    assert shared.random() == random.Random(0).random()
    assert (len(set(draws)), list(build())) == (4, draws)


class FromWorkerSeed(Drawing):
    def __getitem__(self, index):
        return np.random.default_rng(data.get_worker_info().seed).random()


def test_a_workers_seed_is_new_in_every_epoch_and_for_every_seed():
    def draws(seed):
        options = {"num_workers": 1, "persistent_workers": True, "seed": seed}
        return passes(ReplayDataLoader(FromWorkerSeed(), **options), 2)

    assert len({draw for (draw,) in draws(0) + draws(1)}) == 32
    assert draws(0) == draws(0)


def test_the_global_generators_are_left_as_they_were(way):
    loader = used(launch(way))
    np.random.randn()  # which caches a second normal
    before = global_states()
    list(loader)
    assert global_states() == before


def on_a_thread(f):
    results = []
    thread = threading.Thread(target=lambda: results.append(f()))
    thread.start()
    return thread, results


def test_loaders_on_three_threads_replay_and_leave_the_generators_in_place(way):
    whole = passes(launch(way, 200), 2)
    loaders = [used(launch(way, 200)) for _ in range(3)]
    bit_generator = np.random.get_bit_generator()
    threads = [on_a_thread(partial(passes, loader, 2)) for loader in loaders[1:]]
    assert passes(loaders[0], 2) == whole
    for thread, results in threads:
        thread.join()
        assert results == [whole]
    assert np.random.get_bit_generator() is bit_generator


@pytest.mark.usefixtures("forking")  # its draws send the batch to a worker
def test_the_main_thread_keeps_its_numbers_while_another_builds_a_batch(way):
    reading, drawn = threading.Event(), threading.Event()

    class Waiting(Noisy):
        def __getitem__(self, index):
            reading.set()
            assert drawn.wait(60)
            return index

    def draws(meanwhile):
        random.seed(1), np.random.seed(1), torch.manual_seed(1)
        return meanwhile(), global_draws()

    def beside_a_loader():
        thread, results = on_a_thread(partial(lists, loader))
        assert reading.wait(60)
        numbers = global_draws()
        drawn.set()
        thread.join()
        assert sorted(results[0][0]) == [0, 1, 2, 3]
        return numbers

    loader = used(WAYS[way](Waiting(4), 4, True))
    assert draws(beside_a_loader) == draws(global_draws)


def test_a_seeded_transform_on_a_thread_replays_and_draws_nothing_here():
    loader = DataLoader(Dataset.of_list(range(4)), 2)
    build = partial(TorchLoader, loader, list, transform=seeded(global_draws))
    before = global_states()
    thread, results = on_a_thread(lambda: list(build()))
    thread.join()
    assert (results, global_states()) == ([list(build())], before)


MODULE_GENERATOR = np.random.default_rng(0)


class DrawsInAHelper:
    def __len__(self):
        return 8

    def __getitem__(self, index):
        return self.augment()

    def augment(self):
        return sum([MODULE_GENERATOR.random() for _ in range(2)])


def test_a_global_generator_is_found_through_methods_and_comprehensions():
    def draws(num_workers):
        torch.manual_seed(0)
        loader = ReplayDataLoader(DrawsInAHelper(), 2, True, num_workers=num_workers)
        return torch.cat([*loader, *loader]).tolist()

    assert draws(2) == draws(0)
    assert len(set(draws(2))) == 16
