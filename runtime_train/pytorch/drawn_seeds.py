"""The seed of a loader that was given none."""

import torch

from .._seeding.held_generators import methods_of


def draw_seed(generator: object = None) -> int:
    """31 bits from `generator`, or else from PyTorch's global one."""
    kind = methods_of(generator)
    if kind is None:
        return draw_seed(torch.default_generator)
    return kind.draw(generator)


def is_unseeded() -> bool:
    """Whether PyTorch's global generator has the 64 bits that it starts with."""
    return torch.initial_seed() >= 2**32
