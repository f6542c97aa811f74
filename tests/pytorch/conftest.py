import multiprocessing
import os

import pytest

from .jobs import WAYS

# From Python 3.14 on, each worker would otherwise import PyTorch anew.
multiprocessing.set_forkserver_preload(["hypothesis", "pytest", "runtime_train.pytorch"])

os.environ["NO_ALBUMENTATIONS_UPDATE"] = "1"  # or its import goes online


@pytest.fixture(params=WAYS)
def way(request):
    """Each of the three ways in."""
    return request.param
