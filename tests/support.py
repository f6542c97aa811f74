"""What several test modules share."""

import os
import subprocess
import sys
import textwrap
from pathlib import Path

from runtime_train import DataLoader, Dataset, stack
from runtime_train._storage.batches import gathers
from runtime_train._storage.view import view_of

ROOT = Path(__file__).parents[1]


class Counting:
    """A source of `0 .. size-1` that records what is read."""

    def __init__(self, size):
        self.size, self.reads = size, []

    def __len__(self):
        return self.size

    def __getitem__(self, index):
        self.reads.append(index)
        return index


def python(*arguments, cwd=ROOT, check=True, **environment):
    """Run a new interpreter that can import the project."""
    done = subprocess.run(
        [sys.executable, *map(str, arguments)],
        cwd=cwd,
        env={**os.environ, "PYTHONPATH": str(ROOT), **environment},
        capture_output=True,
        text=True,
        timeout=300,
    )
    assert not (check and done.returncode), done.stdout + done.stderr
    return done


def torchrun(ranks, *arguments, **options):
    loopback = (
        "--rdzv-backend=c10d",
        "--rdzv-endpoint=127.0.0.1:0",
        "--local-addr=127.0.0.1",
    )
    interface = "lo0" if sys.platform == "darwin" else "lo"
    launcher = "-m", "torch.distributed.run", f"--nproc-per-node={ranks}", *loopback
    return python(*launcher, *arguments, GLOO_SOCKET_IFNAME=interface, **options)


def script(code, *arguments, **options):
    return python("-c", textwrap.dedent(code), *arguments, **options).stdout


def is_gathered(dataset, collate=stack):
    """Whether batches are built from whole columns, not sample by sample."""
    return gathers(view_of(dataset), collate)


def whole(data, collate=stack):
    """One batch of all of a dataset, or of what `of_arrays` makes one of."""
    dataset = data if isinstance(data, Dataset) else Dataset.of_arrays(data)
    return DataLoader(dataset, dataset.size).epoch_collate(collate).unwrap()[1][0]


def notes(raised):
    return "\n".join(raised.value.__notes__)
