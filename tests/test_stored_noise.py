"""What a release stored resumes with the random numbers that it would have drawn."""

import json
import pickle
from pathlib import Path

import pytest

from .pickles import noise
from .support import script

FOLDERS = sorted(Path(noise.__file__).parent.glob("*/noise"))

pytestmark = pytest.mark.parametrize("folder", FOLDERS, ids=lambda f: f.parent.name)


@pytest.mark.parametrize("name", noise.loaders())
def test_a_stored_state_and_a_stored_loader_give_the_same_noise(folder, name):
    stored = json.loads((folder / "states.json").read_text())[name]
    loader = noise.loaders()[name]
    loader.load_state_dict(stored["state"])
    opened = pickle.loads((folder / f"{name}.pickle").read_bytes())
    for each in (loader, opened):
        assert [*map(noise.plain, each), *noise.rest(each)] == stored["batches"]


def test_prefetching_in_processes_gives_the_same_noise(folder):
    code = "from tests.pickles import noise; print(noise.prefetched())"
    stored = json.loads((folder / "prefetched.json").read_text())
    assert script(code) == f"{stored}\n"
