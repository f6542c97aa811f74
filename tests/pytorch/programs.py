"""What the two stateful tests share: ways to read a loader, and to plant a fault."""

import io

import pytest
from hypothesis import Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import run_state_machine_as_test
from tqdm import tqdm

BARS = st.sampled_from(["none", "shown", "disabled"])
WORKERS = st.sampled_from([0, 0, 0, 0, 0, 2])


def with_bar(batches, bar):
    if bar == "none":
        return batches
    return tqdm(batches, disable=bar == "disabled", file=io.StringIO())


def loop(batches, stop=None, bar="none", body=lambda: None):
    """A `for` that calls `body` at each batch, and breaks after `stop` of them."""
    seen = []
    for batch in with_bar(batches, bar):
        seen.append(batch.tolist())
        body()
        if len(seen) == stop:
            break
    return seen


def look(loader):
    return next(iter(loader)).tolist()


def run(machine, examples, **more):
    limits = settings(max_examples=examples, stateful_step_count=8, **more)
    run_state_machine_as_test(machine, settings=limits)


def assert_caught(machine):
    """The machine's own checks fail, where the loader has a planted fault."""
    with pytest.raises((AssertionError, pytest.fail.Exception)):
        run(machine, 400, phases=[Phase.generate], report_multiple_bugs=False)
