"""Lean's commands, and the process that runs programs on the model."""

import json
import subprocess
from contextlib import contextmanager


def lake(project, *arguments):
    """What `lake` prints. A failure fails the test, with Lean's messages."""
    done = subprocess.run(
        ["lake", *arguments], cwd=project, capture_output=True, encoding="utf-8"
    )
    if done.returncode:
        raise RuntimeError(f"lake {arguments} failed:\n{done.stdout}{done.stderr}")
    return done.stdout


@contextmanager
def running_model(project):
    """A function from a program to its answers. One Lean process serves every call."""
    lake(project, "build", "Model")
    with subprocess.Popen(
        ["lake", "env", "lean", "--run", "Server.lean"],
        cwd=project,
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        encoding="utf-8",
    ) as process:

        def answers(program):
            request = [{name: fields} if fields else name for name, fields in program]
            line = json.dumps(request, ensure_ascii=False)
            print(line, file=process.stdin, flush=True)
            reply = process.stdout.readline()
            if not reply.startswith("["):
                raise RuntimeError(f"Lean gave no answers to {line}: {reply}")
            return json.loads(reply)

        yield answers
