"""The backend of a `ReplayDataLoader`: PyTorch's sampler, and its way to a batch."""

import sys
import weakref
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import attrs
from torch.utils import data

from .._arrays.trees import Tree
from .._base.indices import Indices
from .._checkpoint.fingerprint import Fingerprint
from .._checkpoint.sealed import Checkpoint, Format, Misfit, read
from .._seeding.held_generators import HeldGenerators, Twins
from .._storage.batches import reader
from .._storage.source import Source
from .._storage.view import View, view_of
from ..result import ResultError, tag_error
from . import ranks
from .building import BatchMaker, Job
from .engine import PassHook, engine_of
from .position import Digest, Place
from .sampler_copies import EpochListener, layers
from .sampler_epochs import (
    Cut,
    KeyedTask,
    SamplerEpochs,
    as_given,
    digest,
    length_of,
    order_varies,
    require_same_order,
)
from .seeding import next_seed
from .tensors import CollateTensors, as_rows, tensor_rows
from .trainers.parallel import data_parallel
from .workers import WorkerOptions

_FIELDS = "epoch", "batches_done", "seed", "rank", "size", "order", *Fingerprint._fields
_TENSORS = CollateTensors()
_FORMAT = Format(number=2, fields=_FIELDS)


class SamplerBackend:
    """It reads the loader's attributes when they are needed, as PyTorch does."""

    def __init__(self, loader: data.DataLoader[Any], preparation: Any = None) -> None:
        self.preparation = preparation  # Accelerate's
        self._loader: data.DataLoader[Any] = weakref.proxy(loader)
        self._probed: dict[tuple[int, int], Fingerprint] = {}
        proxy = self._loader  # as `self` would make a cycle, which keeps workers alive
        self._listener = EpochListener(
            self.sampler, lambda n: engine_of(proxy).suggest(n)
        )

    @property
    def is_batched(self) -> bool:
        """Whether `sampler` gives lists of keys."""
        return self._loader.batch_sampler is not None

    @property
    def sampler(self) -> Any:
        """The one that gives each batch's keys."""
        return self._loader.batch_sampler if self.is_batched else self._loader.sampler

    @property
    def order_varies(self) -> bool:
        return order_varies(self.sampler)

    @property
    def generator(self) -> Any:
        """Samplers with generators that were seeded alike must still agree."""
        if self._loader.generator is not None:
            return self._loader.generator
        is_plain = SamplerEpochs(self.sampler, None).is_pytorchs
        if is_plain:  # so there is no need to search its data
            return getattr(layers(self.sampler)[-1], "generator", None)
        held = HeldGenerators(self.sampler).by_path.values()
        datasets = list(map(id, HeldGenerators(self._loader.dataset).by_path.values()))
        return next((each for each in held if id(each) not in datasets), None)

    @property
    def options(self) -> WorkerOptions:
        names = attrs.fields_dict(WorkerOptions)
        return WorkerOptions(**{name: getattr(self._loader, name) for name in names})

    @property
    def users_code(self) -> tuple[object, ...]:
        return self._loader.dataset, self._loader.collate_fn

    def epochs_in_all(self, seed: int | None) -> int:
        return sys.maxsize

    def shared_kind(self) -> str | None:
        replicas = [getattr(each, "num_replicas", None) for each in self._sharders()]
        if self.preparation is None and data_parallel().world_size not in replicas:
            return None
        return f"ReplayDataLoader {self._loader.batch_size}"

    def facts(self) -> dict[str, object]:
        seeds = [getattr(each, "seed", None) for each in self._sharders()]
        return {"size": self._size, "sampler's seed": str(seeds[:1])}

    def length(self, seed: int | None, start: Place) -> int:
        return max(len(self._loader) - start.step, 0)

    def epoch(
        self, seed: int | None, start: Place, inner_seed: int | None, twins: Twins
    ) -> tuple[BatchMaker, Iterator[Job]]:
        epochs = SamplerEpochs(self.sampler, seed)
        if inner_seed is not None:
            is_shared = ranks.size() > 1 and self.preparation is not None
            order_seed = seed if is_shared or self._sharders() else inner_seed
            epochs, seed = SamplerEpochs(self.sampler, order_seed).copy(), inner_seed
        look_ahead = self.preparation is not None
        if look_ahead and hasattr(self._loader.dataset, "set_epoch"):
            self._loader.dataset.set_epoch(start.epoch)  # as a prepared loader does
        dataset, collate = self._loader.dataset, self._loader.collate_fn
        fetcher = _Fetcher(dataset, collate, self.is_batched)
        maker = BatchMaker(
            fetcher.fetch,
            None if seed is None else KeyedTask.seed,
            self.users_code if fetcher.rows is None else (),
            twins,
            dataset,
        )
        return maker, epochs.jobs(start, seed or 0, look_ahead)

    def hook(self, is_inner: bool) -> PassHook | None:
        prepared = self.preparation
        return None if prepared is None else prepared.hook(self._loader, is_inner)

    def write(self, seed: int | None, place: Place) -> Checkpoint:
        """Under a `DistributedSampler`, every rank's state is the same."""
        when = place.epoch, self._size
        if when not in self._probed:  # it may be saved at every step
            self._probed = {when: self._fingerprint()}
        order, rank = self._distributed_order(), 0
        if order is None:
            order, rank = place.order.digest if place.order else 0, ranks.rank()
        values = place.epoch, place.step, seed or 0, rank, self._size, order
        return _FORMAT.write(
            dict(zip(_FIELDS, values + self._probed[when], strict=True))
        )

    def read(
        self, state: Mapping[str, Any], seed: int | None, same_data: bool
    ) -> tuple[int, Place]:
        try:
            saved = read(state, [_FORMAT], "a ReplayDataLoader's state_dict()")
            replays = state.get("replays", True)
            is_ours = saved["rank"] == ranks.rank()
            is_shared = ranks.size() > 1 and self.shared_kind() is not None
            if is_ours or is_shared:
                self._require_same_data(saved, same_data)
            if replays:
                self._require_own_seed(saved, seed, is_shared)
        except Misfit as misfit:
            message = tag_error("load_state_dict", f"the checkpoint {misfit}")
            raise ResultError(message) from None
        order, evidence = self._distributed_order(), None
        if order is not None:
            require_same_order(order == saved["order"] or not saved["batches_done"])
        elif is_ours and saved["order"]:
            evidence = Digest(saved["order"])
        place = Place(saved["epoch"], saved["batches_done"], evidence)
        epochs = SamplerEpochs(self.sampler, saved["seed"] if replays else None)
        return saved["seed"], epochs.seek(place)

    @property
    def _size(self) -> int:
        """The dataset's length, or 0 if only a sampler knows its keys."""
        return length_of(self._loader.dataset) or 0

    def _sharders(self) -> list[data.DistributedSampler[Any]]:
        found = layers(self.sampler)
        return [each for each in found if isinstance(each, data.DistributedSampler)]

    def _distributed_order(self) -> int | None:
        sampler = SamplerEpochs(self.sampler, None).innermost
        if type(sampler) is not data.DistributedSampler:
            return None
        settings = (
            sampler.num_replicas,
            sampler.shuffle,
            sampler.seed,
            sampler.drop_last,
        )
        return digest([*settings, getattr(self.sampler, "batch_size", None)])

    def _fingerprint(self) -> Fingerprint:
        """As a `Run` takes it of a source."""
        dataset: Any = self._loader.dataset
        return View.of(Source(dataset, self._size, None)).fingerprint()

    def _require_same_data(self, saved: Checkpoint, same: bool) -> None:
        if saved["size"] != self._size and (same or saved["batches_done"]):
            raise Misfit(
                f"has size {saved['size']}, but this dataset has {self._size}; resume "
                "on the data that it was saved with. Between epochs, same_data=False "
                "accepts this"
            )
        difference = same and self._fingerprint().difference(Fingerprint.of(saved))
        if difference:
            raise Misfit(
                f"was saved on other data: {difference}; resume on the data that it "
                "was saved with, or accept this data with same_data=False"
            )

    def _require_own_seed(
        self, saved: Checkpoint, seed: int | None, is_shared: bool
    ) -> None:
        """Ranks that would each draw a seed of their own must not all take one's."""
        if engine_of(self._loader).seed_is_given and seed != saved["seed"]:
            raise Misfit(
                f"has seed {saved['seed']}, but this loader was given {seed}; resume "
                "with the seed that it was saved with"
            )
        if is_shared or ranks.size() == 1 or not self.order_varies:
            return
        key = f"loaded/{saved['checksum']}"
        own = next_seed(self.generator) if seed is None else seed
        if saved["rank"] == ranks.rank():
            ranks.publish(key, own)
        elif own != saved["seed"] and own != ranks.published(key):
            raise Misfit(
                f"is rank {saved['rank']}'s, whose loader has another seed than rank "
                f"{ranks.rank()}'s; save a state for each rank, or use a "
                "DistributedSampler"
            )


class _Fetcher:
    """PyTorch's way to a batch, or a gather of `rows` that gives the same."""

    def __init__(
        self, dataset: Any, collate: Callable[[Any], Tree], is_batched: bool
    ) -> None:
        self.dataset, self.collate, self.is_batched = dataset, collate, is_batched
        stacks = is_batched and collate is data.default_collate
        self.rows = tensor_rows(dataset, for_one_pass=True) if stacks else None
        self._order: Indices | None = None  # that `_read` is prepared for

    def __reduce__(self) -> tuple[object, ...]:
        """Without `rows`, so that a worker shares the tensors and copies none."""
        return _Fetcher, (self.dataset, self.collate, self.is_batched)

    def fetch(self, task: KeyedTask) -> Tree:
        dataset, keys = self.dataset, task.keys
        if self.rows is not None:
            if type(keys) is Cut:
                if keys.order is not self._order:
                    self._order = keys.order
                    self._read = reader(view_of(self.rows.take(keys.order)), _TENSORS)
                return self._read(keys.part)
            if (indices := as_rows(keys, self.rows.size)) is not None:
                return reader(view_of(self.rows).pick(indices), _TENSORS)(slice(None))
        keys = as_given(keys)
        if not self.is_batched:
            return self.collate(dataset[keys])
        if getattr(dataset, "__getitems__", None):
            return self.collate(dataset.__getitems__(keys))
        return self.collate([dataset[key] for key in keys])
