"""Laws to run on your own pipeline, and Hypothesis strategies to state more."""

# ruff: noqa: E402
from importlib.util import find_spec

from .._base.floors import require_floor

if find_spec("hypothesis") is None:
    raise ModuleNotFoundError(
        "runtime_train.testing needs Hypothesis; "
        "install the extra runtime_train[testing]",
        name="hypothesis",
    )
require_floor("hypothesis")

from .replay import check_replay
from .strategies import datasets, loaders, runs

__all__ = ["check_replay", "datasets", "loaders", "runs"]
