"""What can be told of a source's samples without running any of its code."""

import os
import zlib
from collections.abc import Iterable, Mapping, Set
from pathlib import PurePath

import numpy as np

from .._arrays.frameworks import derives, framework_of
from .._arrays.libraries.hugging_face import hugging_face_rows
from .._arrays.nodes import Tree
from .._base.display import brief
from .._base.indices import Indices, bounds_of, by_part, order_digest
from .._base.refusal import deeper

_TORCH = "torch.utils.data"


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


def source_evidence(source: Tree, order: Indices, unkeyed: bool) -> Tree:
    """Plain data about these samples, from containers and datasets that we know."""
    if type(source) in (list, tuple, range, dict):
        return [source[index] for index in order.tolist() if _has(source, index)]
    if framework_of(source):
        return [source[index] for index in order.tolist()]
    if derives(type(source), _TORCH, "Subset"):
        return _subset_evidence(source, order, unkeyed)
    if derives(type(source), _TORCH, "ConcatDataset"):
        bounds = bounds_of(np.diff([0, *source.cumulative_sizes]))
        groups = by_part(bounds, order)
        return [source_evidence(source.datasets[at], i, unkeyed) for at, _, i in groups]
    if derives(type(source), _TORCH, "TensorDataset"):
        return [source_evidence(tensor, order, unkeyed) for tensor in source.tensors]
    rows = hugging_face_rows(source, order)
    if rows is not None:
        return rows
    return _file_names(source, order) if unkeyed else None


def _has(source: Tree, index: int) -> bool:
    return index in source if type(source) is dict else index < len(source)


def _subset_evidence(subset: Tree, order: Indices, unkeyed: bool) -> Tree:
    indices = subset.indices
    if type(indices) not in (list, tuple, range) and not framework_of(indices):
        return None
    picks = np.array([indices[at] for at in order.tolist()])
    if not isinstance(indices, range):
        indices = np.asarray(indices)
    if picks.dtype.kind not in "iu":  # it picks by ids of the dataset's own
        return key_digest([str(id_) for id_ in picks])
    inner = None
    if len(picks) and picks.min() >= 0:
        inner = source_evidence(subset.dataset, picks.astype(np.intp), unkeyed)
    return [order_digest(indices), inner]


def _file_names(source: object, order: Indices) -> Tree:
    """The names in any list of paths that it holds. Their folder is free to move."""
    found = []
    for _, value in sorted(getattr(source, "__dict__", {}).items()):
        if type(value) in (list, tuple) and len(value) > order.max(initial=-1):
            entries = [value[index] for index in order.tolist()]
            firsts = [x[0] if type(x) is tuple and x else x for x in entries]
            if all(isinstance(first, str | PurePath) for first in firsts):
                found.append([os.path.basename(first) for first in firsts])
    return found
