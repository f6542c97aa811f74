"""A language model on three corpora, packed and mixed, with gradient accumulation.

2 ranks train and are killed. 3 ranks take over with another number of micro-steps,
and reach the weights of one unbroken process.
"""

import os
import pydoc_data.topics
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import torch
from tiny_transformer import TinyTransformer
from torch import distributed

from runtime_train import (
    DataLoader,
    Dataset,
    Run,
    Shard,
    concat,
    mixture,
    origins,
    pack,
    stack,
)

LENGTH = 96
WEIGHTS = [50, 30, 20]


def corpora() -> dict[str, list[bytes]]:
    """Three texts that come with Python. A document is a line."""
    library = Path(os.__file__).parent
    texts = {
        "reference": "".join(pydoc_data.topics.topics.values()),
        "argparse": (library / "argparse.py").read_text("utf-8"),
        "doctest": (library / "doctest.py").read_text("utf-8"),
    }
    return {
        name: [line.strip().encode()[:LENGTH] for line in text.splitlines()[:3000]]
        for name, text in texts.items()
    }


def make_run(shard: Shard | None = None) -> Run[Any]:
    tokens = [[np.frombuffer(x, np.uint8) for x in each] for each in corpora().values()]
    parts = [pack(Dataset.of_arrays(documents), LENGTH, fill=0) for documents in tokens]
    rows = concat(parts)
    return Run(
        DataLoader(rows, batch_size=10, seed=1),
        stack,
        steps=40,
        sampler=mixture([part.size for part in parts], WEIGHTS),
        counts=[np.count_nonzero(row["position_ids"]) for row in rows],
        shard=shard,
        idle="fill",
    )


def train(run: Run[Any], file: Path, k: int, kill_at: int | None = None) -> None:
    """From the checkpoint in `file`, if there is one, with `k` micro-steps a step."""
    torch.manual_seed(0)
    model = TinyTransformer(LENGTH).double()
    optimizer = torch.optim.SGD(model.parameters(), 0.5, momentum=0.9)
    leads = run.shard is None or run.shard.rank == 0
    if file.exists():
        saved = torch.load(file)
        model.load_state_dict(saved["model"])
        optimizer.load_state_dict(saved["optimizer"])
        run = run.resume(saved["data"]).unwrap()
    if leads:
        print(f"From step {run[0].number}: {run.shard or 'alone'}, k={k}", flush=True)
    forward = torch.nn.parallel.DistributedDataParallel(model) if run.shard else model
    for step in run:
        optimizer.zero_grad()
        for micro in step.split(k):
            batch = {name: torch.from_numpy(x) for name, x in micro.batch.items()}
            (forward(batch) * micro.weight).backward()
        optimizer.step()
        if leads and step.number % 10 == 9:
            state = {"model": model.state_dict(), "optimizer": optimizer.state_dict()}
            torch.save({**state, "data": step.checkpoint()}, file.with_suffix(".draft"))
            file.with_suffix(".draft").replace(file)
        if leads and step.number == kill_at:
            print(f"Killed at step {step.number}", flush=True)
            os.kill(os.getpid(), 9)


def rank_main(file: str, k: str, kill_at: str = "-1") -> None:
    distributed.init_process_group("gloo")
    shard = Shard(distributed.get_rank(), distributed.get_world_size())
    train(make_run(shard), Path(file), int(k), int(kill_at))
    distributed.barrier()
    distributed.destroy_process_group()
    os._exit(0)  # gloo's threads can abort an interpreter that is shutting down


def torchrun(ranks: int, *arguments: object, dies: bool = False) -> None:
    launcher = [sys.executable, "-m", "torch.distributed.run", "--local-addr=127.0.0.1"]
    meeting = ["--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0"]
    job = [f"--nproc-per-node={ranks}", __file__, *map(str, arguments)]
    loopback = {"GLOO_SOCKET_IFNAME": "lo0" if sys.platform == "darwin" else "lo"}
    subprocess.run(
        [*launcher, *meeting, *job],
        env=os.environ | loopback,
        stderr=subprocess.DEVNULL if dies else None,
        check=not dies,
    )


def show_documents(run: Run[Any], number: int) -> None:
    texts = list(corpora().items())
    print(f"Step {number} held:")
    for index in run[number].indices:
        for part, row in origins(run.loader.dataset, index):
            name, documents = texts[part]
            print(f"  {name}, line {row + 1}: {documents[row]!r}")


def main(folder: Path) -> None:
    resumed, unbroken = folder / "resumed.pt", folder / "unbroken.pt"
    torchrun(2, resumed, 2, 25, dies=True)
    torchrun(3, resumed, 4)
    run = make_run()
    train(run, unbroken, k=1)
    ours, theirs = (torch.load(file)["model"] for file in (resumed, unbroken))
    gap = max((ours[name] - theirs[name]).abs().max() for name in ours)
    print(f"Largest difference from the unbroken weights: {gap:.1e}")
    show_documents(run, 25)
    if gap > 1e-9:
        sys.exit("The weights differ.")


if __name__ == "__main__":
    if distributed.is_torchelastic_launched():
        rank_main(*sys.argv[1:])
    else:
        with tempfile.TemporaryDirectory() as scratch:
            main(Path(scratch))
