"""`concat`: any number of datasets end to end."""

from collections.abc import Iterable
from typing import TypeVar

from toolz import concat as flattened

from .._storage.chain import Chain
from .._storage.picked import Picked
from .._storage.samples import view_of
from .._storage.store import Store
from .._storage.view import View, joined
from ..dataset import Dataset, require_dataset

T = TypeVar("T")

_INDEXED_UP_TO = 2**22  # past this, no index is kept for each sample


def concat(datasets: Iterable[Dataset[T]]) -> Dataset[T]:
    """All of them end to end, in linear time.

    >>> concat([Dataset("ab"), Dataset(""), Dataset("c")]).to_list()
    ['a', 'b', 'c']
    """
    if isinstance(datasets, Dataset):
        raise TypeError("concat takes a list of datasets, as in concat([a, b])")
    views = [view_of(require_dataset("each of datasets", each)) for each in datasets]
    if not views:
        return Dataset([])
    if sum(view.size for view in views) <= _INDEXED_UP_TO:
        return Dataset(joined(views))
    return Dataset(View.of(Chain(tuple(flattened(map(_parts, views))))))


def _parts(view: View[T]) -> tuple[Store[T], ...]:
    if isinstance(view.order, range) and view.order == range(view.store.size):
        return view.store.parts
    return (Picked(view.store, view.order),)
