"""`origins`: from a sample back to its rows in the original data."""

from typing import NamedTuple, SupportsIndex

from .._base.arguments import position
from .._base.stored import stored
from .._storage.samples import view_of
from ..dataset import Dataset, require_dataset


@stored("origin")
class Origin(NamedTuple):
    """A row of an original dataset. Those count from 0, as they were joined."""

    part: int
    row: int


def origins(dataset: Dataset[object], index: SupportsIndex) -> tuple[Origin, ...]:
    """The rows that `dataset[index]` is made of: one, or each document in a packed one.

    It sees through every view, `map` and `append`.

    >>> from runtime_train import concat
    >>> origins(concat([Dataset("abc"), Dataset("def")[::-1]]), 3)
    (Origin(part=1, row=2),)
    """
    view = view_of(require_dataset("dataset", dataset))
    at = position(index, view.size, "samples")
    found = view.origins_of(range(at, at + 1))
    parts = {key: number for number, key in enumerate(found.originals)}
    return tuple(Origin(parts[key], row) for key, row in found.pairs())
