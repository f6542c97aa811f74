"""What any release pickled opens in this one, and new pickles name stable paths."""

import io
import json
import pickle
import pickletools
import shutil
import sys
from pathlib import Path

import attrs
import numpy as np
import pytest
import torch

from proofs_as_tests.model import exact
from runtime_train import DataLoader, Dataset, Run, Shard, migrate, stack
from runtime_train._base import stored
from runtime_train.pytorch import ReplayDataLoader, TorchLoader

from .pickles import rarer, values

FOLDER = Path(values.__file__).parent
MUTABLE = TorchLoader, ReplayDataLoader
RELEASES = sorted(path.name for path in FOLDER.glob("[0-9]*"))
STORED = [(path.parent.name, path.stem) for path in sorted(FOLDER.glob("*/*.pickle"))]


def contents(value):
    if isinstance(value, MUTABLE):
        return exact([*value, *value])
    if isinstance(value, Run):
        return [contents(step) for step in value]
    if hasattr(value, "checkpoint"):
        place = value.number, value.indices, value.seed, value.weight
        return exact([place, value.batch, value.checkpoint()])
    if hasattr(value, "weight"):
        return exact([value.indices, value.seed, value.weight, value.batch])
    if isinstance(value, DataLoader):
        return exact(value.epoch().unwrap()[1])
    if isinstance(value, Shard | list):
        return value
    return exact([x.toarray() if hasattr(x, "toarray") else x for x in value])


@pytest.mark.parametrize(("release", "name"), STORED)
def test_a_stored_pickle_gives_the_same_samples(release, name, monkeypatch):
    monkeypatch.chdir(FOLDER / release)
    opened = migrate.load(f"{name}.pickle")
    expected = values.everything()[name]
    assert type(opened) is type(expected)
    again = pickle.loads(pickle.dumps(opened))
    assert isinstance(opened, MUTABLE) or opened == again == expected
    assert contents(opened) == contents(again) == contents(expected)


@pytest.mark.parametrize(
    "path", sorted(FOLDER.glob("*/rarer/*.pickle")), ids=lambda path: path.stem
)
def test_a_rarer_stored_pickle_gives_the_same_samples(path, monkeypatch):
    monkeypatch.chdir(path.parent)
    opened, expected = migrate.load(path), rarer.MAKERS[path.stem]()
    assert type(opened) is type(expected)
    assert opened == pickle.loads(pickle.dumps(opened)) == expected
    assert contents(opened) == contents(expected)


def test_every_stored_name_has_a_fixture():
    pickles = [path.read_bytes() for path in FOLDER.glob("**/*.pickle")]
    words = {word for each in pickles for _, word, _ in pickletools.genops(each)}
    assert stored._MAKERS.keys() - words == set()


@pytest.mark.parametrize("release", RELEASES)
def test_a_run_inside_a_pytorch_checkpoint_opens(release):
    path = FOLDER / release / "run.pt"
    opened = torch.load(path, pickle_module=migrate, weights_only=False)
    assert contents(opened["run"]) == contents(values.runs()["run"])


@pytest.mark.parametrize("release", RELEASES[1:])  # 0.1.0's are in `checkpoints/`
def test_a_stored_checkpoint_accepts_its_data_and_resumes(release, monkeypatch):
    monkeypatch.chdir(FOLDER / release)
    runs = values.every_run()
    for name, each in json.loads(Path("checkpoints.json").read_text()).items():
        rest = runs[name].resume(each["saved"]).unwrap()
        assert list(rest[0].indices) == each["next"], name


def test_pickles_name_only_stable_paths(monkeypatch, tmp_path):
    shutil.copy(FOLDER / RELEASES[0] / "rows.npy", tmp_path)
    monkeypatch.chdir(tmp_path)
    named = set()

    class Recording(pickle.Unpickler):
        def find_class(self, module, name):
            named.add(f"{module}.{name}")
            return super().find_class(module, name)

    everything = [x for x in values.everything().values() if not isinstance(x, MUTABLE)]
    Recording(io.BytesIO(pickle.dumps(everything))).load()
    assert {name for name in named if name.startswith("runtime_train")} == {
        "runtime_train.dataset.Dataset",
        "runtime_train.loader.DataLoader",
        "runtime_train.migrate.restore",
        "runtime_train.pytorch.seeded",
        "runtime_train.result.Err",
        "runtime_train.result.Ok",
    }


def test_a_pickle_from_a_later_release_asks_for_an_upgrade():
    with pytest.raises(ValueError, match=r"'hologram'.*upgrade runtime_train"):
        migrate.restore("hologram", {})


def large_datasets():
    x = np.arange(2**22, dtype=np.float32).reshape(-1, 256)  # 16 MB, 1 KB a row
    columns = Dataset.of_arrays(x)
    return {
        "columns": columns,
        "shuffled": columns.shuffle(1)[1],
        "list": Dataset.of_list(x),
        "chain": Dataset.of_list(x[:9000]).append(columns[9000:]),
    }


@pytest.mark.parametrize("name", large_datasets())
def test_a_few_rows_or_one_step_pickle_at_about_their_own_size(name):
    dataset = large_datasets()[name]
    few = dataset.take([5, 16_000, 5, *range(8997, 9004)])
    run = Run(DataLoader(dataset, 10, True), stack, counts=np.arange(len(dataset)))
    step = attrs.evolve(run, shard=Shard(1, 2))[7]
    for value in (few, step, step.split(2)[1]):
        saved = pickle.dumps(value)
        assert sys.getsizeof(saved) < 14_000
        assert pickle.loads(saved) == value
    opened = pickle.loads(pickle.dumps(step))
    assert contents(opened) == contents(step)
    assert opened.split(3) == step.split(3)
    assert exact(opened.padded()) == exact(step.padded())
