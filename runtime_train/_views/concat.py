"""`concat`, and `origins`, which leads from a sample back to what was joined."""

from collections.abc import Iterable
from typing import NamedTuple, SupportsIndex, TypeVar

from .._base.arguments import position
from .._base.stored import stored
from .._storage.view import joined, view_of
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
    return Dataset(joined(views) if views else [])


@stored("origin")
class Origin(NamedTuple):
    """A row of an original dataset. Those count from 0, as they were joined."""

    part: int
    row: int


def origins(dataset: Dataset[object], index: SupportsIndex) -> tuple[Origin, ...]:
    """The rows that `dataset[index]` is made of: one, or each document in a packed one.

    It sees through every view, `map` and `append`.

    >>> origins(concat([Dataset("abc"), Dataset("def")[::-1]]), 3)
    (Origin(part=1, row=2),)
    """
    view = view_of(require_dataset("dataset", dataset))
    at = position(index, view.size, "samples")
    found = view.origins_of(range(at, at + 1))
    parts = {key: number for number, key in enumerate(found.originals)}
    return tuple(Origin(parts[key], row) for key, row in found.pairs())
