"""Arguments with one value for each sample, such as weights, labels and lengths."""

from collections.abc import Hashable, Iterable, Iterator, Sized
from fractions import Fraction

import numpy as np

from .._arrays.conversion import as_array
from .._arrays.frameworks import Array
from .._base.display import brief
from .._base.indices import Floats, Indices
from .._base.refusal import Refusal, UnequalLengths


def numbers(name: str, given: Iterable[object], each: str = "sample") -> Floats:
    """A private copy of finite numbers that are not negative."""
    array = _flat(name, given, each)
    values = np.asarray(array if isinstance(array, np.ndarray) else array.tolist())
    if values.dtype.kind not in "biuf":
        raise TypeError(f"{name} must be real numbers, not {brief(values[0])}")
    bad = np.flatnonzero(~(np.isfinite(values) & (values >= 0)))
    if len(bad):
        raise ValueError(
            f"{name} has {values[bad[0]]} at {each} {bad[0]}; "
            "each must be finite and not negative"
        )
    return values.astype(np.float64)


def shares(name: str, given: Iterable[object]) -> tuple[Fraction, ...]:
    """One number for each part, as fractions of their sum. 0.3 is read as 3/10.

    >>> shares("weights", [0.5, 0.3, 0.2]) == shares("weights", [50, 30, 20])
    True
    """
    values = [Fraction(repr(x)) for x in numbers(name, given, "part").tolist()]
    total = sum(values)
    if not total:
        raise ValueError(f"{name} are all zero; give at least one part a positive one")
    return tuple(value / total for value in values)


def classes(name: str, given: Iterable[object]) -> Indices:
    """Each sample's label as a number, counting labels as they first appear."""
    if isinstance(given, Iterator):
        given = list(given)
    if isinstance(given, list) and set(map(type, given)) == {tuple}:
        labels = given  # several labels together are one class
    else:
        labels = _flat(name, given).tolist()
    try:
        distinct: list[Hashable] = list(dict.fromkeys(labels))
    except TypeError as error:
        raise TypeError(
            f"{name} must be one class for each sample, "
            f"such as an int or a str ({error})"
        ) from None
    for label in distinct:
        if label is None or label != label:
            raise ValueError(
                f"{name} has a missing value at sample {labels.index(label)}; "
                "give it a class, or drop it"
            )
    number_of = {label: number for number, label in enumerate(distinct)}
    return np.fromiter(map(number_of.__getitem__, labels), np.intp, len(labels))


def require_one_each(name: str, values: Sized, dataset: Sized) -> None:
    """Refuse values that were worked out for another dataset."""
    if len(values) != len(dataset):
        raise ValueError(
            f"there are {len(values)} {name} for {len(dataset)} samples; "
            "give one for each sample of this dataset, in its order"
        )


def _flat(name: str, given: Iterable[object], each: str = "sample") -> Array:
    """A 1-D array, by position, from a list, an iterator or any kind of array."""
    if isinstance(given, Iterator):
        given = list(given)
    wanted = f"{name} must have one value for each {each}"
    if isinstance(given, str) or not isinstance(given, Sized):
        raise ValueError(f"{wanted}, not be {brief(given)}; pass a list or an array")
    try:
        array = as_array(given, copy=False)
    except UnequalLengths:
        raise ValueError(f"{wanted}, not a sequence") from None
    except Refusal as refusal:
        raise ValueError(f"in {name}, {refusal}") from None
    if array.ndim != 1 or not len(array):
        raise ValueError(f"{wanted}, not shape {tuple(array.shape)}")
    return array
