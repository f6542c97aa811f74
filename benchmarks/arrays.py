"""One shuffled epoch of `(X, y)`, against every peer."""

from pathlib import Path

import torch
from matplotlib.figure import Figure

from runtime_train import Dataset

from .contenders import (
    LIBRARIES,
    gather_alone,
    memory_copy,
    numpy_loop,
    ours,
    random_array,
)
from .timing import duration, heading, race, ratio, row

WORKLOADS = {
    "1,077 x 64 float32, batches of 64": ((1077, 64), "float32", 64),
    "1,000,000 x 16 float32, 256": ((1_000_000, 16), "float32", 256),
    "60,000 x 28 x 28 uint8, 128": ((60_000, 28, 28), "uint8", 128),
    "50,000 x 32 x 32 x 3 uint8, 128": ((50_000, 32, 32, 3), "uint8", 128),
}
OURS, TENSORS = "runtime_train", "runtime_train, CPU tensors"
CHART = Path(__file__).parents[1] / "docs" / "speed.png"


def main():
    results = {name: _race(*workload) for name, workload in WORKLOADS.items()}
    every = list(results.values())
    heading("Arrays", "", *results)
    for name in every[0]:
        row(name, *(duration(times[name]) for times in every))
    row(
        "**Speed-up on the fastest library**",
        *(ratio(_fastest(t), t[OURS]) for t in every),
    )
    row(
        "**The same, as CPU tensors**", *(ratio(_fastest(t), t[TENSORS]) for t in every)
    )
    row(
        "**Speed-up on the NumPy loop**",
        *(ratio(t["NumPy loop"], t[OURS]) for t in every),
    )
    row(
        "**Our time over the memory copy's**",
        *(ratio(t[OURS], t["Memory copy"]) for t in every),
    )
    _draw(results)


def _fastest(times):
    return min(times[name] for name in LIBRARIES)


def _race(shape, dtype, batch_size):
    columns = random_array(shape, dtype), random_array(shape[0], "int64")
    return race(
        {
            OURS: ours(Dataset.of_arrays(columns), batch_size),
            TENSORS: ours(
                Dataset.of_arrays(tuple(map(torch.from_numpy, columns))), batch_size
            ),
            "NumPy loop": numpy_loop(columns, batch_size),
            "`take` alone, with no shuffle": gather_alone(columns, batch_size),
            "Memory copy": memory_copy(columns),
            **{name: make(columns, batch_size) for name, make in LIBRARIES.items()},
        }
    )


def _draw(results):
    names = [OURS, "NumPy loop", *LIBRARIES]
    figure = Figure(figsize=(12, 3.4), layout="constrained")
    panels = figure.subplots(1, len(results), sharey=True)
    for axes, (workload, times) in zip(panels, results.items(), strict=True):
        shares = [times[OURS] / times[name] for name in names]
        bars = axes.barh(
            names, shares, color=["#1f6fb2"] + ["#a9b1ba"] * (len(names) - 1)
        )
        axes.bar_label(
            bars, [duration(times[name]) for name in names], padding=3, fontsize=9
        )
        axes.set(xlim=(0, 1.35 * max(shares)), xticks=[])
        axes.set_title(workload, fontsize=10, loc="left")
        axes.spines[["top", "right", "bottom"]].set_visible(False)
    panels[0].invert_yaxis()
    figure.suptitle(
        "Samples per second in one shuffled epoch (longer is faster), and its time"
    )
    figure.savefig(CHART, dpi=100)
