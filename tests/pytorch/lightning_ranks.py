"""Lightning under `torchrun`, for `test_distributed.py`: train, then validate on unequal parts."""

import sys
from pathlib import Path

import lightning
import torch

from runtime_train import DataLoader, Dataset
from runtime_train.pytorch import TorchLoader, build_dataloader


class Mean(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.w = torch.nn.Parameter(torch.zeros((), dtype=torch.float64))

    def training_step(self, batch):
        return (
            (self.w - batch) ** 2
        ).mean() * self.trainer.train_dataloader.last_step.weight

    def validation_step(self, batch):
        self.log(
            "mean", batch.float().mean(), sync_dist=True, batch_size=float(len(batch))
        )

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), 0.1)


def fit(devices):
    options = {
        "logger": False,
        "enable_checkpointing": False,
        "enable_progress_bar": False,
    }
    trainer, module = (
        lightning.Trainer(accelerator="cpu", devices=devices, max_steps=8, **options),
        Mean(),
    )
    training = TorchLoader(
        DataLoader(Dataset.of_list(range(10)), 3, shuffle=True), idle="fill"
    )
    trainer.fit(
        module, training, build_dataloader(range(9), {"bs": 4, "exact_sharding": True})
    )
    return trainer.global_rank, module.w.item(), trainer.callback_metrics["mean"].item()


if __name__ == "__main__":
    rank, *results = fit(2)
    torch.save(results, Path(sys.argv[1], f"{rank}.pt"))
