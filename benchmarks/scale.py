"""How time and memory grow with the samples and the epochs."""

import tracemalloc

from runtime_train import DataLoader, Dataset, Run, stack

from .contenders import ours, random_array
from .timing import drain, duration, heading, race, ratio, row


def main():
    datasets = {
        n: Dataset.of_arrays((random_array((n, 16)), random_array(n, "int64")))
        for n in (10**6, 10**7)
    }
    times = race({size: ours(dataset, 256) for size, dataset in datasets.items()})
    heading(
        "Scale, 16 float32s and a label, 256",
        "Samples",
        "An epoch",
        "Growth",
        "Peak, `batches`",
        "Peak, `Run`",
    )
    for size, dataset in datasets.items():
        epoch, run = (
            ours(dataset, 256),
            Run(DataLoader(dataset, 256, shuffle=True), stack, epochs=4),
        )
        peaks = (
            _peak(epoch() for _ in range(4)),
            _peak((step.batch, step.checkpoint()) for step in run),
        )
        cells = (f"{peak / size:.0f} B a sample" for peak in peaks)
        row(
            f"{size:,}", duration(times[size]), ratio(times[size], times[10**6]), *cells
        )

    new, old = (ours(datasets[10**6][:1077], 64) for _ in range(2))
    drain(old() for _ in range(10_000))
    times = race({"new": new, "old": old})
    print(
        f"\nAfter 10,000 epochs, an epoch takes {ratio(times['old'], times['new'])} "
        "a new loader's time."
    )


def _peak(work):
    tracemalloc.start()
    drain(work)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak
