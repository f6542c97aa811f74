"""Sequences of unequal length, as their lengths and their items end to end."""

from collections.abc import Sequence, Sized
from typing import NamedTuple

import numpy as np

from .._base.display import brief
from .._base.indices import Indices
from .._base.refusal import Refusal
from .conversion import concatenate, require_regular
from .frameworks import TORCH, framework_of, framework_of_type
from .numpy_arrays import Array, Host
from .trees import Tree, is_node_type


class Sequences(NamedTuple):
    """Sequence `i` is the next `lengths[i]` of `values`."""

    values: Host
    lengths: Indices
    as_lists: bool = False  # whether each is read as a list, not as an array


def lengths_of(sequences: Sequence[Tree]) -> Indices:
    """The length of each. Anything but a sequence is refused."""
    types = set(map(type, sequences))
    if any(map(is_node_type, types)):
        _refuse_fields(sequences)
    try:
        if set(map(framework_of_type, types)) == {TORCH}:  # whose `len` is slow
            return np.array([tensor.shape[0] for tensor in sequences], np.intp)
        return np.fromiter(map(len, sequences), np.intp, len(sequences))
    except (TypeError, IndexError, RuntimeError):
        require_regular(sequences)
        at = next(at for at, value in enumerate(sequences) if not _has_length(value))
        problem = f"{brief(sequences[at])}, which is not a sequence"
        raise Refusal([(at, problem)], "pad only lists and arrays") from None


def _refuse_fields(sequences: Sequence[Tree]) -> None:
    for at, value in enumerate(sequences):
        is_row = type(value) is tuple and all(map(np.isscalar, value))
        if is_node_type(type(value)) and not is_row:
            repair = "name the fields in fill, as in {'ids': 0} or {0: 0}"
            raise Refusal([(at, f"fields, in a {type(value).__name__}")], repair)


def _has_length(value: Sized) -> bool:
    try:
        return len(value) >= 0
    except TypeError:
        return False


def end_to_end(sequences: Sequence[Tree], lengths: Indices) -> Array | None:
    """The sequences' items in one array, or `None` if they show no dtype."""
    deciding = _deciding_dtype(sequences, lengths)
    if not deciding:
        return None
    if len(deciding) < len(sequences):
        sequences = [sequences[at] for at in deciding]
    try:
        require_regular(sequences[:1])
        return concatenate(sequences)
    except Refusal as refusal:
        raise refusal.renumbered(deciding.__getitem__) from None


def _deciding_dtype(sequences: Sequence[Tree], lengths: Indices) -> Sequence[int]:
    """An empty sequence has no say, unless all are: then the array of most axes has."""
    if lengths.all():
        return range(len(sequences))
    if lengths.any():
        return lengths.nonzero()[0].tolist()
    arrays = [at for at, value in enumerate(sequences) if framework_of(value)]
    return sorted(arrays, key=lambda at: -sequences[at].ndim)[:1]
