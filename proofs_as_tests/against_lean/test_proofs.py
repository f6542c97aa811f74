"""Lean accepts the proofs, and they rest on its three standard axioms alone."""

import re

import pytest

from ..theorems import PROJECT, SOURCES, THEOREMS
from .process import lake

STANDARD = {"propext", "Classical.choice", "Quot.sound"}
MODULES = [
    ".".join(path.relative_to(PROJECT).with_suffix("").parts) for path in SOURCES
]


def further_axioms(folder, theorems, declarations=""):
    """The theorems that need more than the standard axioms, by `#print axioms`."""
    lines = [f"import {module}" for module in MODULES]
    lines += ["open Dataset DataLoader Shard", declarations]
    lines += [f"#print axioms {name}" for name in theorems]
    script = folder / "Axioms.lean"
    script.write_text("\n".join(lines), "utf-8")
    lake(PROJECT, "build")
    reports = re.findall(
        r"does not depend on any axioms|depends on axioms: \[([^]]*)\]",
        lake(PROJECT, "env", "lean", script),
    )
    return {
        name: further
        for name, report in zip(theorems, reports, strict=True)
        if (further := set(report.replace(",", " ").split()) - STANDARD)
    }


def test_lean_is_the_pinned_version():
    pinned = (PROJECT / "lean-toolchain").read_text().strip().partition(":v")[2]
    assert f"version {pinned}," in lake(PROJECT, "env", "lean", "--version")


def test_every_theorem_is_proved_from_the_standard_axioms(tmp_path):
    assert further_axioms(tmp_path, THEOREMS) == {}


@pytest.mark.parametrize("proof", ["sorry", "by native_decide", "assumed"])
def test_a_shortcut_is_found_even_in_a_private_step(proof, tmp_path):
    declarations = f"""
axiom assumed : lcgNext 0 = 12345
private theorem step : lcgNext 0 = 12345 := {proof}
theorem planted : 12345 = lcgNext 0 := step.symm
"""
    found = further_axioms(tmp_path, ["size_map", "planted"], declarations)
    assert list(found) == ["planted"]
