"""`Source`: a user's map-style dataset, read only on demand."""

import os
import zlib
from collections.abc import Hashable, Iterable, Iterator, Mapping, Set
from functools import cached_property
from pathlib import PurePath
from typing import Protocol, TypeVar

from .._arrays.frameworks import framework_of
from .._arrays.trees import Tree
from .._base.display import brief, name_samples
from .._base.indices import Indices, Order, as_ints, spread
from .._base.libraries import Extensible, derives
from .._base.refusal import deeper, explain
from .._base.stored import stored
from .store import Origins, Store
from .view import view_of

T = TypeVar("T")
T_co = TypeVar("T_co", covariant=True)


class MapStyle(Protocol[T_co]):
    """What `Dataset.of_source` reads."""

    def __len__(self) -> int: ...
    def __getitem__(self, index: int, /) -> T_co: ...


@stored("source")
class Source(Store[T_co]):
    """The samples of a source, whose length stays `size`."""

    kind = "source"
    read_ahead = 1
    runs_user_code = True
    in_memory = False

    def __init__(
        self,
        source: MapStyle[T_co],
        size: int,
        key: int | None,
        origins: Origins | None = None,
    ) -> None:
        self.source = source
        self.size = size
        self.key = key  # a digest of the user's
        self.origins = Origins.of(size, origins)

    @staticmethod
    def of(source: MapStyle[T], key: object = None) -> "Source[T]":
        """All of a source, which must be indexed by position."""
        require_map_style(source)
        digest = None if key is None else _key_digest(key)
        return Source(source, len(source), digest)

    @property
    def identity(self) -> Hashable:
        return id(self.source), self.size, self.key

    def rows(self, order: Order) -> list[T_co]:
        source = self.source
        indices = as_ints(order)
        if len(source) != self.size:
            raise ValueError(
                f"the source had {self.size} samples, but now it has {len(source)}; "
                "call Dataset.of_source again whenever its length changes"
            )
        if indices and self._has_getitems:
            return self._read_together(indices)
        samples = []
        try:
            for index in indices:
                samples.append(source[index])
        except Exception as error:
            explain(error, f"while reading sample {index} of the source")
            raise
        return samples

    def evidence(self, order: Order, count: int) -> Iterable[Tree]:
        yield self.key
        yield from source_evidence(self.source, order, count, self.key is None)

    @cached_property
    def _has_getitems(self) -> bool:
        return reads_together(self.source)

    def _read_together(self, indices: list[int]) -> list[T_co]:
        try:
            samples = self.source.__getitems__(indices)  # type: ignore[attr-defined]
        except Exception as error:
            explain(error, f"while reading {name_samples(indices)} of the source")
            raise
        if not isinstance(samples, list | tuple) or len(samples) != len(indices):
            raise TypeError(
                f"__getitems__ gave {brief(samples)} for {len(indices)} indices; "
                "return a list with one sample for each, and batch them in the collate"
            )
        return list(samples)


@Extensible
def reads_together(source: Tree) -> bool:
    """Whether it has a `__getitems__` that no later `__getitem__` has overridden."""
    for owner in (source, *type(source).__mro__):
        own = getattr(owner, "__dict__", {})
        if "__getitems__" in own:
            return callable(source.__getitems__)
        if "__getitem__" in own:
            return False
    return False


@Extensible
def require_map_style(source: object) -> None:
    """Refuse a source that is not indexed by position."""
    name = type(source).__name__
    streams = any(cls.__name__ == "IterableDataset" for cls in type(source).__mro__)
    if streams or not (hasattr(source, "__len__") and hasattr(source, "__getitem__")):
        raise TypeError(
            f"a source needs __len__ and __getitem__, which a {name} does not offer; "
            "read an iterable into memory with Dataset.of_list"
        )
    if isinstance(source, Mapping) and source and 0 not in source:
        raise TypeError(
            f"a source is indexed from 0, but this {name} has the keys "
            f"{brief(list(source))}; "
            "pick one split, or use Dataset.of_arrays for a dict of columns"
        )


def _key_digest(key: Tree, start: int = 0, depth: int = 0) -> int:
    """A CRC-32 of all of a user's key, the same in any process."""
    if isinstance(key, PurePath):
        key = key.as_posix()
    if framework_of(key):
        key = key.tolist()
    if isinstance(key, str):
        return zlib.crc32(key.encode(errors="surrogatepass") + b"\xff", start)
    if key is None or isinstance(key, bytes | int | float | range):
        return zlib.crc32(repr(key).encode() + b"\xfe", start)
    depth = deeper(depth)
    if isinstance(key, Mapping):
        key = {_key_digest(item, 0, depth) for item in key.items()}
    if isinstance(key, Set):
        key = sorted(_key_digest(item, 0, depth) for item in key)
    if not isinstance(key, Iterable):
        raise TypeError(
            f"key must be plain data, not {brief(key)}; "
            "give text, numbers, paths, or lists and dicts of them"
        )
    for item in key:
        start = _key_digest(item, start, depth)
    return zlib.crc32(b"\xfd", start)


@Extensible
def source_evidence(
    source: Tree, order: Order, count: int, unkeyed: bool
) -> Iterator[Tree]:
    """As `Store.evidence`, from the containers and datasets that we know."""
    cls = type(source)
    indices = spread(order, count)
    if cls is dict:
        yield from (source[at] for at in indices.tolist() if at in source)
    elif cls in (list, tuple, range) or framework_of(source):
        yield from (source[at] for at in indices.tolist() if at < len(source))
    elif derives(cls, "runtime_train.dataset", "Dataset"):
        yield from view_of(source).evidence(order, count)
    elif unkeyed and len(indices):
        yield from _file_names(source, indices)


def _file_names(source: object, order: Indices) -> Iterator[list[str]]:
    """The names in any list of paths that it holds. Their folder is free to move."""
    for _, value in sorted(getattr(source, "__dict__", {}).items()):
        if type(value) in (list, tuple) and len(value) > order.max():
            entries = [value[index] for index in order.tolist()]
            firsts = [x[0] if type(x) is tuple and x else x for x in entries]
            if all(isinstance(first, str | PurePath) for first in firsts):
                yield [os.path.basename(first) for first in firsts]
