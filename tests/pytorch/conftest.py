import pytest

from .jobs import WAYS


@pytest.fixture(params=WAYS)
def way(request):
    """Each of the three ways in."""
    return request.param
