"""Runs the suites and prints their tables as Markdown."""

import argparse
import importlib
import os
import platform
from importlib.metadata import version

SUITES = [
    "parallel",
    "pytorch",
    "arrays",
    "samples",
    "tables",
    "runs",
    "shapes",
    "everyday",
    "operations",
    "language",
    "scale",
]

parser = argparse.ArgumentParser(prog="python -m benchmarks")
parser.add_argument(
    "suites",
    nargs="*",
    metavar="SUITE",
    help=f"any of {', '.join(SUITES)}; all by default",
)
chosen = parser.parse_args().suites or SUITES
if unknown := set(chosen) - set(SUITES):
    parser.error(f"no suite named {', '.join(unknown)}")

packages = ", ".join(f"{name} {version(name)}" for name in ("numpy", "torch", "jax"))
print(
    f"{platform.machine()}, {os.cpu_count()} cores, "
    f"Python {platform.python_version()}, {packages}"
)
for suite in chosen:
    importlib.import_module(f"benchmarks.{suite}").main()
