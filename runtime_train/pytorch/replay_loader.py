"""`ReplayDataLoader`: PyTorch's `DataLoader`, with batches that replay."""

import numbers
import weakref
from collections.abc import Callable, Iterable, Iterator, Mapping
from itertools import zip_longest
from multiprocessing.context import BaseContext
from typing import TYPE_CHECKING, Any, TypeVar

import attrs
import numpy as np
import torch
from torch.utils import data

from .._checkpoint.fingerprint import Fingerprint
from .._checkpoint.sealed import Checkpoint
from .._order.seeds import epoch_of
from .._run.run import Run
from .._seeding.held_generators import HeldGenerators
from .._storage.source import MapStyle
from ..dataset import Dataset
from ..loader import DataLoader
from . import callers, group, keyed_jobs, keyed_state
from .batch_keys import Draws, as_given
from .building import Job
from .drawn_seeds import draw_seed, is_unseeded
from .keyed_batches import Fetch, KeyedStep
from .keyed_jobs import KeyedTask
from .position import Place
from .replaying import Courier, Replaying, endless, tell_epoch
from .sampler_copies import layers, listeners
from .tensor_columns import tensor_columns
from .workers import WorkerOptions

if TYPE_CHECKING:
    from .accelerate import Preparation

T_co = TypeVar("T_co", covariant=True)

_by_batch_sampler: weakref.WeakValueDictionary[int, "ReplayDataLoader[Any]"]
_by_batch_sampler = weakref.WeakValueDictionary()


class ReplayDataLoader(Replaying[KeyedTask], data.DataLoader[T_co]):  # type: ignore[misc]
    """`torch.utils.data.DataLoader` for map-style data, which resumes exactly.

    Each pass has a new order, and code that draws random numbers draws them again
    after a restart. The seed comes from `generator`, or else from PyTorch's own.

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
        source = generator or self._samplers_generator()
        self._drawn_seed = draw_seed(source)
        self._seed_is_lost = source is None and is_unseeded() and self._order_varies
        self._heard: list[tuple[int, object]] = []  # each listener's calls and epoch
        self._preparation: Preparation | None = None
        self._probed: dict[tuple[int, int], Fingerprint] = {}
        _by_batch_sampler[id(self.batch_sampler)] = self
        listeners(self._index_sampler)
        self._set_up()

    def __len__(self) -> int:
        return data.DataLoader.__len__(self)

    def __getstate__(self) -> dict[str, object]:
        return super().__getstate__() | {"_probed": {}}

    @property
    def last_step(self) -> "KeyedStep | Any":
        """What the batch last handed out was. `None` before the first."""
        if self._last is None:
            return None
        return KeyedStep(self._last, self._draws, self._auto_collation)

    @property
    def run(self) -> Run[Any]:
        """The endless `Run` with this loader's batches, to ask what a step holds.

        It needs int keys, and epochs of one length.
        """
        self._prepare()
        draws = self._draws
        if not self._auto_collation or draws.length() is None:
            raise TypeError(
                "a Run needs batches of indices in epochs of one length; give this "
                "loader a batch_size and a sampler with a length"
            )
        if draws.is_one_shot or keyed_jobs.keeps_state(draws):
            raise TypeError(
                "a Run needs any epoch on demand, but this sampler keeps state between "
                "epochs; give it a set_epoch(epoch) method that sets that state"
            )
        source: Any = self.dataset
        loader = DataLoader(
            Dataset.of_source(source), self.batch_size or 2**31, seed=self._seed
        )
        return endless(Run(loader, self.collate_fn, sampler=_Epochs(draws.copy())))

    @property
    def multiprocessing_context(self) -> Any:
        callers.refuse_rebuilding()
        return _CONTEXT.fget(self)

    @multiprocessing_context.setter
    def multiprocessing_context(self, context: Any) -> None:
        _CONTEXT.fset(self, context)

    @property
    def _is_accelerate_prepared(self) -> bool:
        """`Accelerator.prepare` asks this, and rebuilds the loader unless it is."""
        frame = callers.calling_frame("accelerate", "prepare_data_loader")
        if frame is not None and "self" in frame.f_locals:
            from .accelerate import Preparation

            given = frame.f_locals
            self._preparation = Preparation(
                self, given["self"], given["device_placement"]
            )
            self._member.announce()
        return self._preparation is not None

    @_is_accelerate_prepared.setter
    def _is_accelerate_prepared(self, prepared: bool) -> None:
        pass

    @property
    def _seed(self) -> int:
        return self._drawn_seed

    @property
    def _draws(self) -> Draws:
        return Draws(self._index_sampler, self._seed)

    @property
    def _order_varies(self) -> bool:
        innermost = layers(self._index_sampler)[-1]
        if type(innermost) is data.DistributedSampler:
            return innermost.shuffle
        return type(innermost) not in (data.SequentialSampler, list, tuple, range)

    def _samplers_generator(self) -> object:
        """Samplers with generators that were seeded alike must still agree."""
        held = HeldGenerators(self._index_sampler).by_path.values()
        if not held:
            return None
        datasets = list(map(id, HeldGenerators(self.dataset).by_path.values()))
        return next((each for each in held if id(each) not in datasets), None)

    def _reseed(self, seed: int) -> None:
        self._drawn_seed = seed

    def _prepare(self) -> None:
        super()._prepare()
        heard = [(each.calls, each.epoch) for each in listeners(self._index_sampler)]
        for now, before in zip_longest(heard, self._heard, fillvalue=(0, 0)):
            _, epoch = now
            if now != before and isinstance(epoch, numbers.Integral):
                self._position.suggest(int(epoch))
                break
        self._heard = heard

    def _terms(self) -> group.Terms | None:
        if group.size() == 1:
            return None
        ranks = group.data_parallel().world_size
        sampler_seeds = [
            layer.seed
            for layer in layers(self._index_sampler)
            if isinstance(layer, data.DistributedSampler)
            and getattr(layer, "num_replicas", None) == ranks
            and hasattr(layer, "seed")
        ]
        if not sampler_seeds and self._preparation is None:
            return None
        ours = {
            "size": keyed_state.size_of(self.dataset),
            "sampler's seed": sampler_seeds[:1],
        }

        def difference(theirs: group.Facts) -> str | None:
            for name, value in ours.items():
                if theirs[name] != value:
                    return f"its {name} is {value}, and theirs {theirs[name]}"
            return None

        return group.Terms(
            f"ReplayDataLoader {self.batch_size} {self._order_varies}",
            seed_is_drawn=True,
            order_varies=self._order_varies,
            facts=lambda: {"seed": self._seed, **ours},
            difference=difference,
        )

    def _blueprint(self) -> "Fetch":
        columns = None
        if self._auto_collation and self.collate_fn is data.default_collate:
            columns = tensor_columns(self.dataset)
        return Fetch(
            self.dataset, self.collate_fn, self._auto_collation, self._seed, columns
        )

    def _worker_options(self) -> WorkerOptions:
        names = attrs.fields_dict(WorkerOptions)
        return WorkerOptions(**{name: getattr(self, name) for name in names})

    def _jobs(self, start: Place, aside: bool) -> Iterator[Job[KeyedTask]]:
        prepared = self._preparation is not None
        if prepared:
            tell_epoch(self.dataset, start.epoch)
        draws = self._draws.copy() if aside else self._draws
        return keyed_jobs.jobs(draws, start, look_ahead=prepared)

    def _courier(self) -> Courier | None:
        if self._preparation is None:
            return None
        return self._preparation.courier(self)

    def _state_at(self, place: Place) -> Checkpoint:
        size = keyed_state.size_of(self.dataset)
        when = place.epoch, size
        if when not in self._probed:  # it may be saved at every step
            self._probed = {when: keyed_state.fingerprint_of(self.dataset)}
        return keyed_state.write(self._draws, place, size, self._probed[when])

    def _restore(self, state: Mapping[str, Any], same_data: bool) -> Place:
        shared = self._terms() is not None
        seed, place = keyed_state.read(
            state, self.dataset, self._draws, shared, same_data
        )
        place = keyed_jobs.seek(Draws(self._index_sampler, seed), place)
        self._reseed(seed)
        return place


_CONTEXT: Any = data.DataLoader.multiprocessing_context


def loader_over(batch_sampler: object) -> ReplayDataLoader[Any] | None:
    """The loader that was last built with this batch sampler."""
    return _by_batch_sampler.get(id(batch_sampler))


@attrs.frozen(eq=False)
class _Epochs:
    """A loader's draws, as the sampler of a `Run`."""

    draws: Draws

    def __call__(self, loader: DataLoader[Any], rng: np.random.Generator) -> list[Any]:
        return [as_given(keys) for keys in self.draws.epoch(epoch_of(rng))]
