"""Draw what batches hold when class-sorted digits are and are not shuffled.

Usage: python examples/draw_batches.py docs/batches.png
"""

import sys

import numpy as np
from digits import splits
from matplotlib.figure import Figure

from runtime_train import DataLoader, Dataset, stack


def main(path: str) -> None:
    (_, labels), _ = splits()
    by_class = Dataset.of_arrays(np.sort(labels))
    figure = Figure(figsize=(9, 3), layout="constrained")
    for axes, shuffle in zip(
        figure.subplots(1, 2, sharey=True), (False, True), strict=True
    ):
        _, batches = (
            DataLoader(by_class, 64, shuffle=shuffle).epoch_collate(stack).unwrap()
        )
        counts = np.array([np.bincount(batch, minlength=10) for batch in batches])
        print(
            f"shuffle={shuffle}: classes in each batch "
            f"{np.count_nonzero(counts, axis=1).tolist()}"
        )
        for digit, count in enumerate(counts.T):
            axes.bar(
                range(len(batches)),
                count,
                bottom=counts[:, :digit].sum(1),
                label=str(digit),
            )
        axes.set(
            title=f"shuffle={shuffle}", xlabel="Batch", xticks=range(0, len(batches), 2)
        )
    figure.axes[0].set_ylabel("Samples")
    figure.legend(
        *axes.get_legend_handles_labels(),
        title="Digit",
        loc="outside right center",
        reverse=True,
    )
    figure.savefig(path, dpi=100)


if __name__ == "__main__":
    main(sys.argv[1] if len(sys.argv) > 1 else "batches.png")
