"""`Replayable`: a mixin that gives Hugging Face's trainers a loader that replays."""

import math
from collections.abc import Iterator, Mapping
from itertools import islice
from typing import TYPE_CHECKING, Any, SupportsIndex, cast

import torch
from accelerate.data_loader import BatchSamplerShard, DataLoaderShard
from torch.utils import data
from transformers import Trainer, TrainerCallback, TrainerState, TrainingArguments

from ..._arrays.trees import Tree
from ..._order.shard import Shard
from ...dataset import Dataset
from ...loader import DataLoader
from ...result import ResultError
from ..engine import Pass, engine_of
from ..loader import TorchLoader
from ..position import Place
from ..replay_loader import ReplayDataLoader
from ..replaying import Replaying
from ..run_backend import with_loader
from ..sampler_epochs import length_of

_KEY = "Replayable"
_WORKER_OPTIONS = (
    "num_workers",
    "pin_memory",
    "persistent_workers",
    "prefetch_factor",
    "multiprocessing_context",
)
_IGNORED = -100  # the label that adds nothing to a loss

if TYPE_CHECKING:
    _Base = Trainer
else:
    _Base = object


class Replayable(_Base):
    """Put it first among a trainer's bases: `class Mine(Replayable, SFTTrainer)`.

    A resume gives the uninterrupted batches, and each is divided among the ranks with
    no sample repeated, so their number changes nothing at one total batch size. A
    trainer's own batch sampler is kept, and each rank takes whole batches of it.
    """

    def __init_subclass__(cls, **options: object) -> None:
        super().__init_subclass__(**options)
        if Trainer in cls.__mro__[: cls.__mro__.index(Replayable)]:
            raise TypeError(
                "after a trainer, Replayable would do nothing; put it first, as in "
                f"class {cls.__name__}(Replayable, Trainer)"
            )

    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        self._weights: list[float] = []
        self.add_callback(_Saving())

    def get_train_dataloader(self) -> Any:
        """A loader that replays, with the stock one's data, collator and sampler."""
        stock: Any = super().get_train_dataloader()
        if isinstance(stock, Replaying):
            return stock
        args = self.args
        batches, shard = _batching(stock, args)
        seed = args.seed if args.data_seed is None else args.data_seed
        workers = {name: getattr(stock, name) for name in _WORKER_OPTIONS}
        if type(batches) is not data.BatchSampler:  # its batches must stay whole
            whole: ReplayDataLoader[Any] = ReplayDataLoader(
                stock.dataset,
                batch_sampler=batches,
                collate_fn=stock.collate_fn,
                seed=seed,
                **workers,
            )
            return self.accelerator.prepare(whole)
        sampler = batches.sampler
        shuffle = _only_shuffles(sampler, len(stock.dataset))
        loader = DataLoader(
            Dataset.of_source(stock.dataset),
            stock.total_batch_size,
            shuffle=shuffle,
            seed=seed,
            drop_last=batches.drop_last,
        )
        plain = shuffle or type(sampler) is data.SequentialSampler
        return _Built(
            stock.dataset,
            loader,
            stock.collate_fn,
            sampler=None if plain else sampler,
            shard=shard,
            idle="fill",
            **workers,
        )

    def evaluate(self, *arguments: Any, **options: Any) -> Any:
        """The stock one, which leaves the generator behind dropout as it was.

        Its loader draws a seed from there, at other moments in a resumed job.
        """
        with torch.random.fork_rng(devices=[]):
            return super().evaluate(*arguments, **options)

    def get_resumed_dataloader(self, dataloader: Any, num_batches: int) -> Any:
        """The rest of an epoch, with nothing read to skip its start."""
        if isinstance(dataloader, Replaying):
            return _Rest(dataloader, num_batches)
        return super().get_resumed_dataloader(dataloader, num_batches)

    def get_batch_samples(
        self, epoch_iterator: Iterator[Any], num_batches: int, device: torch.device
    ) -> Any:
        """An accumulation window, and the count of its labels with no filler's."""
        self._weights = []
        if not isinstance(epoch_iterator, Pass):
            return super().get_batch_samples(epoch_iterator, num_batches, device)
        epoch_iterator.owner = self  # so that any other pass meanwhile is an inner one
        window, counted = [], []
        for batch in islice(epoch_iterator, num_batches):
            weight = cast(Any, epoch_iterator.loader).last_step.weight
            self._weights.append(weight)
            window.append(batch)
            counted.append(batch if weight else _unlabelled(batch))
        _, count = super().get_batch_samples(iter(counted), num_batches, device)
        if count is not None and not count:  # only fillers, and 0 / 0 is NaN
            return window, None
        by_model = count is not None and self.compute_loss_func is None
        if by_model and window[0]["labels"].ndim == 1:
            return window, None  # with a label a sample, many models ignore the count
        return window, count

    def training_step(
        self, model: Any, inputs: Any, num_items_in_batch: Any = None
    ) -> torch.Tensor:
        """The stock step, with a mean loss scaled by this rank's share of the batch."""
        weight = self._weights.pop(0) if self._weights else 1.0
        trainer: Any = self
        stock = self.current_gradient_accumulation_steps, self.loss_is_scaled_for_ga
        # The trainer divides a loss by the first, unless the second says it is scaled.
        if weight:
            trainer.current_gradient_accumulation_steps /= weight
        else:
            trainer.current_gradient_accumulation_steps = math.inf
            self.loss_is_scaled_for_ga = False
        try:
            return super().training_step(model, inputs, num_items_in_batch)
        finally:
            self.current_gradient_accumulation_steps, self.loss_is_scaled_for_ga = stock


def _unlabelled(batch: Tree) -> Tree:
    if not isinstance(batch, Mapping):
        return batch
    names = batch.keys() & {"labels", "shift_labels"}
    return {**batch, **{name: torch.full_like(batch[name], _IGNORED) for name in names}}


class _Built(TorchLoader):
    """The mixin's own loader, whose batch size follows the trainer's arguments."""

    def __init__(self, source: object, *arguments: Any, **options: Any) -> None:
        self._source = source
        super().__init__(*arguments, **options)

    @property
    def dataset(self) -> object:
        return self._source

    def set_epoch(self, epoch: SupportsIndex) -> None:
        super().set_epoch(epoch)
        if hasattr(self._source, "set_epoch"):  # as a prepared loader does
            self._source.set_epoch(epoch)


def _batching(stock: Any, args: TrainingArguments) -> tuple[Any, Shard]:
    """A prepared loader's own batch sampler, and this rank's part."""
    batches, shard = stock.batch_sampler, Shard(0, 1)
    if isinstance(batches, BatchSamplerShard):
        shard = Shard(batches.process_index, batches.num_processes)
        batches = batches.batch_sampler
    if isinstance(stock.dataset, data.IterableDataset):
        raise TypeError("Replayable needs a map-style dataset, not an IterableDataset")
    if args.train_sampling_strategy == "batch_rebalance":
        raise TypeError("Replayable needs another strategy than 'batch_rebalance'")
    if type(stock) is not DataLoaderShard or batches is None:
        raise TypeError(
            "Replayable needs a loader of batches from accelerator.prepare, with no "
            "dispatch_batches; or return a ReplayDataLoader from get_train_dataloader"
        )
    return batches, shard


def _only_shuffles(sampler: object, size: int) -> bool:
    if not isinstance(sampler, data.RandomSampler):
        return False
    return len(sampler) == size and not sampler.replacement


class _Rest:
    """An epoch without its first batches. The trainer says which epoch afterwards."""

    def __init__(self, loader: Any, skipped: int) -> None:
        self._loader, self._skipped = loader, skipped
        self._start = Place(0, skipped)

    def set_epoch(self, epoch: int) -> None:
        self._loader.set_epoch(epoch)
        self._start = Place(epoch, self._skipped)

    def __iter__(self) -> Pass:
        return Pass(engine_of(self._loader), self._start)

    def __len__(self) -> int:
        return len(self._loader) - self._skipped


class _Saving(TrainerCallback):
    """Keeps the loader's state in the trainer's, for its seed and its checks.

    The place comes from the trainer's own count of steps.
    """

    def on_train_begin(
        self,
        args: TrainingArguments,
        state: TrainerState,
        control: object,
        **given: Any,
    ) -> None:
        loader = given["train_dataloader"]
        saved = _stored(state).get(_KEY)
        if not isinstance(loader, Replaying):
            return
        engine_of(loader).replay()
        if length_of(loader) is None and (saved or args.save_strategy != "no"):
            raise TypeError(
                "the trainer finds its place by counting steps, so it resumes only a "
                "loader with epochs of one length; write the loop yourself, with "
                "loader.epochs(n), or use Lightning"
            )
        if args.ignore_data_skip:
            return
        if saved is None:
            if not float(state.epoch or 0).is_integer():
                raise ResultError(
                    "the checkpoint was saved in mid-epoch without Replayable, so in "
                    "another order; resume from an epoch's end, or set "
                    "ignore_data_skip=True to begin that epoch again"
                )
            return
        window = _window(args, loader)
        if saved["window"] != window:
            raise ResultError(
                f"the checkpoint took {saved['window']} samples a step, but this run "
                f"takes {window}, so samples would be repeated or lost; keep the total "
                "batch size, or set ignore_data_skip=True to accept that"
            )
        if isinstance(loader, _Built):  # the window may be divided in another way
            run = with_loader(loader._given, batch_size=saved["loader"]["batch_size"])
            run.resume(saved["loader"]).unwrap()
        else:
            loader.load_state_dict(saved["loader"])
            engine_of(loader).jump(Place(0))

    def on_step_end(
        self,
        args: TrainingArguments,
        state: TrainerState,
        control: object,
        **given: Any,
    ) -> None:
        loader = given["train_dataloader"]
        if isinstance(loader, Replaying):
            saved = {"window": _window(args, loader), "loader": loader.state_dict()}
            _stored(state)[_KEY] = saved


def _stored(state: TrainerState) -> dict[str, Any]:
    """The part of the trainer's state that holds its callbacks'."""
    return cast(dict[str, Any], state.stateful_callbacks)


def _window(args: TrainingArguments, loader: Any) -> int:
    """How many samples make one step of the optimizer."""
    size = getattr(loader, "total_batch_size", None) or getattr(loader, "batch_size", 1)
    return int((size or 1) * args.gradient_accumulation_steps)
