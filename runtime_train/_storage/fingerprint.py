"""A dataset's fingerprint: what a checkpoint knows it by."""

from typing import NamedTuple

from .._base.indices import order_digest
from .probe import TOLERANCE, UNIT, Probe
from .view import View

_SAMPLES = 64  # how many are probed


class Fingerprint(NamedTuple):
    """Each is below 2**31. The first two must match, and the others nearly."""

    data_view: int
    data_values: int
    data_floats_1: int
    data_floats_2: int

    def difference(self, other: "Fingerprint") -> str | None:
        """How the two datasets differ, if they do."""
        if self.data_view != other.data_view:
            return "it is split, shuffled or joined differently"
        apart = [abs(a - b) for a, b in zip(self[2:], other[2:], strict=True)]
        near = all(min(gap, 2**31 - gap) <= TOLERANCE * UNIT for gap in apart)
        if self.data_values != other.data_values or not near:
            return "its samples, or their order, or its source's key differ"
        return None


def fingerprint(view: View[object]) -> Fingerprint:
    """Of all of the view's order, and of a bounded probe of its samples."""
    probe = Probe()
    for item in view.store.evidence(view.order, _SAMPLES):
        probe.add(item)
    return Fingerprint(order_digest(view.order), probe.crc % 2**31, *probe.float_sums())
