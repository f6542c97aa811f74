from collections.abc import Callable, Hashable, Iterable, Iterator
from typing import TypeVar

_K = TypeVar("_K")
_T = TypeVar("_T")

def concat(seqs: Iterable[Iterable[_T]]) -> Iterator[_T]: ...
def groupby(key: Callable[[_T], _K], seq: Iterable[_T]) -> dict[_K, list[_T]]: ...
def unique(
    seq: Iterable[_T], key: Callable[[_T], Hashable] | None = None
) -> Iterator[_T]: ...
