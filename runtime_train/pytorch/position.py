"""`Position`: where a loader is in its epochs. Each method gives the next position."""

from typing import NamedTuple, Protocol

from .._base.stored import Reduced, reduced, stored


class HasDigest(Protocol):
    """Evidence of the order in which the batches before a place came."""

    @property
    def digest(self) -> int: ...


class Digest(NamedTuple):
    """That evidence as a state stores it."""

    digest: int


class Place(NamedTuple):
    """The batch `step` of `epoch`, both from 0."""

    epoch: int
    step: int = 0
    order: HasDigest | None = None


class Start(NamedTuple):
    """How a pass began."""

    place: Place
    turn: int  # it moves the position for as long as this is the position's turn
    suggested: int | None = None
    is_numbered: bool = False  # so that `suggest` does not return to its epoch


class Position(NamedTuple):
    """The first batch not handed out, and the place where the next pass begins.

    A pass uses its epoch up at its second batch, so one peek moves nothing. A peek
    that follows another does use it up, or a loop of them would repeat one batch.
    """

    reached: Place = Place(0)
    epoch: int = 0  # of the batch before `reached`, or else the one about to begin
    inner_passes: int = 0  # since that batch
    peek: tuple[Start, Place] | None = None  # a pass that has given only one batch
    follows_peek: bool = False
    following: Place = Place(0)
    is_loaded: bool = False  # and no pass has used the load yet
    suggested: int | None = None
    last_number: int | None = None  # that the user gave an epoch
    served: tuple[range, ...] = ()
    turn: int = 0

    @property
    def upcoming(self) -> Place:
        """Where the next pass begins."""
        epoch = self.suggested
        if epoch is None or self.following.step or epoch == self.following.epoch:
            return self.following
        if any(epoch in epochs for epochs in self.served):
            return self.following
        return Place(epoch)

    @property
    def settled(self) -> Place:
        """The first batch not handed out, with no peek counted."""
        return self.reached if self.reached.step else self.upcoming

    @property
    def saved(self) -> Place:
        """Where a state saved now resumes."""
        return self.settled if self.peek is None else self.peek[1]

    @property
    def numbered_epochs(self) -> int:
        """How far the user's own count has come, or 0 if there is none."""
        latest = self.served[-1] if self.served else range(0)
        has_count = self.last_number is not None and self.last_number in latest
        return latest.stop if has_count else 0

    @property
    def start(self) -> Start:
        """That of the next pass. One more pass under the last number is an extra."""
        place, number = self.upcoming, self.suggested
        is_extra = number is None or place.epoch != number == self.last_number
        return Start(place, self.turn, number, not is_extra)

    def jump(self, place: Place) -> "Position":
        """Go to `place`. Passes that have begun move the position no more."""
        return Position(
            reached=place,
            epoch=place.epoch,
            following=place,
            last_number=self.last_number,
            served=self.served,
            turn=self.turn + 1,
        )

    def load(self, place: Place, numbered_epochs: int = 0) -> "Position":
        """Begin the next pass at `place`, with the epochs up to it served."""
        served = (range(numbered_epochs or place.epoch + bool(place.step)),)
        return self.jump(place)._replace(
            is_loaded=True, last_number=None, served=served
        )

    def choose(self, epoch: int) -> "Position":
        """Begin the next pass at the top of `epoch`, unless a load is waiting."""
        # A peek between two choices was all that the caller wanted of that epoch.
        has_moved_on = self.follows_peek and self.last_number not in (None, epoch)
        is_waiting = self.is_loaded and not has_moved_on
        position = self if is_waiting else self.jump(Place(epoch))
        return position._replace(last_number=epoch)

    def suggest(self, epoch: int) -> "Position":
        """Make `epoch` the next that begins, unless it has been served."""
        return self._replace(suggested=epoch)

    def begin_inner(self) -> "Position":
        """An inner pass has begun."""
        return self._replace(inner_passes=self.inner_passes + 1)

    def first_batch(self, start: Start, reached: Place) -> "Position":
        """A pass that may be a peek has handed out the batch before `reached`."""
        peeked = self._replace(
            peek=(start, reached),
            follows_peek=True,
            epoch=start.place.epoch,
            inner_passes=0,
        )
        return peeked.count_peek() if self.follows_peek else peeked

    def drop_peek(self, start: Start) -> "Position":
        """Nothing more will be asked of this pass, and no loop used its batch."""
        return self._replace(peek=None) if self._is_peek(start) else self

    def count_peek(self) -> "Position":
        """The pass that has given one batch was no peek after all."""
        return self if self.peek is None else self.use_epoch(*self.peek)

    def use_epoch(self, start: Start, reached: Place) -> "Position":
        """The pass has used its epoch up, and has come to `reached`."""
        epoch, number = start.place.epoch, start.suggested
        is_behind = start.is_numbered and number not in (None, epoch)
        used = self._replace(
            reached=reached,
            peek=None,
            following=Place(epoch + 1),
            is_loaded=False,
            suggested=None if self.suggested == number else self.suggested,
            last_number=self.last_number if number is None else number,
            served=_with(self.served, epoch) if is_behind else self.served,
        )
        return used if reached.step else used._at_end(start)

    def later_batch(self, start: Start, reached: Place) -> "Position":
        """A pass has gone on past its first batch, to `reached`."""
        if self.peek is not None and self._is_peek(start):
            return self.count_peek().later_batch(start, reached)
        # This is done for every batch, and `_replace` is slower.
        first_five = reached, start.place.epoch, 0, None, False
        moved = tuple.__new__(Position, first_five + self[5:])
        return moved if reached.step else moved._at_end(start)

    def _is_peek(self, start: Start) -> bool:
        return self.peek is not None and self.peek[0] is start

    def _at_end(self, start: Start) -> "Position":
        following, served = self.following, self.served
        if following.epoch == self.reached.epoch:
            following = self.reached  # which has the evidence of the order
        if start.is_numbered:
            served = _with(served, start.place.epoch)
        return self._replace(following=following, served=served)

    def __reduce__(self) -> Reduced:
        epoch, step, order = self.saved
        digest = None if order is None else order.digest
        return reduced("position", epoch=epoch, step=step, digest=digest)


def _with(served: tuple[range, ...], epoch: int) -> tuple[range, ...]:
    if served and served[-1].start <= epoch <= served[-1].stop:
        last = served[-1]
        return *served[:-1], range(last.start, max(last.stop, epoch + 1))
    return *served, range(epoch, epoch + 1)


@stored("position")
def _loaded(epoch: int, step: int, digest: int | None) -> Position:
    if not (epoch or step):
        return Position()
    return Position().load(
        Place(epoch, step, None if digest is None else Digest(digest))
    )
