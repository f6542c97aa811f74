"""Lightning, resumed from any checkpoint, trains on what it would have."""

import json
import pickle
from pathlib import Path

import lightning
import pytest
import pytorch_lightning
import torch
from lightning.pytorch.callbacks import BasePredictionWriter, ModelCheckpoint
from lightning.pytorch.tuner import Tuner
from lightning.pytorch.utilities import CombinedLoader
from torch.utils import data
from torchdata.stateful_dataloader import StatefulDataLoader

from runtime_train import Run, stack
from runtime_train.pytorch import ReplayDataLoader, TorchLoader

from .jobs import (
    WAYS,
    Noisy,
    earlier_programs,
    index_loader,
    indices,
    launch,
    lists,
    passes,
    used,
)
from .test_loader import changed_run

pytestmark = pytest.mark.filterwarnings("ignore")

QUIET = {
    "accelerator": "cpu",
    "logger": False,
    "enable_progress_bar": False,
    "enable_model_summary": False,
}


class Recording:
    def __init__(self):
        super().__init__()
        self.w = torch.nn.Parameter(torch.zeros(()))
        self.trained = []

    def training_step(self, batch, _):
        parts = batch if isinstance(batch, list) else [batch]
        held = [part if part is None else part.tolist() for part in parts]
        self.trained.append(held if isinstance(batch, list) else held[0])
        return (self.w - sum(p.float().mean() for p in parts if p is not None)) ** 2

    def validation_step(self, batch, _):
        pass

    def predict_step(self, batch):
        return batch

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), 0.1, momentum=0.5)


class Recorder(Recording, lightning.LightningModule):
    pass


class Estimating(Recorder):
    def configure_optimizers(self):
        assert self.trainer.estimated_stepping_batches
        return super().configure_optimizers()


class Looking(Recorder):
    def on_train_start(self):
        next(iter(self.trainer.train_dataloader))

    def on_train_batch_start(self, batch, _):
        assert sum(map(len, self.trainer.train_dataloader)) == 10


class Skipping(Recorder):
    def on_train_batch_start(self, batch, _):
        return -1 if self.trainer.train_dataloader.last_step.index == 2 else None


class Reloading(Recorder):
    def train_dataloader(self):
        torch.rand(len(self.trained))  # as dropout moves the generator
        return WAYS[self.way](Noisy(), 4, True)


def pair(mode):
    def build(way, seed):
        return CombinedLoader(
            [used(launch(way, 6, seed=seed)), launch(way, seed=seed + 2)], mode
        )

    return build


def fit(way, start=None, folder=None, when=None, *, seed=0, **options):
    module = options.pop("module", Recorder)()
    module.way = way
    loader = options.pop("loaders", lambda way, seed: launch(way, seed=seed))(way, seed)
    validation = launch(way, shuffle=False) if options.pop("validate", False) else None
    callbacks = options.pop("callbacks", [])[:]
    if folder:
        naming = {"filename": "{step}", "auto_insert_metric_name": False}
        callbacks.append(ModelCheckpoint(folder, save_top_k=-1, **naming, **when))
    trainer = lightning.Trainer(
        callbacks=callbacks, enable_checkpointing=bool(folder), **QUIET, **options
    )
    if isinstance(module, Reloading):
        loader = None
    trainer.fit(module, loader, validation, ckpt_path=start)
    return module


EVERY_STEP = {"every_n_train_steps": 1}
EVERY_EPOCH = {"every_n_epochs": 1}
LIMITS = {"epochs": {"max_epochs": 3}, "steps": {"max_steps": 8}}
SET_UPS = {
    "plain": {},
    "validating": {"validate": True},
    "validating often": {"validate": True, "val_check_interval": 2},
    "limited": {"limit_train_batches": 2},
    "accumulating": {"accumulate_grad_batches": 2},
    "estimating": {"module": Estimating},
    "looking": {"module": Looking},
    "skipping": {"module": Skipping},
    "reloading": {"module": Reloading, "reload_dataloaders_every_n_epochs": 1},
    "cycled": {"loaders": pair("max_size_cycle")},
    "shortest": {"loaders": pair("min_size")},
    "longest": {"loaders": pair("max_size")},
}


def checkpoints(folder):
    """Each file with the number of batches that were trained on before it."""
    for path in sorted(folder.glob("*.ckpt")):
        loop = torch.load(path, weights_only=True)["loops"]["fit_loop"]
        yield path, loop["epoch_loop.batch_progress"]["total"]["started"]


@pytest.mark.parametrize("when", [EVERY_STEP, EVERY_EPOCH], ids=["step", "epoch"])
@pytest.mark.parametrize("limit", LIMITS)
@pytest.mark.parametrize("set_up", SET_UPS)
def test_a_resume_from_any_checkpoint_is_exact(tmp_path, way, set_up, limit, when):
    options = SET_UPS[set_up] | LIMITS[limit]
    whole = fit(way, None, tmp_path, when, **options)
    saved = list(checkpoints(tmp_path))
    assert len(saved) >= 3
    assert len(set(map(str, whole.trained))) == len(whole.trained)
    for path, done in saved:
        resumed = fit(way, path, seed=1, **options)
        assert (resumed.trained, resumed.w) == (whole.trained[done:], whole.w), done


@pytest.mark.parametrize("hop", [1, 2, 3])
@pytest.mark.parametrize("limit", LIMITS)
@pytest.mark.parametrize("set_up", ["plain", "validating", "limited", "cycled"])
def test_a_chain_of_resumes_is_exact(tmp_path, way, set_up, limit, hop):
    options = SET_UPS[set_up] | LIMITS[limit]
    whole = fit(way, None, tmp_path / "0", EVERY_STEP, **options).trained
    for done in range(hop, len(whole), hop):
        start = tmp_path / str(done - hop) / f"{done}.ckpt"
        job = fit(way, start, tmp_path / str(done), EVERY_STEP, seed=1, **options)
        assert job.trained == whole[done:], done


@pytest.mark.parametrize("when", [EVERY_STEP, EVERY_EPOCH], ids=["step", "epoch"])
@pytest.mark.parametrize("stops", [[2, 7], [3, 4], [3, 6], [4, 5], range(1, 9)])
@pytest.mark.parametrize("last", [{"max_steps": 12}, {"max_epochs": 4}], ids=str)
def test_a_run_stopped_by_max_steps_goes_on_exactly(tmp_path, way, stops, when, last):
    trained, start = [], None
    for stop in stops:
        trained += fit(way, start, tmp_path / str(stop), when, max_steps=stop).trained
        start = tmp_path / str(stop) / f"{stop}.ckpt"
    trained += fit(way, start, seed=1, **last).trained
    assert trained == passes(launch(way), 4)


def test_the_batches_are_those_of_a_hand_written_loop(way):
    whole = passes(launch(way), 6)
    assert fit(way, max_epochs=3, validate=True).trained == whole[:9]
    limited = fit(way, max_epochs=3, limit_train_batches=2).trained
    assert limited == [batch for at, batch in enumerate(whole[:9]) if at % 3 < 2]


def test_the_shorter_of_two_loaders_repeats_no_order(way):
    trained = fit(way, max_epochs=3, **SET_UPS["cycled"]).trained
    short = passes(launch(way, 6), 6)
    assert [a for a, _ in trained] == [b for at, b in enumerate(short) if at % 4 < 3]


class Crashing(lightning.Callback):
    def __init__(self, path, hook):
        self.path, self.hook = path, hook

    def save_in(self, hook, trainer):
        if hook == self.hook and trainer.global_step == 4 and not self.path.exists():
            trainer.save_checkpoint(self.path)

    def on_before_backward(self, trainer, *_):
        self.save_in("step", trainer)

    def on_train_batch_end(self, trainer, *_):
        self.save_in("end", trainer)


@pytest.mark.parametrize("hook", ["step", "end"])
def test_a_checkpoint_from_a_users_hook_is_exact(tmp_path, way, hook):
    path = tmp_path / "saved.ckpt"
    whole = fit(way, max_epochs=3, callbacks=[Crashing(path, hook)]).trained
    assert fit(way, path, seed=1, max_epochs=3).trained == whole[4:]


class NoLength(data.Sampler):
    def __iter__(self):
        return iter(torch.randperm(10).tolist())


def without_length(way, seed):
    torch.manual_seed(seed)
    return ReplayDataLoader(Noisy(), 4, sampler=NoLength())


def beside_anothers(way, seed):
    return [launch("replay", seed=seed), StatefulDataLoader(range(10), 4)]


@pytest.mark.parametrize("loaders", [without_length, beside_anothers])
def test_other_loaders_resume_too(tmp_path, loaders):
    options = {"loaders": loaders, "max_steps": 8}
    whole = fit(None, None, tmp_path, EVERY_STEP, **options).trained
    for done in (1, 2, 4, 5):
        resumed = fit(None, tmp_path / f"{done}.ckpt", seed=1, **options)
        assert resumed.trained == whole[done:], done


def test_a_checkpoint_of_release_0_1_resumes_to_the_same_batches():
    stored = Path(__file__).parent / "stored"
    batches = json.loads((stored / "0.1.0.json").read_text())["config"]["batches"]
    build = earlier_programs()["config"]
    start = stored / "0.1.0_lightning.ckpt"
    assert fit(None, start, loaders=lambda *_: build(), max_steps=9).trained == batches


def test_the_callback_stores_nothing_when_no_loader_is_ours(tmp_path):
    def plain(way, seed):
        return data.DataLoader(range(4))

    fit(None, None, tmp_path, EVERY_EPOCH, loaders=plain, max_epochs=1)
    checkpoint = torch.load(tmp_path / "4.ckpt", weights_only=True)
    assert "runtime_train" not in repr(checkpoint)
    assert len(checkpoint["callbacks"]) == 1


def test_a_trainer_and_its_loader_pickle_after_a_fit(way):
    trainer = lightning.Trainer(max_steps=2, enable_checkpointing=False, **QUIET)
    loader = launch(way)
    trainer.fit(Recorder(), loader)
    assert len(pickle.loads(pickle.dumps(trainer.callbacks))) == len(trainer.callbacks)
    assert lists(pickle.loads(pickle.dumps(loader))) == passes(launch(way), 1)[2:]


def test_the_other_package_has_the_callback_too(tmp_path):
    class Other(Recording, pytorch_lightning.LightningModule):
        def configure_optimizers(self):
            assert self.trainer.estimated_stepping_batches
            return super().configure_optimizers()

    def job(steps, start=None):
        options = {"max_steps": steps, "enable_checkpointing": False, **QUIET}
        trainer, module = pytorch_lightning.Trainer(**options), Other()
        trainer.fit(module, launch("replay"), ckpt_path=start)
        trainer.save_checkpoint(tmp_path / "last.ckpt")
        return module.trained

    if pytorch_lightning.__version__ == "1.9.5":  # as it is at the floors
        with pytest.raises(ImportError, match=r"2\.5\.3 or later, but 1\.9\.5"):
            job(4)
    else:
        assert job(4) + job(9, tmp_path / "last.ckpt") == passes(launch("replay"), 3)


def test_a_prediction_writer_gets_the_indices():
    written = []

    class Writer(BasePredictionWriter):
        def write_on_batch_end(self, trainer, module, prediction, held, *_):
            written.append((indices([prediction])[0], held))

    trainer = lightning.Trainer(callbacks=Writer(), enable_checkpointing=False, **QUIET)
    trainer.predict(Recorder(), launch("replay", 6, shuffle=False))
    assert written == [([0, 1, 2, 3],) * 2, ([4, 5],) * 2]


def test_overfit_batches_repeats_the_first_batch():
    trained = fit("replay", max_epochs=3, overfit_batches=1).trained
    assert indices(trained) == [[0, 1, 2, 3]] * 3


def fabric_job(way, path, steps):
    fabric = lightning.Fabric(accelerator="cpu")
    loader = launch(way, seed=path.exists())
    if way == "replay":
        loader = fabric.setup_dataloaders(loader)
    if path.exists():
        fabric.load(path, {"loader": loader})
    seen = []
    while True:
        for batch in loader:
            seen.append(batch.tolist())
            if len(seen) == steps:
                fabric.save(path, {"loader": loader})
                return seen


@pytest.mark.parametrize("steps", [1, 2, 3, 4])
def test_a_chain_of_resumes_under_fabric_is_exact(tmp_path, way, steps):
    jobs = [fabric_job(way, tmp_path / "saved", steps) for _ in range(12 // steps)]
    assert [batch for job in jobs for batch in job] == passes(launch(way), 4)


class Iterating(Recorder):
    def training_step(self, dataloader_iter):
        batch, index, _ = next(dataloader_iter)
        return super().training_step(batch, index)


def test_a_step_that_fetches_its_own_batch_resumes(tmp_path, way):
    options = {"module": Iterating, "max_epochs": 3}
    whole = fit(way, None, tmp_path, EVERY_STEP, **options).trained
    assert whole == passes(launch(way), 3)
    for path, done in checkpoints(tmp_path):
        assert fit(way, path, seed=1, **options).trained == whole[done:], done


class Counting(lightning.Callback):
    def __init__(self):
        self.seen = []

    def on_train_epoch_start(self, trainer, module):
        self.seen.append(("epoch", trainer.current_epoch))

    def on_train_batch_start(self, trainer, module, batch, index):
        logged_as = trainer.fit_loop.epoch_loop._batches_that_stepped
        self.seen.append((trainer.current_epoch, index, trainer.global_step, logged_as))

    def on_validation_start(self, trainer, module):
        self.seen.append(("validation", trainer.global_step))


@pytest.mark.parametrize("limit", LIMITS)
@pytest.mark.parametrize(
    "when", [EVERY_STEP, EVERY_EPOCH, {"save_on_train_epoch_end": False}], ids=str
)
def test_lightnings_own_counts_and_hooks_go_on_as_if_uninterrupted(
    tmp_path, limit, when
):
    options = {"validate": True, "num_sanity_val_steps": 0, **LIMITS[limit]}
    whole, again = Counting(), Counting()
    fit("replay", None, tmp_path, when, callbacks=[whole], **options)
    fit("replay", tmp_path / "3.ckpt", callbacks=[again], **options)
    assert again.seen == whole.seen[whole.seen.index(("epoch", 1)) :]


def test_a_search_for_the_learning_rate_uses_up_no_epoch(tmp_path, way):
    class Tuned(Recorder):
        lr = 0.1

    trainer = lightning.Trainer(max_epochs=2, default_root_dir=tmp_path, **QUIET)
    module, loader = Tuned(), used(launch(way))
    Tuner(trainer).lr_find(module, loader, num_training=4, update_attr=False)
    module.trained.clear()
    trainer.fit(module, loader)
    assert module.trained == passes(launch(way), 2)


def test_a_checkpoint_that_is_saved_after_an_evaluation_still_resumes(tmp_path, way):
    trainer = lightning.Trainer(max_steps=4, enable_checkpointing=False, **QUIET)
    trainer.fit(Recorder(), launch(way))
    trainer.validate(trainer.lightning_module, launch(way, shuffle=False))
    trainer.save_checkpoint(tmp_path / "late.ckpt")
    resumed = fit(way, tmp_path / "late.ckpt", seed=1, max_steps=9)
    assert resumed.trained == passes(launch(way), 3)[4:]


def test_a_changed_run_is_trained_on_whole_and_resumes(tmp_path):
    options = {"loaders": lambda *_: TorchLoader(changed_run()), "max_steps": 17}
    whole = fit(None, None, tmp_path, EVERY_STEP, **options).trained
    assert whole == [step.batch.tolist() for step in changed_run()]
    for path, done in checkpoints(tmp_path):
        assert fit(None, path, **options).trained == whole[done:], done


def five_steps(*_):
    return TorchLoader(Run(index_loader(), stack, steps=5))


def test_training_ends_with_a_run_and_takes_its_last_step():
    module = fit(None, loaders=five_steps, max_epochs=9, accumulate_grad_batches=3)
    assert module.trained == passes(five_steps(), 2)
    assert (module.trainer.global_step, module.trainer.current_epoch) == (2, 2)


def test_a_run_that_begins_in_mid_epoch_resumes(tmp_path):
    run = Run(index_loader(), stack, epochs=3)[2:]
    options = {"loaders": lambda *_: TorchLoader(run), "max_steps": 7}
    whole = fit(None, None, tmp_path, EVERY_STEP, **options).trained
    assert whole == [step.batch.tolist() for step in run]
    for path, done in checkpoints(tmp_path):
        assert fit(None, path, **options).trained == whole[done:], done
