"""Which generators are found and seeded around a user's code."""

import random
import types

import numpy as np
import pytest
import torch

from runtime_train._seeding.global_generators import call_seeded
from runtime_train._seeding.held_generators import Seeder

MAKERS = {
    "numpy": lambda seed: np.random.default_rng(seed).random,
    "legacy": lambda seed: np.random.RandomState(seed).rand,
    "python": lambda seed: random.Random(seed).random,
}

package = types.ModuleType("package")
package.inner = types.ModuleType("package.inner")
package.inner.rng = np.random.default_rng()
exec("def draw(): return own.random()", vars(package))
package.own = random.Random()


class Base:
    rng = np.random.RandomState()


class Derived(Base):
    def __call__(self):
        return self.rng.rand()


SHARED = {
    "on a base class": Derived(),
    "on a class that is named": lambda: Base.rng.rand(),
    "in a module": lambda: package.inner.rng.random(),
    "behind a module's function": lambda: package.draw(),
}


@pytest.mark.parametrize("make", MAKERS.values(), ids=MAKERS)
def test_generators_in_one_state_stay_in_one_state_and_others_apart(make):
    draws = [make(1), make(2), make(1)]
    seeder = Seeder(draws)
    rows = [seeder.call(seed, lambda: [f() for f in draws]) for seed in range(3)]
    assert all(first == third != second for first, second, third in rows)
    assert len({first for first, _, _ in rows}) == 3


@pytest.mark.parametrize("draw", SHARED.values(), ids=SHARED)
def test_a_shared_generator_is_seeded_and_watched(draw):
    first = Seeder(draw).call(1, draw)
    watcher = Seeder(draw)
    watcher.watch(draw)
    assert watcher.has_drawn
    assert Seeder(draw).call(1, draw) == first != Seeder(draw).call(2, draw)


@pytest.mark.parametrize("draw", [random.random, np.random.rand, lambda: torch.rand(1)])
@pytest.mark.parametrize("earlier", [0, 311, 312, 623])
def test_a_global_draw_is_noticed_wherever_the_generator_is(draw, earlier):
    for _ in range(earlier):
        draw()
    seeder = Seeder(None)
    seeder.watch(int)
    assert not seeder.has_drawn
    seeder.watch(draw)
    assert seeder.has_drawn


@pytest.fixture(params=["cuda", "xpu", "mps"])
def device(request, monkeypatch):
    """A CPU generator in the place of an accelerator's, and a switch for its use."""
    generator, used = torch.Generator(), []
    module = getattr(torch, request.param)
    if request.param == "mps":
        monkeypatch.setattr(torch.backends.mps, "is_available", lambda: True)
        monkeypatch.setattr(module, "current_allocated_memory", lambda: len(used))
        monkeypatch.setattr(module, "get_rng_state", generator.get_state)
        monkeypatch.setattr(module, "set_rng_state", generator.set_state)
        monkeypatch.setattr(module, "manual_seed", generator.manual_seed)
    else:
        monkeypatch.setattr(module, "is_initialized", lambda: bool(used))
        monkeypatch.setattr(module, "default_generators", (generator,))

    def draw():
        used.append(True)
        return torch.rand((), generator=generator).item()

    return generator, draw


def test_an_accelerator_is_seeded_and_put_back_only_once_it_is_in_use(device):
    generator, draw = device
    generator.manual_seed(5)
    assert call_seeded(1, generator.initial_seed) == 5
    first = Seeder(None).call(1, draw)  # which begins to use it
    before = generator.get_state()
    assert call_seeded(1, draw) == first != call_seeded(2, draw)
    assert torch.equal(generator.get_state(), before)


@pytest.mark.parametrize("bits", [np.random.MT19937, np.random.PCG64])
@pytest.mark.parametrize("normals", [0, 1, 2, 243])
def test_numpys_generator_is_put_back_with_any_cached_normal(bits, normals):
    def draws(between):
        np.random.set_bit_generator(bits(1))
        np.random.randn(normals)
        between()
        return np.random.randn(700).tolist()

    original = np.random.get_bit_generator()
    same = draws(lambda: call_seeded(5, np.random.randn)) == draws(int)
    np.random.set_bit_generator(original)
    assert same
