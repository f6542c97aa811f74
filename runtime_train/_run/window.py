"""`Window`: which steps are left of a run after slicing and resuming."""

from bisect import bisect_left

import attrs

from .._base.indices import as_slice
from .._base.stored import stored


@stored("window")
@attrs.frozen
class Window:
    """It names no length, so it still holds when the run's other fields change.

    >>> Window().sliced(range(10), slice(4, None)).of(range(20), 0)
    range(4, 20)
    """

    start: int = 0  # these three slice the steps that this rank takes
    stop: int | None = None
    stride: int = 1
    done: int = 0  # the steps numbered below this are left out

    def of(self, steps: range, first_not_done: int) -> range:
        """What it shows of a rank's steps."""
        shown = steps[self.start : self.stop : self.stride]
        if shown.step > 0:
            return shown[bisect_left(shown, first_not_done) :]
        return shown[: len(shown) - bisect_left(shown[::-1], first_not_done)]

    def sliced(self, shown: range, key: slice) -> "Window":
        """The window on a slice of what this one shows."""
        part = shown[key]
        if self.stop is None and key.stop is None and min(shown.step, part.step) > 0:
            return Window(part.start, None, part.step, self.done)
        cut = as_slice(part)
        return Window(cut.start or 0, cut.stop, cut.step or 1, self.done)
