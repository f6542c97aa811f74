"""A dotted sampler."""

from runtime_train import Sampler, balanced

from .sequences import Sequences


def get_sampler(dataset: Sequences, count: int | None = None) -> Sampler:
    return balanced(dataset.labels, count)
