"""Lightning: a callback, added by an entry point, that drives the training loaders.

Lightning does not always hand a loader its state, and from inside a loader its passes
cannot be told from a user's. The callback can tell, and loads the states itself.
"""

from functools import partial
from importlib import import_module
from typing import Any, TypeAlias

from .._checkpoint.sealed import Checkpoint
from . import group
from .lightning_progress import settle
from .position import Place, Visit
from .replaying import Pass, Replaying

Trainer: TypeAlias = Any  # from either of the two packages that Lightning ships as
Stored: TypeAlias = dict[str, Any]
Loader: TypeAlias = Replaying[Any]

_KEY = "runtime_train"


class _Hooks:
    """Does and stores nothing unless a training loader is one of ours."""

    def __init__(self) -> None:
        self._loaders: list[Loader] = []
        self._stateful: list[Any] = []  # ours and others', as Lightning lists them
        self._places: list[Place] = []  # after the last step that was trained on
        self._in_step = self._passes_ended = False
        self._states: list[Checkpoint] = []  # these three wait for training to start
        self._epochs: list[int] = []
        self._begins_epoch = False

    def setup(self, trainer: Trainer, pl_module: object, stage: str) -> None:
        if stage == "fit":
            self._loaders = []
        # Loaders are asked their length before any hook can reach them.
        arguments = trainer.distributed_sampler_kwargs
        group.trainers["lightning"] = partial(group.shard_of, arguments)

    def teardown(self, trainer: Trainer, pl_module: object, stage: str) -> None:
        group.trainers.pop("lightning", None)
        self._release()

    def on_exception(self, trainer: Trainer, pl_module: object, error: object) -> None:
        self.teardown(trainer, pl_module, "")

    def on_load_checkpoint(
        self, trainer: Trainer, pl_module: object, checkpoint: Stored
    ) -> None:
        fit_loop = checkpoint.get("loops", {}).get("fit_loop", {})
        states = fit_loop.get("state_dict", {}).get("combined_loader", [])
        own = checkpoint.get(_KEY, {})
        if trainer.state.fn != "fit" or not (own or any(map(_is_a_runs, states))):
            return
        self._states, self._epochs = states, own.get("epochs", [])
        self._begins_epoch = settle(fit_loop, own.get("passes_ended", False))
        if len(self._epochs) == len(states):  # Lightning need load none of them
            del fit_loop["state_dict"]["combined_loader"]

    def on_train_start(self, trainer: Trainer, pl_module: object) -> None:
        states, self._states = self._states, []
        self._loaders, self._stateful = _ours(trainer), _stateful(trainer)
        self._in_step = self._passes_ended = False
        if not self._loaders:
            return
        if states:
            self._load(trainer, states)
        for loader in self._loaders:
            loader._prepare()
            if loader._position.following == Place(0):  # no state, and no use
                loader._position.suggest(trainer.current_epoch)
            _drive(trainer, loader, loader._position.upcoming)
        if _holds_next_batch(trainer):
            iter(trainer.fit_loop._data_fetcher)
        self._note_places(trainer)

    def on_train_epoch_start(self, trainer: Trainer, pl_module: object) -> None:
        """Hand the seeds and the epochs on, if the loaders have been built anew."""
        self._passes_ended = False
        earlier, loaders = self._loaders, _ours(trainer)
        if list(map(id, loaders)) == list(map(id, earlier)):
            return
        self._release()
        for at, loader in enumerate(loaders):
            loader._prepare()
            epoch = trainer.current_epoch
            if len(earlier) == len(loaders):
                loader._reseed(earlier[at]._seed)
                epoch = earlier[at]._position.place.epoch
            _drive(trainer, loader, Place(epoch))
        self._loaders, self._stateful = loaders, _stateful(trainer)
        self._places = [loader._position.place for loader in loaders]

    def on_train_batch_start(self, trainer: Trainer, *_: object) -> None:
        self._in_step = bool(self._loaders)

    def on_train_batch_end(self, trainer: Trainer, *_: object) -> None:
        if not self._in_step:
            return
        self._in_step = False
        if trainer.fit_loop.epoch_loop._num_ready_batches_reached():
            self._end_passes()
        else:
            self._note_places(trainer)

    def on_train_epoch_end(self, trainer: Trainer, pl_module: object) -> None:
        stopping = trainer.should_stop or trainer.global_step == trainer.max_steps
        if self._in_step or not stopping:  # a step may skip the rest of its epoch
            self._end_passes()
        self._in_step = False

    def on_train_end(self, trainer: Trainer, pl_module: object) -> None:
        self._release()

    def on_save_checkpoint(
        self, trainer: Trainer, pl_module: object, checkpoint: Stored
    ) -> None:
        if not self._loaders:
            return
        batches = trainer.fit_loop.epoch_loop.batch_progress.current
        if batches.processed == batches.ready:  # a user's hook may run before ours
            self.on_train_batch_end(trainer)
        places = dict(zip(map(id, self._loaders), self._places, strict=True))
        checkpoint["loops"]["fit_loop"]["state_dict"]["combined_loader"] = [
            each._state_at(places[id(each)])
            if id(each) in places
            else each.state_dict()
            for each in self._stateful
        ]
        checkpoint[_KEY] = {
            "epochs": [place.epoch for place in self._places],
            "passes_ended": self._passes_ended,
        }

    def _load(self, trainer: Trainer, states: list[Checkpoint]) -> None:
        stateful = self._stateful
        if len(stateful) != len(states):
            raise ValueError(
                f"the checkpoint holds {len(states)} loaders' states, but there are "
                f"{len(stateful)}; resume with the loaders that it was saved with"
            )
        if self._begins_epoch:  # with `max_steps`, Lightning would restart the last
            trainer.fit_loop.epoch_loop.restarting = False
        rebuilt = self._begins_epoch and trainer.reload_dataloaders_every_n_epochs
        epochs = iter(self._epochs)
        for loader, state in zip(stateful, states, strict=True):
            if not isinstance(loader, Replaying):
                continue
            if rebuilt and self._epochs:  # the state may be that of data now done with
                loader._reseed(state["seed"])
                loader._position.load(Place(next(epochs)))
            else:
                loader.load_state_dict(state)

    def _end_passes(self) -> None:
        for loader in self._loaders:
            epoch, step, witness = loader._position.place
            if step:
                loader._position.jump(Place(epoch + 1, 0, witness))
        self._places = [loader._position.place for loader in self._loaders]
        self._passes_ended = True

    def _note_places(self, trainer: Trainer) -> None:
        if _holds_next_batch(trainer):
            self._places = [each.visit.before for each in _passes(trainer)]
        else:
            self._places = [loader._position.place for loader in self._loaders]

    def _release(self) -> None:
        for loader in self._loaders:
            loader._position.driver = None


def _drive(trainer: Trainer, loader: Loader, place: Place) -> None:
    loader._position.jump(place)
    loader._position.driver = partial(_start_of, trainer, loader)


def _start_of(trainer: Trainer, loader: Loader, visit: Visit) -> Place | None:
    """Where a pass starts, if it is Lightning's own."""
    if not any(each.visit is visit for each in _passes(trainer)):
        return None
    place = loader._position.place
    trained = trainer.fit_loop.epoch_loop.batch_progress.current.ready
    if trainer.fit_loop._combined_loader._mode == "max_size" and trained > place.step:
        return Place(place.epoch - 1, len(loader))  # it is waiting for longer ones
    return place


def _passes(trainer: Trainer) -> list[Pass[Any]]:
    iterators = getattr(trainer.fit_loop._combined_loader._iterator, "iterators", ())
    return [each for each in iterators if isinstance(each, Pass)]


def _all_loaders(trainer: Trainer) -> list[Any]:
    combined = trainer.fit_loop._combined_loader
    return [] if combined is None else list(combined.flattened)


def _ours(trainer: Trainer) -> list[Loader]:
    return [each for each in _all_loaders(trainer) if isinstance(each, Replaying)]


def _stateful(trainer: Trainer) -> list[Any]:
    return [
        each
        for each in _all_loaders(trainer)
        if hasattr(each, "state_dict") and hasattr(each, "load_state_dict")
    ]


def _is_a_runs(state: object) -> bool:
    return isinstance(state, dict) and {"steps_done", "order"} <= state.keys()


def _holds_next_batch(trainer: Trainer) -> bool:
    """Whether Lightning has fetched ahead, as it does if a loader has no length."""
    return bool(getattr(trainer.fit_loop._data_fetcher, "batches", ()))


def _callback(package: str) -> object:
    """The hooks as a `Callback` of this package, which is imported only now."""
    base = import_module(package).Callback

    def reduce(hooks: _Hooks) -> tuple[object, ...]:
        return _callback, (package,)

    return type("Replay", (_Hooks, base), {"__reduce__": reduce})()


def for_lightning() -> object:
    """The entry point `lightning.pytorch.callbacks_factory`."""
    return _callback("lightning.pytorch")


def for_pytorch_lightning() -> object:
    """The entry point `pytorch_lightning.callbacks_factory`."""
    return _callback("pytorch_lightning")
