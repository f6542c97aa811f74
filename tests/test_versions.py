"""The table of floors, the extras, the check and the oldest lane's pins agree."""

import re
import sys
import tomllib
from types import SimpleNamespace

import pytest
from packaging.requirements import Requirement
from packaging.version import Version

from runtime_train._base.floors import FLOORS, require_floor

from .support import ROOT, python

PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())
ROW = r"^\| `(\S+)` \| (.*) \| ([\d.]+) \| ?`?(\w*)`? \|$"
TABLE = re.findall(ROW, (ROOT / "docs" / "versions.md").read_text(), re.MULTILINE)
FLOOR_OF = {library: Version(floor) for library, _, floor, _ in TABLE}


def versions(lines):
    """Each library with the one version that its line names."""
    wanted = [Requirement(line) for line in lines if line and line[0] != "#"]
    return {
        each.name: Version(bound.version) for each in wanted for bound in each.specifier
    }


def pins(lane):
    return versions((ROOT / f"constraints-{lane}.txt").read_text().splitlines())


def test_the_check_has_the_tables_floors():
    unchecked = {"numpy", "attrs", "toolz", "pandas", "h5py"}
    assert {
        name: floor
        for library, names, floor, _ in TABLE
        for name in re.findall(r"\w+", names)
        if library not in unchecked
    } == FLOORS


def test_the_dependencies_and_the_extras_have_the_tables_floors():
    needed = versions(PROJECT["project"]["dependencies"])
    assert needed == {library: FLOOR_OF[library] for library in needed}
    extras = PROJECT["project"]["optional-dependencies"]
    assert {extra: versions(lines) for extra, lines in extras.items()} == {
        extra: {library: FLOOR_OF[library]} for library, _, _, extra in TABLE if extra
    }


def test_the_oldest_lane_pins_every_floor():
    assert {library: pins("oldest").get(library) for library in FLOOR_OF} == FLOOR_OF


def test_what_is_tested_as_too_old_is_below_its_floor():
    old = versions(PROJECT["dependency-groups"]["too-old"])
    del old["jaxlib"], old["pyarrow-hotfix"]  # which the others need
    assert [name for name in old if old[name] >= FLOOR_OF[name]] == []


@pytest.mark.parametrize("lane", ["3.14", "oldest"])
def test_conda_installs_the_pytorch_that_a_lane_pins(lane):
    recipe = rf"--prefix \./\.venv-{lane} .*pytorch={pins(lane)['torch']}="
    assert re.search(recipe, (ROOT / "Makefile").read_text())


def check_torch(version, monkeypatch):
    monkeypatch.setitem(sys.modules, "torch", SimpleNamespace(__version__=version))
    return require_floor.__wrapped__("torch")


@pytest.mark.parametrize("found", ["2.6", "2.6.0a0+ecf3bae", "2.10.0+cpu", "3.0", None])
def test_a_version_from_the_floor_up_passes(found, monkeypatch):
    assert check_torch(found, monkeypatch) is None


@pytest.mark.parametrize("found", ["2.5.1+cu124", "1.13.1"])
def test_below_the_floor_the_error_names_both_versions(found, monkeypatch):
    message = f"needs torch 2.6 or later, but {found} is installed"
    with pytest.raises(ImportError, match=re.escape(message)):
        check_torch(found, monkeypatch)


def test_the_loaders_refuse_an_old_pytorch():
    code = "import torch; torch.__version__ = '2.5.1'; import runtime_train.pytorch"
    assert "torch 2.6 or later, but 2.5.1" in python("-c", code, check=False).stderr
