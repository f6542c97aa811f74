"""Timing contenders in turns, so that a slow moment falls on all of them."""

import statistics
import time
from collections import deque

ROUNDS = 21
BUDGET = (
    2.0  # seconds: a contender that has used this much sits out the remaining rounds
)
SHORTEST = 0.01  # seconds: a quicker contender is called several times in a turn


def race(contenders):
    """The median seconds of one call of each contender, after a call to warm up."""
    calls, spent, turns = {}, {}, {name: [] for name in contenders}
    for name, run in contenders.items():
        spent[name] = _seconds(run, 1)
        calls[name] = (
            1 if spent[name] > BUDGET else int(SHORTEST / _seconds(run, 1)) + 1
        )
        if (
            spent[name] > 3 * BUDGET
        ):  # too slow to call again, and too slow for warmth to matter
            turns[name].append(spent[name])
    for _ in range(ROUNDS):
        for name, run in contenders.items():
            if spent[name] < BUDGET or (
                len(turns[name]) < 3 and spent[name] < 3 * BUDGET
            ):
                seconds = _seconds(run, calls[name])
                spent[name] += seconds
                turns[name].append(seconds / calls[name])
    return {name: statistics.median(seconds) for name, seconds in turns.items()}


def _seconds(run, calls):
    start = time.perf_counter()
    for _ in range(calls):
        run()
    return time.perf_counter() - start


def drain(batches):
    deque(batches, maxlen=0)


def duration(seconds):
    unit, scale = (
        ("s", 1) if seconds >= 1 else ("ms", 1e3) if seconds >= 1e-3 else ("µs", 1e6)
    )
    return f"{float(f'{seconds * scale:.3g}'):g} {unit}"


def ratio(theirs, ours):
    return f"{float(f'{theirs / ours:.3g}'):,g}x"


def heading(title, *columns):
    print(f"\n### {title}\n")
    row(*columns)
    row(*["---"] * len(columns))


def row(*cells):
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def versus_heading(title):
    heading(title, "Workload", "Ours", "Other", "Its time", "Speed-up")


def versus(workload, ours, others):
    """One row: ours against the fastest of the others."""
    times = race({"ours": ours, **others})
    best = min(others, key=times.get)
    row(
        workload,
        duration(times["ours"]),
        best,
        duration(times[best]),
        ratio(times[best], times["ours"]),
    )
