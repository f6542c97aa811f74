"""Lightning: the hooks of the entry points' callback, which drive the training loaders.

Lightning does not always hand a loader its state, and from inside a loader its passes
cannot be told from a user's. The callback can tell, and loads the states itself.
"""

from functools import partial
from typing import Any, TypeAlias

from runtime_train_entry_points import CHECKPOINT_KEY

from ..._checkpoint.sealed import Checkpoint
from ..engine import Engine, Pass, engine_of, is_ours
from ..position import Place
from .lightning_progress import settle

Trainer: TypeAlias = Any  # from either of the two packages that Lightning ships as
Stored: TypeAlias = dict[str, Any]


class Hooks:
    """Does and stores nothing unless a training loader is one of ours."""

    def __init__(self) -> None:
        self._engines: list[Engine[Any]] = []
        self._stateful: list[Any] = []  # ours and others', as Lightning lists them
        self._places: list[Place] = []  # after the last step that was trained on
        self._in_step = self._passes_ended = False
        self._states: list[Checkpoint] = []  # these three wait for training to start
        self._epochs: list[int] = []
        self._begins_epoch = False

    def setup(self, trainer: Trainer, stage: str) -> None:
        if stage == "fit":
            self._engines = []

    def on_load_checkpoint(self, checkpoint: Stored) -> None:
        fit_loop = checkpoint["loops"]["fit_loop"]
        states = fit_loop["state_dict"]["combined_loader"]
        own = checkpoint.get(CHECKPOINT_KEY, {})
        self._states, self._epochs = states, own.get("epochs", [])
        self._begins_epoch = settle(fit_loop, own.get("passes_ended", False))
        if len(self._epochs) == len(states):  # Lightning need load none of them
            del fit_loop["state_dict"]["combined_loader"]

    def on_train_start(self, trainer: Trainer) -> None:
        states, self._states = self._states, []
        self._engines, self._stateful = _ours(trainer), _stateful(trainer)
        self._in_step = self._passes_ended = False
        if not self._engines:
            return
        if states:
            self._load(trainer, states)
        for engine in self._engines:
            if engine.following == Place(0):  # no state, and no use
                engine.suggest(trainer.current_epoch)
            _drive(trainer, engine, engine.upcoming)
        if _holds_next_batch(trainer):
            iter(trainer.fit_loop._data_fetcher)
        self._note_places(trainer)

    def on_train_epoch_start(self, trainer: Trainer) -> None:
        """Hand the seeds and the epochs on, if the loaders have been built anew."""
        self._passes_ended = False
        earlier, engines = self._engines, _ours(trainer)
        if engines == earlier:
            return
        self._release()
        for at, engine in enumerate(engines):
            epoch = trainer.current_epoch
            if len(earlier) == len(engines):
                engine.take_seed(earlier[at].seed or 0)
                epoch = earlier[at].reached.epoch
            _drive(trainer, engine, Place(epoch))
        self._engines, self._stateful = engines, _stateful(trainer)
        self._places = [engine.reached for engine in engines]

    def on_train_batch_start(self, trainer: Trainer, *_: object) -> None:
        self._in_step = bool(self._engines)
        if self._is_spent(trainer) and not _holds_next_batch(trainer):
            trainer.fit_loop.epoch_loop.batch_progress.is_last_batch = True

    def on_train_batch_end(self, trainer: Trainer, *_: object) -> None:
        if not self._in_step:
            return
        self._in_step = False
        if trainer.fit_loop.epoch_loop._num_ready_batches_reached():
            self._end_passes()
        else:
            self._note_places(trainer)

    def on_train_epoch_end(self, trainer: Trainer) -> None:
        stopping = trainer.should_stop or trainer.global_step == trainer.max_steps
        if self._in_step or not stopping:  # a step may skip the rest of its epoch
            self._end_passes()
        self._in_step = False
        trainer.should_stop |= self._is_spent(trainer)

    def on_train_end(self, trainer: Trainer) -> None:
        self._release()

    def on_save_checkpoint(self, trainer: Trainer, checkpoint: Stored) -> None:
        if not self._engines:
            return
        batches = trainer.fit_loop.epoch_loop.batch_progress.current
        if batches.processed == batches.ready:  # a user's hook may run before ours
            self.on_train_batch_end(trainer)
        places = dict(zip(self._engines, self._places, strict=True))
        checkpoint["loops"]["fit_loop"]["state_dict"]["combined_loader"] = [
            engine_of(each).state_at(places[engine_of(each)])
            if is_ours(each)
            else each.state_dict()
            for each in self._stateful
        ]
        checkpoint[CHECKPOINT_KEY] = {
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
            if not is_ours(loader):
                continue
            engine = engine_of(loader)
            if rebuilt and self._epochs:  # the state may be that of data now done with
                engine.take_seed(state["seed"])
                engine.wait_at(Place(next(epochs)))
            else:
                engine.load(state)

    def _is_spent(self, trainer: Trainer) -> bool:
        """Whether every training loader is a run that has come to its end."""
        are_all_ours = 0 < len(self._engines) == len(_all_loaders(trainer))
        return are_all_ours and all(engine.is_spent for engine in self._engines)

    def _end_passes(self) -> None:
        for engine in self._engines:
            epoch, step, order = engine.reached
            if step:
                engine.jump(Place(epoch + 1, 0, order))
        self._places = [engine.reached for engine in self._engines]
        self._passes_ended = True

    def _note_places(self, trainer: Trainer) -> None:
        if _holds_next_batch(trainer):
            self._places = [each.before for each in _passes(trainer)]
        else:
            self._places = [engine.reached for engine in self._engines]

    def _release(self) -> None:
        for engine in self._engines:
            engine.drive(None)


def _drive(trainer: Trainer, engine: Engine[Any], place: Place) -> None:
    engine.jump(place)
    engine.drive(partial(_start_of, trainer))


def _start_of(trainer: Trainer, batches: Pass) -> Place | None:
    """Where a pass starts, if it is Lightning's own."""
    if batches not in _passes(trainer):
        return None
    place = batches.engine.reached
    trained = trainer.fit_loop.epoch_loop.batch_progress.current.ready
    if trainer.fit_loop._combined_loader._mode == "max_size" and trained > place.step:
        return Place(place.epoch - 1, len(batches))  # it is waiting for longer ones
    return place


def _passes(trainer: Trainer) -> list[Pass]:
    iterators = getattr(trainer.fit_loop._combined_loader._iterator, "iterators", ())
    return [each for each in iterators if isinstance(each, Pass)]


def _all_loaders(trainer: Trainer) -> list[Any]:
    combined = getattr(trainer.fit_loop, "_combined_loader", None)  # 1.x has none
    return [] if combined is None else list(combined.flattened)


def _ours(trainer: Trainer) -> list[Engine[Any]]:
    return list(map(engine_of, filter(is_ours, _all_loaders(trainer))))


def _stateful(trainer: Trainer) -> list[Any]:
    return [
        each
        for each in _all_loaders(trainer)
        if hasattr(each, "state_dict") and hasattr(each, "load_state_dict")
    ]


def _holds_next_batch(trainer: Trainer) -> bool:
    """Whether Lightning has fetched ahead, as it does if a loader has no length."""
    return bool(getattr(trainer.fit_loop._data_fetcher, "batches", ()))
