"""How a `ReplayDataLoader` makes a batch of its keys, and what it says of one."""

from collections.abc import Callable
from typing import Any

import attrs
import numpy as np
from numpy.typing import NDArray
from torch.utils.data._utils.pin_memory import pin_memory

from .._arrays.trees import Tree
from .._order.seeds import derive_seed
from .batch_keys import Draws, IndexArray, as_given, digest
from .building import Job
from .keyed_jobs import KeyedTask
from .tensor_columns import TensorColumns, as_rows


def _batch_seed(seed: int, task: KeyedTask) -> int:
    """The keys count, so ranks draw alike exactly if they hold the same samples."""
    return derive_seed("batch", seed, task.epoch, task.step, digest(task.keys))


@attrs.frozen(eq=False)
class Fetch:
    """PyTorch's way to a batch, or a gather of `columns` that gives the same."""

    dataset: Any
    collate: Callable[[Any], Tree]
    batched: bool
    loader_seed: int
    columns: TensorColumns | None

    @property
    def version(self) -> object:
        return self.loader_seed

    @property
    def parts(self) -> tuple[object, ...]:
        return self.dataset, self.collate

    @property
    def runs_user_code(self) -> bool:
        return self.columns is None

    def seed(self, task: KeyedTask, /) -> int:
        return _batch_seed(self.loader_seed, task)

    def build(self, task: KeyedTask, /) -> Tree:
        dataset, keys = self.dataset, task.keys
        if self.columns is not None:
            rows = keys if type(keys) is IndexArray else as_rows(keys, len(dataset))
            if rows is not None:
                return self.columns.gather(rows)
        keys = as_given(keys)
        if not self.batched:
            return self.collate(dataset[keys])
        if getattr(dataset, "__getitems__", None):
            return self.collate(dataset.__getitems__(keys))
        return self.collate([dataset[key] for key in keys])

    @staticmethod
    def pin(batch: Tree, /) -> Tree:
        return pin_memory(batch)  # type: ignore[no-untyped-call]


@attrs.frozen(eq=False, repr=False)
class KeyedStep:
    """A batch that a `ReplayDataLoader` handed out, in the words of `Step`."""

    _job: Job[KeyedTask]
    _draws: Draws
    _batched: bool

    @property
    def epoch(self) -> int:
        """Its epoch, from 0."""
        return self._job.task.epoch

    @property
    def index(self) -> int:
        """Its place in the epoch, from 0."""
        return self._job.task.step

    @property
    def number(self) -> int:
        """Its place in `loader.run`."""
        return self.epoch * (self._draws.length() or 0) + self.index

    @property
    def ends_epoch(self) -> bool:
        """Whether it is known to be the epoch's last."""
        return not self._job.reached.step

    @property
    def indices(self) -> tuple[Any, ...]:
        """The keys of its samples in `loader.dataset`."""
        keys = as_given(self._job.task.keys)
        return tuple(keys) if self._batched else (keys,)

    @property
    def seed(self) -> int:
        """A seed below 2**31, fixed by the loader's seed, its place and its keys."""
        return _batch_seed(self._draws.seed, self._job.task)

    @property
    def weight(self) -> float:
        """1, as a sampler gives each rank batches of its own."""
        return 1.0

    @property
    def mask(self) -> NDArray[np.bool_]:
        """True for each row."""
        return np.ones(len(self.indices), bool)

    def __repr__(self) -> str:
        return f"KeyedStep(epoch={self.epoch}, index={self.index})"
