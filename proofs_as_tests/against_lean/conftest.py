import pytest

from ..theorems import PROJECT
from .process import running_model


@pytest.fixture(scope="session")
def lean():
    with running_model(PROJECT) as answers:
        yield answers
