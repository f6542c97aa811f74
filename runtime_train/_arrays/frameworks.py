"""Which framework an array belongs to, told without importing any."""

from typing import Protocol

import numpy as np

from .._base.libraries import derives, per_type
from .jax_arrays import Jax
from .numpy_arrays import Array, Framework, Host
from .torch_arrays import Torch

NUMPY = Framework()
TORCH = Torch()
JAX = Jax()


class Tensor(Protocol):
    """To a type checker, an array of NumPy, PyTorch or JAX."""

    @property
    def shape(self) -> tuple[int, ...]: ...
    @property
    def mT(self) -> object: ...


@per_type
def framework_of_type(cls: type) -> Framework | None:
    """`framework_of`, from the type alone. NumPy's strings count as strings."""
    if issubclass(cls, str | bytes):
        return None
    if issubclass(cls, np.ndarray | np.generic):
        return NUMPY
    if derives(cls, "torch", "Tensor"):
        return TORCH
    if derives(cls, "jax", "Array"):
        return JAX
    return None


def framework_of(value: object) -> Framework | None:
    """The framework of an array or a NumPy scalar, or `None` for anything else."""
    return framework_of_type(type(value))


def operations(array: Array) -> Framework:
    """`framework_of` a value that is known to be an array."""
    return framework_of_type(type(array)) or NUMPY


def moved_like(host: Host, like: Array) -> Array:
    """A NumPy array in the framework, and on the device, of `like`."""
    return operations(like).from_host(host, like)
