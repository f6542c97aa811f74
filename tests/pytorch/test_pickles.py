"""A loader's pickle names stable paths, and opens through `migrate` too."""

import io
import pickle
from itertools import islice

import torch
from torch.utils import data

from runtime_train import migrate
from runtime_train.pytorch import ReplayDataLoader, build_dataloader

from .jobs import WAYS, launch, lists


def test_migrate_opens_a_loader_of_this_release(way):
    loader = launch(way)
    list(loader)
    opened = migrate.load(io.BytesIO(pickle.dumps(loader)))
    assert (type(opened), lists(opened)) == (type(loader), lists(loader))


def test_a_pickle_names_only_these_paths_which_must_therefore_stay():
    named = set()

    class Recording(pickle.Unpickler):
        def find_class(self, module, name):
            named.add(f"{module}.{name}")
            return super().find_class(module, name)

    tensors = data.TensorDataset(torch.arange(9))
    loaders = [
        *map(launch, WAYS),
        build_dataloader(tensors, {}, data.RandomSampler(tensors)),
        ReplayDataLoader(tensors, sampler=data.DistributedSampler(tensors, 2, 0)),
    ]
    for loader in loaders:
        list(islice(loader, 2)), loader.state_dict(), loader.last_step
    Recording(io.BytesIO(pickle.dumps(loaders))).load()
    assert {name for name in named if name.startswith("runtime_train")} == {
        "runtime_train.dataset.Dataset",
        "runtime_train.loader.DataLoader",
        "runtime_train.migrate.restore",
        "runtime_train.pytorch.config._CollateTensors",
        "runtime_train.pytorch.config._Configured",
        "runtime_train.pytorch.loader.TorchLoader",
        "runtime_train.pytorch.replay_loader.ReplayDataLoader",
        "runtime_train.pytorch.sampling._Replayed",
    }
