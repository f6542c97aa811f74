"""On real releases below the floors, the first use names both versions.

`make test-oldest` runs this file, with those releases first on the path.
"""

import re
from importlib import import_module

import numpy as np
import pytest

from runtime_train import Dataset, stack
from runtime_train._base.floors import FLOORS

from .pytorch.jobs import WAYS, launch

pytestmark = pytest.mark.filterwarnings("ignore")


def is_refused(library):
    found = import_module(library).__version__
    message = f"needs {library} {FLOORS[library]} or later, but {found} is installed"
    return pytest.raises(ImportError, match=re.escape(message))


DATA = {
    "datasets": lambda datasets: datasets.Dataset.from_dict({"a": [1]}),
    "jax": lambda jax: jax.numpy.arange(2),
    "polars": lambda polars: polars.DataFrame({"a": [1]}),
    "pyarrow": lambda pyarrow: pyarrow.table({"a": [1]}),
    "scipy": lambda scipy: scipy.sparse.eye_array(2),
    "tensordict": lambda tensordict: tensordict.TensorDict(a=np.ones(2), batch_size=2),
    "zarr": lambda zarr: zarr.zeros(2),
}


@pytest.mark.parametrize("library", DATA)
def test_an_old_librarys_data_is_refused(library):
    given = DATA[library](import_module(library))
    with is_refused(library):
        Dataset.of_arrays(given)


@pytest.mark.parametrize("library", ["jax", "scipy", "tensordict"])
def test_so_are_its_samples_in_a_collate(library):
    sample = DATA[library](import_module(library))
    with is_refused(library):
        stack([sample])


def test_other_data_is_served_beside_old_libraries():
    for library in DATA:
        import_module(library)
    assert stack(Dataset.of_arrays(np.arange(2)).to_list()).unwrap().tolist() == [0, 1]


def test_old_hypothesis_is_refused():
    with is_refused("hypothesis"):
        import_module("runtime_train.testing")


def test_old_transformers_is_refused_at_once():
    with is_refused("transformers"):
        import_module("runtime_train.pytorch.transformers")


@pytest.mark.parametrize("way", WAYS)
def test_a_fit_under_old_lightning_is_refused_before_its_first_step(way):
    from .pytorch.test_lightning import Recorder, fit

    class Untrained(Recorder):
        def training_step(self, batch):
            pytest.fail("it trained")

    with is_refused("lightning"):
        fit(way, module=Untrained, max_epochs=2, limit_train_batches=2)


def test_old_fabric_is_refused():
    fabric = import_module("lightning").Fabric(accelerator="cpu")
    with is_refused("lightning"):
        list(fabric.setup_dataloaders(launch("replay")))


@pytest.mark.parametrize("way", WAYS)
def test_old_ignite_is_refused(way):
    engine = import_module("ignite.engine").Engine(lambda engine, batch: None)
    with is_refused("ignite"):
        engine.run(launch(way))


@pytest.mark.parametrize("way", WAYS)
def test_old_accelerate_is_refused_once_it_is_in_use(way):
    accelerate = import_module("accelerate")
    assert len(list(launch(way))) == 3
    accelerator = accelerate.Accelerator(cpu=True)
    with is_refused("accelerate"):
        list(accelerator.prepare(launch(way)))
    accelerate.state.AcceleratorState._reset_state(reset_partial_state=True)
    accelerate.state.GradientState._reset_state()
