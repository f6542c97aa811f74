"""`concat`: any number of datasets end to end."""

from collections.abc import Iterable
from typing import TypeVar

from .._storage.samples import view_of
from .._storage.view import joined
from ..dataset import Dataset, require_dataset

T = TypeVar("T")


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
    return Dataset(joined(views))
