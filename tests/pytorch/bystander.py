"""A Lightning program with no loader of ours, given a package and a folder.

It runs with our entry points hidden, then as installed, then with our loaders imported.
"""

import importlib.metadata
import sys
from importlib import import_module
from pathlib import Path

import torch
from torch.utils import data

EVERY = importlib.metadata.entry_points
HIDDEN = {"runtime_train"}  # to Lightning, this is the same as not being installed


def entry_points(**selection):
    found = EVERY(**selection)
    if not selection.get("group", "").endswith(".callbacks_factory"):
        return found
    return [each for each in found if each.name not in HIDDEN]


def train_and_resume(package, path):
    lightning = import_module(package)

    class Regression(lightning.LightningModule):
        def __init__(self):
            super().__init__()
            self.model = torch.nn.Sequential(torch.nn.Dropout(), torch.nn.Linear(4, 1))

        def training_step(self, batch, _):
            return self.model(batch).square().mean()

        validation_step = training_step

        def configure_optimizers(self):
            return torch.optim.SGD(self.parameters(), 0.1, momentum=0.5)

    torch.manual_seed(0)
    loader = data.DataLoader(torch.rand(10, 4), 4, shuffle=True)
    start, checkpoints = None, []
    for steps in (4, 8):
        quiet = {"logger": False, "enable_checkpointing": False}
        trainer = lightning.Trainer(max_steps=steps, accelerator="cpu", **quiet)
        trainer.fit(Regression(), loader, loader, ckpt_path=start)
        start = f"{path}.ckpt"
        trainer.save_checkpoint(start)
        checkpoints.append(torch.load(start))
    import_module(package.replace("pytorch_lightning", "lightning_fabric")).Fabric()
    seen = {
        "results": [checkpoints, torch.get_rng_state()],
        "callbacks": [type(each).__name__ for each in trainer.callbacks],
        "modules": [name for name in sys.modules if name.startswith("runtime_train")],
    }
    torch.save(seen, f"{path}.pt")


def main(package, folder):
    importlib.metadata.entry_points = entry_points
    train_and_resume(package, Path(folder, "hidden"))
    HIDDEN.clear()
    train_and_resume(package, Path(folder, "installed"))
    import_module("runtime_train.pytorch")
    train_and_resume(package, Path(folder, "imported"))


if __name__ == "__main__":
    main(*sys.argv[1:])
