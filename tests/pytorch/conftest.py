import multiprocessing
import os
import weakref

import pytest

from runtime_train.pytorch import engine

from .jobs import WAYS

# From Python 3.14 on, each worker would otherwise spend seconds on these imports.
SLOW = "gatle_task", "hugging_face", "test_seeds_and_loops", "test_workers"
multiprocessing.set_forkserver_preload([f"{__package__}.{name}" for name in SLOW])

os.environ["NO_ALBUMENTATIONS_UPDATE"] = "1"  # or its import goes online


@pytest.fixture(params=WAYS)
def way(request):
    """Each of the three ways in."""
    return request.param


@pytest.fixture
def forking():
    """For workers whose code does not pickle, as PyTorch's own need it."""
    before = multiprocessing.get_start_method(allow_none=True)
    multiprocessing.set_start_method("fork", force=True)
    yield
    multiprocessing.set_start_method(before, force=True)


@pytest.fixture
def no_other_loaders(monkeypatch):
    """Those of earlier tests may be alive still."""
    monkeypatch.setattr(engine, "_engines", weakref.WeakSet())
