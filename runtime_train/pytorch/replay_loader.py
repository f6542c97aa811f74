"""`ReplayDataLoader`: PyTorch's `DataLoader`, with batches that replay."""

from collections.abc import Callable, Iterable
from multiprocessing.context import BaseContext
from typing import Any, SupportsIndex, TypeVar

import attrs
import numpy as np
import torch
from numpy.typing import NDArray
from torch.utils import data

from .._base.arguments import natural
from .._order.seeds import epoch_of
from .._run.run import Run
from .._storage.source import MapStyle
from ..dataset import Dataset
from ..loader import DataLoader
from .engine import ENGINE, Engine, Pass, engine_of
from .replaying import Replaying
from .run_backend import endless
from .sampler_backend import SamplerBackend
from .sampler_copies import EpochListener, copied_sampler, layers
from .sampler_epochs import SamplerEpochs, as_given, length_of
from .trainers import hooks

T_co = TypeVar("T_co", covariant=True)


@attrs.frozen
class KeyedStep:
    """A batch that a `ReplayDataLoader` handed out, in the words of `Step`."""

    number: int
    epoch: int
    index: int
    ends_epoch: bool
    indices: tuple[Any, ...]  # the keys of its samples
    seed: int  # below 2**31, and fixed by the loader's seed, its place and its keys
    weight: float = 1.0  # as a sampler gives each rank batches of its own

    @property
    def mask(self) -> NDArray[np.bool_]:
        """True for each row."""
        return np.ones(len(self.indices), bool)


class ReplayDataLoader(Replaying, hooks.Preparable, data.DataLoader[T_co]):
    """`torch.utils.data.DataLoader` for map-style data, which resumes exactly.

    It replays if its order varies, it is given `seed`, or `epochs` or a trainer drives
    it. Any other is PyTorch's own loader, to the bit.

    >>> loader = ReplayDataLoader(range(5), batch_size=2)
    >>> [(epoch, list(batches)) for epoch, batches in loader.epochs(1)]
    [(0, [tensor([0, 1]), tensor([2, 3]), tensor([4])])]
    """

    def __init__(
        self,
        dataset: data.Dataset[T_co] | MapStyle[T_co],
        batch_size: int | None = 1,
        shuffle: bool | None = None,
        sampler: Iterable[Any] | None = None,
        batch_sampler: Iterable[Any] | None = None,
        num_workers: int = 0,
        collate_fn: Callable[[Any], Any] | None = None,
        pin_memory: bool = False,
        drop_last: bool = False,
        timeout: float = 0,
        worker_init_fn: Callable[[int], None] | None = None,
        multiprocessing_context: BaseContext | str | None = None,
        generator: torch.Generator | None = None,
        *,
        prefetch_factor: int | None = None,
        persistent_workers: bool = False,
        pin_memory_device: str = "",
        in_order: bool = True,
        seed: SupportsIndex | None = None,
    ) -> None:
        if isinstance(dataset, data.IterableDataset):
            raise TypeError(
                f"{type(dataset).__name__} is an IterableDataset, which has no index "
                "to resume at; give it __getitem__ and __len__ as a plain Dataset, or "
                "use torch.utils.data.DataLoader"
            )
        data.DataLoader.__init__(
            self,
            dataset,  # type: ignore[arg-type]
            batch_size,
            shuffle,
            sampler,
            batch_sampler,
            num_workers,
            collate_fn,
            pin_memory,
            drop_last,
            timeout,
            worker_init_fn,
            multiprocessing_context,
            generator,
            prefetch_factor=prefetch_factor,
            persistent_workers=persistent_workers,
            pin_memory_device=pin_memory_device,
            in_order=in_order,
        )
        if seed is not None:  # trainers build a loader again from its attributes
            seed = self.seed = natural("seed", seed)
        engine = Engine(
            self, SamplerBackend(self), seed, seed_is_given=seed is not None
        )
        numbers = [getattr(each, "epoch", 0) for each in layers(engine.backend.sampler)]
        if told := next((n for n in numbers if isinstance(n, int) and n), 0):
            engine.suggest(told)
        if self.batch_sampler is not None:
            hooks.by_batch_sampler[id(self.batch_sampler)] = self

    def __iter__(self) -> Pass:  # type: ignore[override]
        batches = super().__iter__()
        batches.start_early()
        return batches

    @property
    def last_step(self) -> KeyedStep | Any:
        """What the batch last handed out was. `None` before the first."""
        engine = engine_of(self)
        if engine.last is None:
            return None
        (task, index, is_last, _), start = engine.last
        epoch, keys = start.place.epoch, as_given(task.keys)
        number = epoch * (length_of(self) or 0) + index
        indices = tuple(keys) if engine.backend.is_batched else (keys,)
        return KeyedStep(number, epoch, index, is_last, indices, task.seed())

    @property
    def run(self) -> Run[Any]:
        """The endless `Run` with this loader's batches, to ask what a step holds.

        It needs int keys, and epochs of one length.
        """
        engine = engine_of(self)
        epochs = SamplerEpochs(engine.backend.sampler, engine.seed)
        if not engine.backend.is_batched or length_of(epochs.sampler) is None:
            raise TypeError(
                "a Run needs batches of indices in epochs of one length; give this "
                "loader a batch_size and a sampler with a length"
            )
        if epochs.is_one_shot or epochs.keeps_state():
            raise TypeError(
                "a Run needs any epoch on demand, but this sampler keeps state between "
                "epochs; give it a set_epoch(epoch) method that sets that state"
            )
        source: Any = self.dataset
        loader = DataLoader(
            Dataset.of_source(source), self.batch_size or 2**31, seed=epochs.seed or 0
        )
        own = SamplerEpochs(copied_sampler(epochs.sampler), epochs.seed)
        return endless(Run(loader, self.collate_fn, sampler=_Batches(own)))

    def __getstate__(self) -> dict[str, Any]:
        state: dict[str, Any] = super().__getstate__()
        state[ENGINE]["preparation"] = engine_of(self).backend.preparation
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        arguments = dict(state[ENGINE] if ENGINE in state else _of_0_2(self))
        Engine(self, SamplerBackend(self, arguments.pop("preparation")), **arguments)


def _of_0_2(loader: ReplayDataLoader[Any]) -> dict[str, Any]:
    """Release 0.2.0 kept these on the loader, and a listener on its sampler."""
    for layer in layers(loader.batch_sampler) + layers(loader.sampler):
        listener: Any = getattr(layer, "__dict__", {}).get("set_epoch")
        if isinstance(listener, EpochListener):
            del layer.set_epoch
            if own := vars(listener)["own"]:
                layer.set_epoch = own
    names = {"seed": "_drawn_seed", "position": "_position", "is_copy": "_member"}
    names["preparation"] = "_preparation"
    return {name: vars(loader).pop(old) for name, old in names.items()}


@attrs.frozen(eq=False)
class _Batches:
    """A loader's epochs, as the sampler of a `Run`."""

    epochs: SamplerEpochs

    def __call__(
        self, loader: DataLoader[Any], rng: np.random.Generator
    ) -> list[list[int]]:
        return [list(as_given(keys)) for keys in self.epochs.keys(epoch_of(rng))]
