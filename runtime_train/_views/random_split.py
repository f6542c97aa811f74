"""`random_split`: disjoint parts of a dataset, independent for each seed."""

import math
from collections.abc import Iterable, Sequence
from fractions import Fraction
from typing import SupportsIndex, TypeVar

import numpy as np

from .._base.arguments import natural
from .._base.display import brief
from .._base.indices import Indices
from .._order import draws
from .._order.per_sample import classes, numbers, require_one_each, shares
from .._order.seeds import derive_rng
from .._storage.view import view_of
from ..dataset import Dataset, require_dataset

T = TypeVar("T")

_FEW = 8  # so few samples are split whatever their labels


def random_split(
    dataset: Dataset[T],
    fractions: Iterable[float],
    *,
    seed: SupportsIndex,
    stratify: Iterable[object] | None = None,
) -> tuple[Dataset[T], ...]:
    """Disjoint parts that cover the dataset, each in a random order.

    `fractions` add up to 1, or are sizes that add up to the dataset's. With a label
    for each sample in `stratify`, every label is so divided, to within one sample.

    >>> [part.size for part in random_split(Dataset(range(10)), [0.8, 0.2], seed=0)]
    [8, 2]
    """
    view = view_of(require_dataset("dataset", dataset))
    given = numbers("fractions", fractions, "part")
    if not math.isclose(given.sum(), 1, rel_tol=1e-6) and given.sum() != view.size:
        raise ValueError(
            f"fractions {brief(given.tolist())} add up to {given.sum():.15g}; "
            f"make them add up to 1, or to the {view.size} samples"
        )
    rng = derive_rng("split", natural("seed", seed))
    order = draws.permutation(rng, view.size)
    if stratify is None:
        ends = np.cumsum(_quotas([view.size], shares("fractions", given)))
        return tuple(Dataset(view.pick(part)) for part in np.split(order, ends[:-1]))
    labels = classes("stratify", stratify)
    require_one_each("labels in stratify", labels, dataset)
    _require_classes(np.bincount(labels))
    # Labels take their turns at random, or a rare one would always go to one part.
    labels = draws.permutation(rng, labels.max() + 1)[labels][order]
    quotas = _quotas(np.bincount(labels).tolist(), shares("fractions", given))
    owners = np.empty(view.size, np.intp)
    turns = np.arange(len(quotas)) % len(given)
    owners[labels.argsort(kind="stable")] = np.repeat(turns, quotas)
    return tuple(Dataset(view.pick(order[owners == at])) for at in range(len(given)))


def _require_classes(sizes: Indices) -> None:
    """A label with one sample cannot be divided. A long tail of them is no harm."""
    lone = np.count_nonzero(sizes == 1)
    if lone > max(_FEW, len(sizes) / 2, sizes.sum() / 5):
        raise ValueError(
            f"stratify has {lone} labels that occur once among {sizes.sum()} samples, "
            "so it cannot divide them; bin a continuous target first, as in "
            "np.digitize(y, np.quantile(y, [0.2, 0.4, 0.6, 0.8])), or pool rare labels"
        )


def _quotas(sizes: list[int], fractions: Sequence[Fraction]) -> Indices:
    """How many of each label's samples each part gets, label by label.

    A part gets its share rounded down. The samples left over go one each to the parts
    that rounding has so far cost the most, which keeps the totals in proportion too.
    """
    unit = math.lcm(*(fraction.denominator for fraction in fractions))
    weights = [int(fraction * unit) for fraction in fractions]
    owed = [0] * len(weights)
    quotas: list[int] = []
    for size in sizes:
        counts = [size * weight // unit for weight in weights]
        rests = [size * weight % unit for weight in weights]
        owed = [debt + rest for debt, rest in zip(owed, rests, strict=True)]
        inexact = [part for part, rest in enumerate(rests) if rest]
        inexact.sort(key=owed.__getitem__, reverse=True)
        for part in inexact[: size - sum(counts)]:
            counts[part] += 1
            owed[part] -= unit
        quotas += counts
    return np.array(quotas, np.intp)
