"""Accelerate's `save_state` and `load_state`."""

from accelerate import Accelerator

from proofs_as_tests import model
from runtime_train.pytorch import TorchLoader

from .jobs import index_loader, lists


def launch():
    accelerator, loader = Accelerator(cpu=True), TorchLoader(index_loader())
    assert accelerator.prepare(loader) is loader
    accelerator.register_for_checkpointing(loader)
    return accelerator, loader


def test_resumed_equals_uninterrupted(tmp_path):
    accelerator, loader = launch()
    for done, _ in enumerate((batch for _ in range(2) for batch in loader), 1):
        accelerator.save_state(tmp_path / str(done))
    for done in range(1, 7):
        accelerator, loader = launch()
        accelerator.load_state(tmp_path / str(done))
        assert (
            lists(loader) + lists(loader)
            == model.epochs(index_loader(), 4)[done : done // 3 * 3 + 6]
        )
