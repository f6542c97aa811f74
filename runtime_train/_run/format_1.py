"""What checkpoint format 1 stored differently: two hashes, as text."""

import hashlib

from .._base.indices import Order, as_indices
from .._order.epoch import Computed
from .._order.seeds import derive_bytes

TEXT_FIELDS = "order", "seed", "batch_size"

_HASHED_AT_ONCE = 2**16


def portable(number: int) -> int | str:
    """A number that some JSON readers would round was stored as its hash."""
    if number < 2**53:
        return number
    return derive_bytes(16, "number", number).hex()


def digest(order: Order | Computed) -> str | None:
    """The start of the SHA-256 of the indices as little-endian 64-bit integers."""
    if isinstance(order, Computed):  # no format 1 run had one, and it may be vast
        return None
    sha256 = hashlib.sha256()
    for at in range(0, len(order), _HASHED_AT_ONCE):
        indices = as_indices(order[at : at + _HASHED_AT_ONCE])
        sha256.update(indices.astype("<i8").data)
    return sha256.hexdigest()[:32]
