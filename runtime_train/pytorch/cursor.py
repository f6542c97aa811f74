"""`Cursor`: where a `TorchLoader` is, as iteration, `set_epoch` and a loaded state move it."""

from typing import TypeAlias

import attrs

Place: TypeAlias = tuple[int, int]  # an epoch, and a step within it


@attrs.define
class Cursor:
    """The position, and what is needed to follow a trainer whose own count has gone wrong."""

    start: Place = (0, 0)  # where the next iteration begins
    _unseen: Place = (0, 0)  # the first step not handed out
    _loaded: bool = False  # whether `start` is from a state that no iteration has used
    _resumed: bool = False  # whether the latest iteration began at a loaded state
    _told: int | None = None  # the trainer's last count
    _lead: int = 0  # how far the trainer's count is ahead of the data, or behind it

    @property
    def saved(self) -> Place:
        """Where a state saved now resumes."""
        return self.start if self._loaded else self._unseen

    def load(self, place: Place) -> None:
        """Begin the next iteration at `place`, whichever epoch is chosen."""
        self.start, self._loaded, self._lead = place, True, 0

    def choose(self, epoch: int) -> None:
        """Begin the next iteration at the top of `epoch`, unless a loaded state is waiting."""
        if not self._loaded:
            self.start = self._unseen = (epoch, 0)

    def follow(self, epoch: int) -> None:
        """`choose`, but after a load the data wins for as long as the count goes up by one.

        Lightning miscounts in two ways. After restarts, its count of epochs can stay ahead of the
        data or behind it. Resumed from an epoch's end under `max_steps`, it ends an epoch after one
        batch or none. Obeying it would skip or repeat data in both.
        """
        _, taken = self._unseen
        cut_short = self._resumed and (taken == 1 or (taken > 0 and self._lead != 0))
        if cut_short and not self._loaded and self._told == epoch - 1:
            self.load(self._unseen)
        if self._loaded:
            self._lead = epoch - self.start[0]
        else:
            self._lead = self._lead if self._told in (epoch, epoch - 1) else 0
            self.choose(epoch - self._lead)
        self._told = epoch

    def begin(self, epoch: int) -> None:
        """An iteration of `epoch` has begun. Finished or not, the next epoch follows it."""
        self.start, self._resumed, self._loaded = (epoch + 1, 0), self._loaded, False

    def advance(self, unseen: Place) -> None:
        """The steps before `unseen` have been handed out."""
        self._unseen = unseen
