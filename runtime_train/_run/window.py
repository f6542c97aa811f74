"""`Window`: which steps are left of a run after slicing and resuming."""

from bisect import bisect_left

import attrs

from .._base.stored import stored
from .plan import Plan


@stored("window")
@attrs.frozen
class Window:
    """It goes by the steps' numbers, so it holds for any rank and any length of run."""

    start: int = 0
    stop: int | None = None
    stride: int = 1  # among the steps that a rank takes, from the end if negative
    done: int = 0  # the steps below this are left out, after the stride has its turn

    def of(self, plan: Plan, total: int) -> range:
        """The places that it shows, among the steps that a rank takes."""
        stop = total if self.stop is None else min(self.stop, total)
        between = range(plan.taken_before(self.start), plan.taken_before(stop))
        shown = between[:: self.stride]
        first = plan.taken_before(self.done)
        if self.stride > 0:
            return shown[bisect_left(shown, first) :]
        return shown[: len(shown) - bisect_left(shown[::-1], first)]

    def sliced(self, plan: Plan, shown: range, key: slice) -> "Window":
        """The window on a slice of what this one shows."""
        part = shown[key]
        if not part:
            return Window(stop=0)
        first, last = sorted(map(plan.number_of, (part[0], part[-1])))
        keeps_the_end = key.stop is None and min(shown.step, part.step) > 0
        stop = self.stop if keeps_the_end else last + 1
        return Window(first, stop, part.step, self.done)
