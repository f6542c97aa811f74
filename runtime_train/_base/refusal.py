"""Errors that say where: the samples and the field that are refused, or the call."""

from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager
from typing import TypeAlias, TypeVar

from .display import brief

T = TypeVar("T")

Path: TypeAlias = tuple[Hashable, ...]
Fact: TypeAlias = tuple[int | None, str]

MISSING = "fill in or drop the missing values first"
MAX_DEPTH = 60  # under NumPy's 64 axes, and far from Python's recursion limit


class Refusal(ValueError):
    """Raised where the fault is seen; each caller on the way out adds what it knows.

    A fact is a sample's position, if known, and what it has: `(3, "shape (2,)")`.
    """

    def __init__(self, facts: Sequence[Fact], repair: str) -> None:
        super().__init__(facts, repair)
        self.facts = facts
        self.repair = repair
        self.path: Path = ()

    def inside(self, *keys: Hashable) -> "Refusal":
        """Record that the fault lies under `keys`."""
        self.path = (*keys, *self.path)
        return self

    def renumbered(self, sample_of: Callable[[int], int]) -> "Refusal":
        """Turn positions among the samples' items into positions of samples."""
        self.facts = [
            (at if at is None else sample_of(at), has) for at, has in self.facts
        ]
        return self

    def __str__(self) -> str:
        (at, has), *others = self.facts
        subject = "the data" if at is None else f"sample {at}"
        text = f"{subject} has {has}"
        for other, has in others:
            if other == at:
                text += f" and {has}"
            else:
                text += f" but sample {other} has {has}"
        if self.path:
            text = f"in field {field_name(self.path)}, {text}"
        return f"{text}; {self.repair}"


class UnequalLengths(Refusal):
    """Sequences differ in length."""


@contextmanager
def located(path: Path, sample_of: Callable[[int], int] = int) -> Iterator[None]:
    """Tells a refusal from within which field it is about, and which samples."""
    try:
        yield
    except Refusal as refusal:
        raise refusal.renumbered(sample_of).inside(*path) from None


def field_name(path: Path) -> str:
    """A path as it would be indexed.

    >>> field_name(("image", 0))
    "['image'][0]"
    """
    name = "".join(f"[{brief(key)}]" for key in path[:8])
    if len(path) > 8:
        name += "..."
    return name


def require_alike(
    values: Sequence[T],
    describe: Callable[[T], str],
    repair: str,
    kind: type[Refusal] = Refusal,
) -> None:
    """Refuse `values` unless `describe` says the same of each."""
    first = describe(values[0])
    for at, value in enumerate(values):
        other = describe(value)
        if other != first:
            raise kind([(0, first), (at, other)], repair)


def deeper(depth: int, sample: int | None = None) -> int:
    """The next level of nesting, refused past the limit. A cycle ends here too."""
    if depth >= MAX_DEPTH:
        problem = f"containers nested more than {MAX_DEPTH} deep, or in a cycle"
        repair = "flatten it, or remove the reference to itself"
        raise Refusal([(sample, problem)], repair)
    return depth + 1


def explain(error: Exception, note: str) -> None:
    """Say where a user's code failed, before raising its error again.

    A `StopIteration` would pass for the end of a loop, so it becomes a `RuntimeError`,
    as it does in a generator.
    """
    error.add_note(note)
    if isinstance(error, StopIteration):
        raise RuntimeError(f"StopIteration was raised {note}") from error
