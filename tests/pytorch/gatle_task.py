"""Every module that a gatle-ignite config names, in one."""

import torch
from gatle_ignite import BaseTrainer, base_config

from runtime_train.pytorch import build_dataloader

from .jobs import Noisy


class Labelled(Noisy):
    classes = "ab"


def get_ds(ds_params, transform=None):
    dataset = Labelled(ds_params["size"])
    return build_dataloader(dataset, ds_params), {"length": len(dataset)}


class Model(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.w = torch.nn.Parameter(torch.zeros(()))
        self.seen = {True: [], False: []}

    def forward(self, x):
        self.seen[self.training].append(x.tolist())
        return (self.w - x.float()) ** 2


class Trainer(BaseTrainer):
    def prep_batch(self, batch, split="train", **_):
        return {"model_input": {"x": batch}}

    def build_criterion(self):
        self.criterion = lambda y_pred, *_, **__: (y_pred.mean(), {})


def fit(folder, **settings):
    """The batches trained on, and those validated on."""
    cfg = base_config()
    cfg.name, cfg.save_dir, cfg.logger_name = "job", str(folder), []
    cfg.main_runner = cfg.model_name = cfg.criterion_name = __name__
    cfg.train_ds_name = cfg.valid_ds_name = __name__
    cfg.train_ds_params = {"size": 9, "bs": 4, "shuffle": True, "sampler_params": {}}
    cfg.valid_ds_params = {"size": 5, "bs": 4}
    cfg.optimizer_name, cfg.optimizer_params = (
        "gatle_ignite.optimizers.sgd",
        {"lr": 0.1},
    )
    cfg.amp_dtype = "fp32"
    cfg.auto_model_params = {"sync_bn": False}
    cfg.update(settings)
    trainer = Trainer(0, cfg).fit()
    assert trainer.dls["train"].dataset.classes == "ab"
    seen = getattr(trainer.model, "module", trainer.model).seen
    return seen[True], seen[False]
