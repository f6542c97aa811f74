"""Why data cannot be held exactly: the samples, the field and the repair."""

from collections.abc import Callable, Hashable, Sequence
from typing import Any, TypeAlias

from .display import brief

Path: TypeAlias = tuple[Hashable, ...]

MAX_DEPTH = 60  # under NumPy's 64 axes, and far from Python's recursion limit


class Refusal(ValueError):
    """Raised where the fault is seen; each caller on the way out adds what it knows.

    A fact is a sample's position, if known, and what it has: `(3, "shape (2,)")`.
    """

    def __init__(self, facts: list[tuple[int | None, str]], repair: str) -> None:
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
        self.facts = [(at if at is None else sample_of(at), has) for at, has in self.facts]
        return self

    def __str__(self) -> str:
        (at, has), *others = self.facts
        text = f"{'the data' if at is None else f'sample {at}'} has {has}"
        for other, has in others:
            text += f" and {has}" if other == at else f" but sample {other} has {has}"
        where = f"in field {field_name(self.path)}, " if self.path else ""
        return f"{where}{text}; {self.repair}"


class Ragged(Refusal):
    """Sequences differ in length."""


def field_name(path: Path) -> str:
    """A path as it would be indexed.

    >>> field_name(("image", 0))
    "['image'][0]"
    """
    return "".join(f"[{brief(key)}]" for key in path[:8]) + "..." * (len(path) > 8)


def require_alike(
    values: Sequence[Any], describe: Callable[[Any], str], repair: str, kind: type[Refusal] = Refusal
) -> None:
    """Refuse `values` unless `describe` says the same of each."""
    first = describe(values[0])
    for at, value in enumerate(values):
        if (other := describe(value)) != first:
            raise kind([(0, first), (at, other)], repair)


def deeper(depth: int, sample: int | None = None) -> int:
    """The next level of nesting, refused past the limit. A cycle ends here too."""
    if depth >= MAX_DEPTH:
        problem = f"containers nested more than {MAX_DEPTH} deep, or in a cycle"
        raise Refusal([(sample, problem)], "flatten it, or remove the reference to itself")
    return depth + 1
