import os

import pytest

from .jobs import WAYS

os.environ["NO_ALBUMENTATIONS_UPDATE"] = "1"  # or its import goes online


@pytest.fixture(params=WAYS)
def way(request):
    """Each of the three ways in."""
    return request.param
