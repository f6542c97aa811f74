"""The oldest version of each optional library that this package works with."""

import re
from functools import cache
from importlib import import_module

FLOORS = {
    "accelerate": "1.6",
    "datasets": "2.21",
    "hypothesis": "6.100",
    "ignite": "0.5.1",
    "jax": "0.8",
    "lightning": "2.5.3",
    "lightning_fabric": "2.5.3",
    "polars": "1.33.1",
    "pyarrow": "17",
    "pytorch_lightning": "2.5.3",
    "scipy": "1.15",
    "tensordict": "0.11",
    "torch": "2.6",
    "transformers": "5.25",
    "zarr": "2.18",
}


@cache
def require_floor(library: str) -> None:
    """Raise `ImportError` if this library is older than its floor."""
    if library not in FLOORS:
        return
    found, floor = str(import_module(library).__version__), FLOORS[library]
    if [] < _numbers(found) < _numbers(floor):  # a source tree may have no number
        raise ImportError(
            f"runtime_train needs {library} {floor} or later, but {found} is "
            "installed; upgrade it",
            name=library,
        )


def _numbers(version: str) -> list[int]:
    return [int(number) for number in re.findall(r"\d+", version)]
