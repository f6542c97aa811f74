"""The methods that all three loaders have."""

from collections.abc import Iterator, Mapping
from typing import Any, SupportsIndex

from .._base.arguments import flag, natural
from .._checkpoint.sealed import Checkpoint
from .engine import ENGINE, Pass, engine_of
from .trainers import callers, hooks


class Replaying:
    """A loader that resumes exactly. Its state is all in its `Engine`."""

    def epochs(self, count: SupportsIndex) -> Iterator[tuple[int, Pass]]:
        """What is left of the first `count` epochs: each number with its batches.

        Meanwhile, any other pass gives a whole epoch and moves nothing.
        """
        return engine_of(self).epochs(natural("count", count), self)

    def set_epoch(self, epoch: SupportsIndex) -> None:
        """Choose the next pass's epoch, unless a loaded state is waiting to be used."""
        engine_of(self).choose(natural("epoch", epoch))

    def state_dict(self) -> Checkpoint:
        """A small dict of plain values that resumes after the batches handed out."""
        return engine_of(self).state(by_trainer=callers.is_a_trainer())

    def load_state_dict(
        self, state_dict: Mapping[str, Any], *, same_data: bool = True
    ) -> None:
        """Go on from a state. Raises `ResultError` if it does not fit.

        `same_data=False` accepts other data of the same size.
        """
        engine_of(self).load(state_dict, flag("same_data", same_data))

    def __iter__(self) -> Pass:
        return hooks.trainers_pass(self) or Pass(engine_of(self))

    def __getstate__(self) -> dict[str, object]:
        return vars(self) | {ENGINE: engine_of(self).copied()}
