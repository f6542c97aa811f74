"""The mutable shell that PyTorch's trainers expect around a `Run`."""

# ruff: noqa: E402
from importlib.util import find_spec

from .._base.floors import require_floor

if find_spec("torch") is None:
    raise ModuleNotFoundError(
        "runtime_train.pytorch needs PyTorch; install the extra runtime_train[torch]",
        name="torch",
    )
require_floor("torch")

from .config import build_dataloader
from .loader import TorchLoader
from .replay_loader import ReplayDataLoader
from .seeding import seeded

__all__ = ["ReplayDataLoader", "TorchLoader", "build_dataloader", "seeded"]
