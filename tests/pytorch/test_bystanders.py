"""Installing the package changes nothing in a Lightning program that does not use it.

At the floors, `pytorch_lightning` is release 1.9.5.
"""

import pytest
import torch

from proofs_as_tests.model import exact

from ..support import python, script
from . import bystander


@pytest.mark.parametrize("package", ["lightning", "pytorch_lightning"])
def test_a_program_with_no_loader_of_ours_is_unaffected(tmp_path, package):
    python("-m", bystander.__name__, package, tmp_path)
    states = "hidden", "installed", "imported"
    hidden, installed, imported = (torch.load(tmp_path / f"{s}.pt") for s in states)
    assert "Replay" not in hidden["callbacks"]
    assert "Replay" in installed["callbacks"]
    assert installed["modules"] == ["runtime_train_entry_points"]
    assert exact(installed["results"]) == exact(hidden["results"])
    assert exact(imported["results"]) == exact(hidden["results"])


LATE = """
    import sys, lightning, torch

    class Late(lightning.LightningModule):
        def __init__(self):
            super().__init__()
            self.w = torch.nn.Parameter(torch.zeros(()))

        def train_dataloader(self):
            from runtime_train.pytorch import ReplayDataLoader

            return ReplayDataLoader(range(10), 4, True)

        def training_step(self, batch):
            print(self.current_epoch, batch.tolist())
            return self.w * 1

        def configure_optimizers(self):
            return torch.optim.SGD(self.parameters(), 0.1)

    def fit(steps, start=None):
        quiet = {"enable_progress_bar": False, "enable_model_summary": False}
        trainer = lightning.Trainer(max_steps=steps, accelerator="cpu", **quiet)
        trainer.fit(Late(), ckpt_path=start)
        trainer.save_checkpoint(f"{steps}.ckpt")
"""


def test_a_loader_that_is_imported_during_the_fit_resumes(tmp_path):
    first = script(LATE + "    torch.manual_seed(0); fit(4)", cwd=tmp_path)
    later = LATE + "    fit(8, '4.ckpt'); print('whole'); torch.manual_seed(0); fit(8)"
    rest, whole = script(later, cwd=tmp_path).split("whole\n")
    assert first + rest == whole
    assert len(whole.splitlines()) == 8
