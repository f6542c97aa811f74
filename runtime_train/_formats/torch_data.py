"""The datasets of `torch.utils.data`, as sources that a fingerprint can see into."""

from collections.abc import Iterator

import numpy as np

from .._arrays.frameworks import framework_of
from .._arrays.trees import Tree
from .._base.indices import Order, as_indices, compose, order_digest, spread
from .._base.libraries import Foreign, any_of
from .._storage.chain import shared_out
from .._storage.source import reads_together, source_evidence

_is_subset = any_of("torch.utils.data", "Subset")


@reads_together.register(_is_subset)
def _reads_together(subset: Foreign) -> bool:
    """A `Subset` passes `__getitems__` on to any dataset that has one."""
    passes_on = getattr(subset.dataset, "__getitems__", None)
    if passes_on and not reads_together(subset.dataset):
        return False
    return reads_together.default(subset)


@source_evidence.register(_is_subset)
def _subset(subset: Foreign, order: Order, count: int, unkeyed: bool) -> Iterator[Tree]:
    positions, indices = spread(order, count), subset.indices
    if type(indices) not in (list, tuple, range) and not framework_of(indices):
        return
    if not isinstance(indices, range):
        indices = np.asarray(indices)
        if indices.dtype.kind not in "iu":  # it picks by ids of the dataset's own
            yield from indices[positions].tolist()
            return
    yield order_digest(indices)
    picks = as_indices(compose(indices, positions))
    if picks.min(initial=0) >= 0:
        yield from source_evidence(subset.dataset, picks, len(picks), unkeyed)


@source_evidence.register(any_of("torch.utils.data", "ConcatDataset"))
def _concat(concat: Foreign, order: Order, count: int, unkeyed: bool) -> Iterator[Tree]:
    shares = shared_out(np.array([0, *concat.cumulative_sizes]), order, count)
    for part, (own, share) in zip(concat.datasets, shares, strict=True):
        yield from source_evidence(part, own, share, unkeyed)


@source_evidence.register(any_of("torch.utils.data", "TensorDataset"))
def _tensors(data: Foreign, order: Order, count: int, unkeyed: bool) -> Iterator[Tree]:
    for index in spread(order, count).tolist():
        yield tuple(tensor[index] for tensor in data.tensors)
