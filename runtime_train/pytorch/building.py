"""Building one batch, in the training process or in a worker."""

import threading
from collections.abc import Callable
from typing import Any, NamedTuple

from .._arrays.trees import Tree
from .._base.refusal import explain
from .._seeding.held_generators import Seeder, Twins
from .position import HasDigest


class Job(NamedTuple):
    """One batch of an epoch."""

    task: Any  # all that a worker is told
    step: int
    is_last: bool
    order: HasDigest | None = None


class BatchMaker:
    """Makes the batch of a task. It goes to each worker once.

    If it has `seed_of`, it seeds every generator for each batch. If not, it watches
    them. `users_code` is all that could draw from one, and `dataset` is what a worker's
    `get_worker_info()` shows. Workers are kept only for as long as `version` holds.
    """

    def __init__(
        self,
        make: Callable[[Any], Tree],
        seed_of: Callable[[Any], int] | None,
        users_code: tuple[object, ...],
        twins: Twins,
        dataset: object,
        version: object = None,
    ) -> None:
        self._make, self.seed_of = make, seed_of
        self.users_code, self.dataset = users_code, dataset
        self.version = version, seed_of is None
        self.seeder = Seeder(users_code, twins)

    def build(self, task: object) -> Tree:
        """The batch. Off the main thread, it may raise `GeneratorsNeededError`."""
        if not self.users_code:
            return self._make(task)
        try:
            if self.seed_of is None:
                return self.seeder.watch(self._make, task)
            if threading.current_thread() is threading.main_thread():
                return self.seeder.call(self.seed_of(task), self._make, task)
            return self.seeder.call_on_thread(self.seed_of(task), self._make, task)
        except StopIteration as error:
            explain(error, "by a dataset or a collate")
            raise
