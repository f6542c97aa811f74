"""Laws to run on your own pipeline, and Hypothesis strategies to state more."""

from importlib.util import find_spec

if find_spec("hypothesis") is None:
    raise ModuleNotFoundError(
        "runtime_train.testing needs Hypothesis; "
        "install the extra runtime_train[testing]",
        name="hypothesis",
    )

from .replay import check_replay
from .strategies import datasets, loaders, runs

__all__ = ["check_replay", "datasets", "loaders", "runs"]
