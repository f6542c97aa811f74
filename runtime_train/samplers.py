"""Samplers choose an epoch's indices in place of the shuffle."""

from collections import Counter
from collections.abc import Callable, Iterable
from typing import Any, SupportsIndex, TypeAlias

import attrs
import numpy as np

from . import draws
from .arguments import flag, natural
from .display import brief
from .equality import ByValue
from .intake import as_column
from .loader import DataLoader
from .orders import Indices, own_indices
from .refusal import Ragged, Refusal

Sampler: TypeAlias = Callable[[DataLoader[Any], np.random.Generator], Iterable[SupportsIndex]]


def in_order(indices: Iterable[SupportsIndex]) -> Sampler:
    """These indices, in this order, every epoch."""
    return _InOrder(own_indices("indices", indices))


def weighted(weights: Iterable[Any], count: int | None = None, replacement: bool = True) -> Sampler:
    """`count` draws an epoch in proportion to `weights`; by default as many as there are samples."""
    values = _numbers("weights", weights)
    if not values.any():
        raise ValueError("weights are all zero; give at least one sample a positive weight")
    count = len(values) if count is None else natural("count", count, 1)
    scaled = values / values.max()  # so that their sum cannot overflow
    if not flag("replacement", replacement) and count > (positive := np.count_nonzero(scaled)):
        raise ValueError(
            f"cannot draw {count} samples without replacement from {positive} positive weights; "
            f"set count to {positive} or less"
        )
    return _Weighted("weights", scaled, count, bool(replacement))


def balanced(labels: Iterable[Any], count: int | None = None) -> Sampler:
    """`count` draws an epoch, with replacement, in which every label is as likely as the next."""
    values = _flat("labels", labels).tolist()
    if missing := [at for at, label in enumerate(values) if label is None or label != label][:1]:
        raise ValueError(f"labels has a missing value at sample {missing[0]}; give it a class, or drop it")
    try:
        sizes = Counter(values)
    except TypeError as error:
        raise TypeError(
            f"labels must be one class for each sample, such as an int or a str ({error})"
        ) from None
    weights = 1 / np.fromiter(map(sizes.__getitem__, values), np.float64, len(values))
    return _Weighted("labels", weights, len(values) if count is None else natural("count", count, 1), True)


def by_length(lengths: Iterable[Any]) -> Sampler:
    """Every sample once, with similar lengths sharing a batch and the batches in random order.

    The short batch is last and its members are random, so `drop_last` favours no length.
    """
    ranks = np.unique(_numbers("lengths", lengths), return_inverse=True)[1]
    return _ByLength(ranks.astype(np.min_scalar_type(ranks.max())))  # narrow keys sort by radix


# Built-in samplers are records, so that runs pickle and compare.


@attrs.frozen(eq=False)
class _InOrder(ByValue):
    indices: Indices = attrs.field(repr=brief)

    def __call__(self, loader: DataLoader[Any], rng: np.random.Generator) -> Indices:
        return self.indices.copy()


@attrs.frozen(eq=False)
class _Weighted(ByValue):
    given: str = attrs.field(repr=False)
    weights: draws.Floats = attrs.field(repr=brief)
    count: int
    replacement: bool

    def __call__(self, loader: DataLoader[Any], rng: np.random.Generator) -> Indices:
        _require_one_each(self.given, self.weights, loader)
        draw = draws.with_replacement if self.replacement else draws.without_replacement
        return draw(rng, self.weights, self.count)


@attrs.frozen(eq=False)
class _ByLength(ByValue):
    ranks: Any = attrs.field(repr=brief)

    def __call__(self, loader: DataLoader[Any], rng: np.random.Generator) -> Indices:
        _require_one_each("lengths", self.ranks, loader)
        order = draws.permutation(rng, len(self.ranks))
        if count := len(order) // loader.batch_size:
            full = order[: count * loader.batch_size]
            batches = full[self.ranks[full].argsort(kind="stable")].reshape(count, -1)
            full[:] = batches[draws.permutation(rng, count)].ravel()
        return order


def _flat(name: str, given: Any) -> Any:
    """A 1-D array, by position, from a list, an iterator or any kind of array."""
    try:
        column = as_column(list(given) if hasattr(given, "__next__") else given, copy=False)
    except Ragged:
        raise ValueError(f"{name} must have one value for each sample, not a sequence") from None
    except Refusal as refusal:
        raise ValueError(f"in {name}, {refusal}") from None
    if column.ndim != 1 or not len(column):
        raise ValueError(f"{name} must have one value for each sample, not shape {tuple(column.shape)}")
    return column


def _numbers(name: str, given: Any) -> draws.Floats:
    column = _flat(name, given)
    values = np.asarray(column if isinstance(column, np.ndarray) else column.tolist())
    if values.dtype.kind not in "biuf":
        raise TypeError(f"{name} must be real numbers, not {brief(values[0])}")
    if len(bad := np.flatnonzero(~(np.isfinite(values) & (values >= 0)))):
        raise ValueError(
            f"{name} has {values[bad[0]]} at sample {bad[0]}; each must be finite and not negative"
        )
    return values.astype(np.float64)


def _require_one_each(name: str, values: Any, loader: DataLoader[Any]) -> None:
    if len(values) != loader.dataset.size:
        raise ValueError(
            f"there are {len(values)} {name} for {loader.dataset.size} samples; "
            "give one for each sample of this dataset, in its order"
        )
