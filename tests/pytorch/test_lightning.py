"""Lightning, resumed from any checkpoint, trains on what it would have."""

import lightning
import pytest
import torch
from lightning.pytorch.callbacks import ModelCheckpoint

from proofs_as_tests import model
from runtime_train.pytorch import TorchLoader

from .jobs import index_loader

pytestmark = pytest.mark.filterwarnings("ignore")

BATCHES = model.epochs(index_loader(), 4)


class Recorder(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.w, self.trained, self.validated = (
            torch.nn.Parameter(torch.zeros(())),
            [],
            [],
        )

    def training_step(self, batch, _):
        self.trained.append(batch.tolist())
        return (self.w - batch.float().mean()) ** 2

    def validation_step(self, batch, _):
        self.validated.append(batch.tolist())

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), 0.1, momentum=0.5)


def fit(start=None, save=None, validate=False, **options):
    quiet = {
        "logger": False,
        "enable_progress_bar": False,
        "enable_model_summary": False,
    }
    trainer = lightning.Trainer(
        accelerator="cpu",
        callbacks=save,
        enable_checkpointing=bool(save),
        **quiet,
        **options,
    )
    module, validation = (
        Recorder(),
        TorchLoader(index_loader(shuffle=False)) if validate else None,
    )
    trainer.fit(module, TorchLoader(index_loader()), validation, ckpt_path=start)
    return module


def saver(folder, **when):
    return ModelCheckpoint(
        folder, "{step}", auto_insert_metric_name=False, save_top_k=-1, **when
    )


@pytest.mark.parametrize("validate", [False, True])
@pytest.mark.parametrize("limit", [{"max_epochs": 4}, {"max_steps": 12}])
@pytest.mark.parametrize(
    ("when", "every"), [({"every_n_train_steps": 1}, 1), ({"every_n_epochs": 1}, 3)]
)
def test_resumed_equals_uninterrupted(tmp_path, limit, when, every, validate):
    whole = fit(save=saver(tmp_path, **when), validate=validate, **limit)
    assert whole.trained == BATCHES
    for done in range(every, 12, every):
        resumed = fit(tmp_path / f"{done}.ckpt", validate=validate, **limit)
        assert (resumed.trained, resumed.w) == (BATCHES[done:], whole.w), done


@pytest.mark.parametrize("when", [{"every_n_train_steps": 1}, {"every_n_epochs": 1}])
@pytest.mark.parametrize(
    "stops", [[3], [4], [5], [2, 7], [3, 4], [3, 6], [4, 5], [4, 6, 7], range(1, 12)]
)
def test_a_run_stopped_by_max_steps_goes_on_exactly(tmp_path, stops, when):
    trained, start = [], None
    for stop in [*stops, 12]:
        trained += fit(
            start, saver(tmp_path / str(stop), **when), max_steps=stop
        ).trained
        start = tmp_path / str(stop) / f"{stop}.ckpt"
    assert trained == BATCHES


def test_with_max_epochs_alone_a_second_restart_can_miss_the_loader_and_repeat_its_epoch(
    tmp_path,
):
    """Lightning's fault, which `docs/pytorch.md` warns of: it does not call `load_state_dict`."""
    fit(save=saver(tmp_path / "a", every_n_train_steps=1), max_epochs=4)
    fit(
        tmp_path / "a" / "3.ckpt",
        saver(tmp_path / "b", every_n_train_steps=1),
        max_epochs=4,
    )
    assert fit(tmp_path / "b" / "5.ckpt", max_epochs=4).trained == BATCHES[3:]
    assert fit(tmp_path / "b" / "5.ckpt", max_steps=12).trained == BATCHES[5:]


def test_the_sanity_check_and_limit_train_batches_lose_and_repeat_nothing(tmp_path):
    limits = {"max_epochs": 4, "limit_train_batches": 2}
    whole = fit(
        save=saver(tmp_path, every_n_epochs=1),
        validate=True,
        num_sanity_val_steps=2,
        **limits,
    )
    validation = model.epochs(index_loader(shuffle=False), 1)
    assert whole.trained == [
        batch for number, batch in enumerate(BATCHES) if number % 3 < 2
    ]
    assert whole.validated == validation[:2] + 4 * validation
    assert fit(tmp_path / "4.ckpt", **limits).trained == whole.trained[4:]


def test_resuming_under_limit_train_batches_is_exact_inside_an_epoch_and_repeats_nothing_at_its_end(
    tmp_path,
):
    limits = {"max_epochs": 4, "limit_train_batches": 2}
    whole = fit(save=saver(tmp_path, every_n_train_steps=1), **limits)
    assert fit(tmp_path / "3.ckpt", **limits).trained == whole.trained[3:]
    # The loader gets the same calls as after a stop by `max_steps`, so it finishes that epoch.
    assert fit(tmp_path / "4.ckpt", **limits).trained == BATCHES[5:8]
