"""Real ranks on loopback that die, restart or end out of step."""

import os
import socket
import subprocess
import sys
from contextlib import ExitStack

import pytest
import torch

from ..support import ROOT
from . import restarting


@pytest.fixture
def start():
    """Starts a process with more environment, and ends it after the test."""
    interface = "lo0" if sys.platform == "darwin" else "lo"
    common = os.environ | {"PYTHONPATH": str(ROOT), "GLOO_SOCKET_IFNAME": interface}
    with ExitStack() as stack:

        def start(*arguments, **environment):
            command = [sys.executable, "-m", *map(str, arguments)]
            more = {name: str(value) for name, value in environment.items()}
            process = subprocess.Popen(command, cwd=ROOT, env=common | more)
            stack.enter_context(process)
            stack.callback(process.terminate)
            return process

        yield start


@pytest.fixture
def port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def test_two_agents_resume_to_the_unbroken_weight_after_a_worker_dies(
    start, port, tmp_path
):
    launcher = "torch.distributed.run", "--nnodes=2", "--max-restarts=3"
    rendezvous = "--rdzv-backend=c10d", f"--rdzv-endpoint=127.0.0.1:{port}"
    job = "--local-addr=127.0.0.1", "--module", restarting.__name__, "elastic", tmp_path
    agents = [start(*launcher, *rendezvous, *job, AGENT=agent) for agent in range(2)]
    assert [agent.wait(120) for agent in agents] == [0, 0]
    counts, attempts, resumed, unbroken = zip(
        *(torch.load(tmp_path / f"{agent}.pt") for agent in range(2)), strict=True
    )
    assert counts[0] != counts[1]
    assert min(attempts) > 1  # so the store held the keys of the first
    assert resumed == unbroken


def test_inference_finishes_after_the_rank_that_hosts_the_store(start, port, tmp_path):
    job = restarting.__name__, "inference", tmp_path
    address = {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": port, "WORLD_SIZE": 2}
    first, second = (start(*job, RANK=rank, **address) for rank in range(2))
    assert first.wait(120) == 0
    (tmp_path / "ended").touch()
    assert second.wait(120) == 0
    assert torch.load(tmp_path / "1.pt") == [[1, 3, 5]] * 3
