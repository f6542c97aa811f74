"""`Position`: where a mutable loader is in its epochs, and what moves it."""

from collections.abc import Callable
from typing import NamedTuple, Protocol, TypeAlias
from weakref import WeakSet

import attrs

from .._base.stored import Reduced, reduced, stored


class Witness(Protocol):
    """Evidence of the order in which the batches before a place came."""

    @property
    def digest(self) -> int: ...


class Digest(NamedTuple):
    """A witness as a state stores it."""

    digest: int


class Place(NamedTuple):
    """The batch `step` of `epoch`, both from 0."""

    epoch: int
    step: int = 0
    witness: Witness | None = None


_TOP = Place(0)


@attrs.define(eq=False)
class Visit:
    """One pass over a loader, as its position sees it."""

    earlier_look: "Visit | None"  # the look that was pending when the pass was made
    start: Place = _TOP
    reached: Place = _TOP
    before: Place = _TOP  # what it had reached one batch earlier
    turn: int = -1  # it moves the position for as long as this is the position's turn
    counted: bool = False
    suggested: int | None = None
    given_up: bool = False  # its batch was a look, and nothing more will be asked


# Where a pass starts if it is the driver's own. Any other pass gets `None`.
Driver: TypeAlias = Callable[[Visit], Place | None]


class Position:
    """The first batch not handed out, and the place where the next pass begins.

    While a driver or a holder has it, only their passes move it. Otherwise each pass is
    the next epoch, but a pass of one batch is a look unless it follows another.
    """

    def __init__(self) -> None:
        self.driver: Driver | None = None
        self.holders = 0  # loops that start their own passes, with `begin_at`
        self.place = Place(0)
        self.following = Place(0)  # where the next pass begins, unless told otherwise
        self.is_loaded = False  # and no pass has used the load yet
        self._suggested: int | None = None
        self._chosen: int | None = None  # since the last load
        self._spent: set[int] = set()
        self._spent_below = 0
        self._overruling: WeakSet[Visit] = WeakSet()
        self._look: Visit | None = None
        self._looks = 0
        self._turn = 0

    @property
    def upcoming(self) -> Place:
        """Where the next pass begins, if nothing drives it."""
        epoch = self._suggested
        if epoch is None or self.following.step or epoch == self.following.epoch:
            return self.following
        if epoch < self._spent_below or epoch in self._spent:
            return self.following
        return Place(epoch)

    @property
    def settled(self) -> Place:
        """The first batch not handed out, with no look counted."""
        if self.place.step:
            return self.place
        return self.upcoming

    @property
    def saved(self) -> Place:
        """Where a state saved now resumes."""
        if self._look is None or self._look.given_up:
            return self.settled
        return self._look.reached

    @property
    def _is_driven(self) -> bool:
        return self.driver is not None or self.holders > 0

    def jump(self, place: Place) -> None:
        """Go to `place`. Passes that have begun move the position no more."""
        self.place = self.following = place
        self._suggested, self._look, self._looks = None, None, 0
        self.is_loaded = False
        self._turn += 1

    def load(self, place: Place) -> None:
        """Begin the next pass at `place`, with the epochs up to it served."""
        self.jump(place)
        self.is_loaded, self._chosen = True, None
        self._spent.clear()
        self._spent_below = place.epoch + bool(place.step)

    def choose(self, epoch: int) -> None:
        """Begin the next pass at the top of `epoch`, unless a load is waiting."""
        if self._is_driven:
            return
        # A look between two choices was all that the caller wanted of that epoch.
        moved_on = self._look is not None and self._chosen not in (None, epoch)
        self._chosen = epoch
        if moved_on or not self.is_loaded:
            self.jump(Place(epoch))

    def suggest(self, epoch: int) -> None:
        """Make `epoch` the next that begins, unless it has been served."""
        if not self._is_driven and not self._overruling:
            self._suggested = epoch

    def ignore_suggestions(self, visit: Visit) -> None:
        """Drop them all for as long as this pass exists."""
        self._overruling.add(visit)

    def visit(self) -> Visit:
        """A pass that has not begun."""
        return Visit(self._look)

    def begin(self, visit: Visit) -> None:
        """Settle where a pass starts, as its first batch is asked for."""
        if self._is_driven:
            start = self.driver and self.driver(visit)
            if start is None:
                visit.start = visit.reached = Place(self.place.epoch)
            else:
                self.begin_at(visit, start)
            return
        if self._look not in (None, visit.earlier_look):  # as in zip(loader, loader)
            self._count(self._look)
        visit.earlier_look = None
        visit.start = visit.reached = self.upcoming
        visit.turn, visit.suggested = self._turn, self._suggested

    def begin_at(self, visit: Visit, start: Place) -> None:
        """Start a pass that is no look, however short it is."""
        self.jump(start)
        visit.start = visit.reached = start
        visit.turn = self._turn
        self._count(visit)

    def is_aside(self, visit: Visit) -> bool:
        """Whether a pass that has begun moves nothing."""
        return visit.turn != self._turn

    def hand_out(self, visit: Visit, reached: Place) -> None:
        """A pass has handed out the batch before `reached`."""
        first = visit.reached is visit.start
        visit.before, visit.reached = visit.reached, reached
        if visit.turn != self._turn:
            return
        if first and not visit.counted:
            self._look = visit
            self._looks += 1
            if self._looks > 1:
                self._count(visit)
        else:
            self._move(visit)

    def fail(self, visit: Visit) -> None:
        """A pass was asked for a batch that raised. If it gave one, it was no look."""
        if visit.reached is not visit.start:
            self.hand_out(visit, visit.reached)

    def finish(self, visit: Visit) -> None:
        """A pass has found its epoch to have no more."""
        if visit.reached.epoch == visit.start.epoch:
            visit.reached = Place(visit.start.epoch + 1, 0, visit.reached.witness)
        elif visit.counted:
            return
        if not self.is_aside(visit):
            self._move(visit)

    def __reduce__(self) -> Reduced:
        """A copy goes on as a state saved now would."""
        epoch, step, witness = self.saved
        digest = None if witness is None else witness.digest
        return reduced("position", epoch=epoch, step=step, digest=digest)

    def _move(self, visit: Visit) -> None:
        if not visit.counted:
            self._count(visit)
        self.place, self._look, self._looks = visit.reached, None, 0
        if not visit.reached.step:
            self._spent.add(visit.start.epoch)
            if visit.reached.epoch == self.following.epoch:
                self.following = visit.reached

    def _count(self, visit: Visit) -> None:
        """The pass has used its epoch up."""
        epoch = visit.start.epoch
        if visit.suggested not in (None, epoch):  # the caller's count is behind
            self._spent.add(epoch)
        if self._suggested == visit.suggested:
            self._suggested = None
        self.place, self.following = visit.reached, Place(epoch + 1)
        self._look = None
        self.is_loaded = False
        visit.counted = True


@stored("position")
def _position(epoch: int, step: int, digest: int | None) -> Position:
    position = Position()
    if epoch or step:
        position.load(Place(epoch, step, None if digest is None else Digest(digest)))
    return position
