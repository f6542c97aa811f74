import multiprocessing
import os

import pytest

from .jobs import WAYS

# From Python 3.14 on, each worker would otherwise import PyTorch anew.
multiprocessing.set_forkserver_preload(
    ["hypothesis", "pytest", "runtime_train.pytorch"]
)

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
