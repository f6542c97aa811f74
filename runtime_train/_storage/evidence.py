"""Which samples a fingerprint probes, and what it can tell of a source's.

None of a user's code is run.
"""

import os
import zlib
from bisect import bisect_left
from collections.abc import Iterable, Iterator, Mapping, Set
from itertools import pairwise
from pathlib import PurePath

import numpy as np

from .._arrays.frameworks import derives, framework_of
from .._arrays.libraries import is_hugging_face
from .._arrays.libraries.hugging_face import hugging_face_rows
from .._arrays.trees import Tree
from .._base.display import brief
from .._base.indices import (
    Indices,
    Order,
    as_indices,
    by_part,
    compose,
    evenly_spaced,
    order_digest,
)
from .._base.refusal import deeper

_TORCH = "torch.utils.data"
_SORTED_INTO_PARTS = 2**16  # of an index array


def spread(order: Order, count: int) -> Indices:
    """Up to `count` indices from all over `order`."""
    return as_indices(compose(order, evenly_spaced(len(order), count)))


def shared_out(bounds: Indices, order: Order, count: int) -> list[tuple[Order, int]]:
    """For each part, its own indices in `order`, and a few or its share of `count`."""
    owns: list[Order] = []
    if isinstance(order, range):
        rising = order if order.step > 0 else order[::-1]
        for start, stop in pairwise(bounds.tolist()):
            own = rising[bisect_left(rising, start) : bisect_left(rising, stop)]
            owns.append(range(own.start - start, own.stop - start, own.step))
    else:
        order = spread(order, _SORTED_INTO_PARTS)
        found = {part: indices for part, _, indices in by_part(bounds, order)}
        owns = [found.get(part, range(0)) for part in range(len(bounds) - 1)]
    return [(own, max(count * len(own) // max(len(order), 1), 4)) for own in owns]


def key_digest(key: Tree, start: int = 0, depth: int = 0) -> int:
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
        key = {key_digest(item, 0, depth) for item in key.items()}
    if isinstance(key, Set):
        key = sorted(key_digest(item, 0, depth) for item in key)
    if not isinstance(key, Iterable):
        raise TypeError(
            f"key must be plain data, not {brief(key)}; "
            "give text, numbers, paths, or lists and dicts of them"
        )
    for item in key:
        start = key_digest(item, start, depth)
    return zlib.crc32(b"\xfd", start)


def source_evidence(
    source: Tree, order: Order, count: int, unkeyed: bool
) -> Iterator[Tree]:
    """As `Store.evidence`, from the containers and datasets that we know."""
    cls = type(source)
    indices = spread(order, count)
    if cls in (list, tuple, range, dict):
        yield from (source[at] for at in indices.tolist() if _has(source, at))
    elif framework_of(source):
        yield from (source[at] for at in indices.tolist())
    elif derives(cls, "runtime_train.dataset", "Dataset"):
        view = source.data._view
        yield order_digest(view.order)
        yield from view.store.evidence(compose(view.order, order), count)
    elif derives(cls, _TORCH, "Subset"):
        yield from _subset_evidence(source, indices, unkeyed)
    elif derives(cls, _TORCH, "ConcatDataset"):
        shares = shared_out(np.array([0, *source.cumulative_sizes]), order, count)
        for part, (own, share) in zip(source.datasets, shares, strict=True):
            yield from source_evidence(part, own, share, unkeyed)
    elif derives(cls, _TORCH, "TensorDataset"):
        yield from (tuple(x[at] for x in source.tensors) for at in indices.tolist())
    elif is_hugging_face(source):
        yield from hugging_face_rows(source, indices)
    elif unkeyed and len(indices):
        yield from _file_names(source, indices)


def _has(source: Tree, index: int) -> bool:
    return index in source if type(source) is dict else index < len(source)


def _subset_evidence(subset: Tree, positions: Indices, unkeyed: bool) -> Iterator[Tree]:
    indices = subset.indices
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


def _file_names(source: object, order: Indices) -> Iterator[list[str]]:
    """The names in any list of paths that it holds. Their folder is free to move."""
    for _, value in sorted(getattr(source, "__dict__", {}).items()):
        if type(value) in (list, tuple) and len(value) > order.max():
            entries = [value[index] for index in order.tolist()]
            firsts = [x[0] if type(x) is tuple and x else x for x in entries]
            if all(isinstance(first, str | PurePath) for first in firsts):
                yield [os.path.basename(first) for first in firsts]
