"""A language model on packed and mixed corpora, whose run is changed under way.

2 ranks train and are killed. 3 ranks take over with changes that the first launch knew
nothing of, and reach the weights of one unbroken process that had them from the start.
"""

import os
import pydoc_data.topics
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path
from typing import Any

import attrs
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
EOS = 256  # the other tokens are bytes
IGNORED = -100  # the label that PyTorch's losses leave out
KILLED_AT = 25


def corpora() -> dict[str, list[bytes]]:
    """Four texts that come with Python. A document is a paragraph."""
    library = Path(os.__file__).parent
    texts = {"reference": "".join(pydoc_data.topics.topics.values())}
    for name in ("argparse", "doctest", "difflib"):
        texts[name] = (library / f"{name}.py").read_text("utf-8")
    return {
        name: [each.strip().encode() for each in text.split("\n\n")[:500]]
        for name, text in texts.items()
    }


def tokenized(document: bytes) -> dict[str, Any]:
    """The first word is the prompt, which the model reads but is not trained on."""
    ids = np.array([*document, EOS])
    labels = ids.copy()
    labels[: document.find(b" ") + 1] = IGNORED
    return {"input_ids": ids, "labels": labels}


def packed(documents: list[bytes]) -> Dataset[Any]:
    fill = {"input_ids": 0, "labels": IGNORED}
    return pack(Dataset(map(tokenized, documents)), LENGTH, fill, overflow="split")


def labelled_tokens(rows: Dataset[Any]) -> list[int]:
    """Nothing predicts the first token of a document, or of a piece of one."""
    return [np.sum((r["labels"] != IGNORED) & (r["position_ids"] > 0)) for r in rows]


def make_run(changed: bool, shard: Shard | None = None) -> Run[Any]:
    parts = [packed(documents) for documents in corpora().values()]
    rows = concat(parts[:3])
    run = Run(
        DataLoader(rows, batch_size=10, seed=1),
        stack,
        steps=40,
        sampler=mixture(parts[:3], [50, 30, 20]),
        counts=labelled_tokens(rows),
        shard=shard,
        idle="fill",
    )
    if not changed:
        return run
    bad_row = attrs.evolve(run, shard=None)[KILLED_AT].indices[0]
    rows = concat(parts)
    return (
        run.then(20, without=[bad_row])  # the last checkpoint has 20 steps done
        .then(28, batch_size=16)
        .then(
            32,
            dataset=rows,
            sampler=mixture(parts, [25, 25, 25, 25]),
            counts=labelled_tokens(rows),
        )
    )


def train(run: Run[Any], file: Path, k: int, kill_at: int | None = None) -> None:
    """From the checkpoint in `file`, if there is one, with `k` micro-steps a step."""
    torch.manual_seed(0)
    model = TinyTransformer(EOS + 1, LENGTH).double()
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


def rank_main(file: str, launch: str) -> None:
    distributed.init_process_group("gloo")
    shard = Shard(distributed.get_rank(), distributed.get_world_size())
    if launch == "first":
        train(make_run(False, shard), Path(file), k=2, kill_at=KILLED_AT)
    else:
        train(make_run(True, shard), Path(file), k=4)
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
    names, step, rows = list(corpora()), run[number], run.dataset_at(number)
    held = Counter(names[origins(rows, i)[0].part] for i in step.indices)
    print(f"Step {number} held {held.total()} rows: {dict(sorted(held.items()))}")


def main(folder: Path) -> None:
    resumed, unbroken = folder / "resumed.pt", folder / "unbroken.pt"
    torchrun(2, resumed, "first", dies=True)
    torchrun(3, resumed, "second")
    run = make_run(changed=True)
    train(run, unbroken, k=1)
    ours, theirs = (torch.load(file)["model"] for file in (resumed, unbroken))
    gap = max((ours[name] - theirs[name]).abs().max() for name in ours)
    print(f"Largest difference from the unbroken weights: {gap:.1e}")
    for number in (KILLED_AT - 1, KILLED_AT, 28, 32):
        show_documents(run, number)
    if gap > 1e-9:
        sys.exit("The weights differ.")


if __name__ == "__main__":
    if distributed.is_torchelastic_launched():
        rank_main(*sys.argv[1:])
    else:
        with tempfile.TemporaryDirectory() as scratch:
            main(Path(scratch))
