"""On real releases below the floors, the first use names both versions.

`make test-oldest` runs this file, with those releases first on the path.
"""

import re
from importlib import import_module

import numpy as np
import pytest

from runtime_train import Dataset, stack
from runtime_train._base.floors import FLOORS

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
