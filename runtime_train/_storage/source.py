"""`Source`: a user's map-style dataset, read only on demand."""

from collections.abc import Hashable, Iterable, Mapping
from functools import cached_property
from typing import Protocol, TypeVar

from .._arrays.frameworks import derives
from .._arrays.libraries import (
    is_arrow_table,
    is_pandas_type,
    is_sparse_type,
    is_tensordict_type,
)
from .._arrays.trees import Tree
from .._base.display import brief, name_samples
from .._base.indices import Order, as_ints
from .._base.refusal import explain
from .._base.stored import Reduced, reduced, stored
from .evidence import key_digest, source_evidence
from .store import Store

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

    def __init__(self, source: MapStyle[T_co], size: int, key: int | None) -> None:
        self.source = source
        self.size = size
        self.key = key  # a digest of the user's

    @staticmethod
    def of(source: MapStyle[T], key: object = None) -> "Source[T]":
        """All of a source, which must be indexed by position."""
        _require_map_style(source)
        digest = None if key is None else key_digest(key)
        return Source(source, len(source), digest)

    @property
    def identity(self) -> Hashable:
        return id(self.source), self.size, self.key

    def read(self, order: Order) -> list[T_co]:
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
        return _reads_together(self.source)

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

    def __reduce__(self) -> Reduced:
        return reduced("source", source=self.source, size=self.size, key=self.key)


def _reads_together(source: Tree) -> bool:
    """Whether it has a `__getitems__` that no later `__getitem__` has overridden."""
    if is_tensordict_type(type(source)):  # whose own gives a batch, not samples
        return False
    if derives(type(source), "torch.utils.data", "Subset"):
        passes_on = getattr(source.dataset, "__getitems__", None)
        if passes_on and not _reads_together(source.dataset):
            return False
    for owner in (source, *type(source).__mro__):
        own = getattr(owner, "__dict__", {})
        if "__getitems__" in own:
            return callable(source.__getitems__)
        if "__getitem__" in own:
            return False
    return False


def _require_map_style(source: object) -> None:
    name = type(source).__name__
    streams = any(cls.__name__ == "IterableDataset" for cls in type(source).__mro__)
    if streams or not (hasattr(source, "__len__") and hasattr(source, "__getitem__")):
        raise TypeError(
            f"a source needs __len__ and __getitem__, which a {name} does not offer; "
            "read an iterable into memory with Dataset.of_list"
        )
    if is_pandas_type(type(source)):
        raise TypeError(
            f"a {name} is indexed by label, not position; use Dataset.of_arrays"
        )
    if is_arrow_table(source) or is_sparse_type(type(source)):
        raise TypeError(f"a {name} is not read sample by sample; use Dataset.of_arrays")
    if is_tensordict_type(type(source)):
        return
    if isinstance(source, Mapping) and source and 0 not in source:
        raise TypeError(
            f"a source is indexed from 0, but this {name} has the keys "
            f"{brief(list(source))}; "
            "pick one split, or use Dataset.of_arrays for a dict of columns"
        )
