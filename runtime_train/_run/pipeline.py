"""`Pipeline`: how one rank turns samples into a batch."""

import inspect
from bisect import bisect_right
from typing import NamedTuple, Protocol, TypeAlias, TypeVar, get_args

import attrs
from numpy.random import Generator

from .._arrays.trees import Tree, with_lists_copied
from .._base.arguments import function
from .._base.display import brief
from .._base.indices import Order, as_ints
from .._base.refusal import explain
from .._base.stored import stored
from .._collate.protocol import Collate, Gathering
from .._order.seeds import derive_rng, derive_rngs, derive_seed
from .._order.shard import Idle, Shard
from .._storage.batches import build, reader
from .._storage.view import View

T = TypeVar("T")
U = TypeVar("U")
T_contra = TypeVar("T_contra", contravariant=True)
U_co = TypeVar("U_co", covariant=True)

_ADD_RNG = "add an rng parameter, or wrap it in runtime_train.pytorch.seeded"


class PlainTransform(Protocol[T_contra, U_co]):
    """The form that a type checker can read a lambda against."""

    def __call__(self, sample: T_contra, /, rng: Generator) -> U_co: ...


class KeywordTransform(Protocol[T_contra, U_co]):
    """The form in which it is called."""

    def __call__(self, sample: T_contra, /, *, rng: Generator) -> U_co: ...


Transform: TypeAlias = PlainTransform[T, U] | KeywordTransform[T, U]


class BatchRows(NamedTuple):
    """The rows of one batch, spelled out so that a worker need draw no epoch."""

    number: int  # of its step
    micro: tuple[int, ...]  # for micro-step `j` of `k`, `(k, j)`
    epoch: int
    indices: Order  # into the dataset, fillers included
    positions: Order  # in the epoch, which seed the transform


@stored("recipe")
@attrs.frozen(unsafe_hash=False)
class Pipeline:
    """A run's functions, and the rank that calls them."""

    seed: int
    collate: Collate[Tree, Tree]
    transform: Transform[Tree, Tree] | None
    batch_transform: Transform[Tree, Tree] | None
    shard: Shard
    idle: Idle

    def __attrs_post_init__(self) -> None:
        function("collate", self.collate, "stack")
        _check_transform("transform", self.transform, "sample")
        _check_transform("batch_transform", self.batch_transform, "batch")
        if not isinstance(self.shard, Shard):
            raise TypeError(
                f"shard must be a Shard(rank, world_size), not {brief(self.shard)}"
            )
        if self.idle not in get_args(Idle):
            raise ValueError(
                f"idle must be one of {get_args(Idle)}, not {brief(self.idle)}"
            )

    def rows(self, size: int) -> range:
        """This rank's rows of a batch of `size`. Those from `size` on are fillers."""
        if self.idle == "pad":
            return self.shard.part(size + -size % self.shard.world_size)
        return self.shard.part(size)

    @property
    def keeps_rows(self) -> bool:
        """Whether a batch is sure to have one row for each sample."""
        return isinstance(self.collate, Gathering) and self.batch_transform is None

    def require_work_for_all(self, size: int) -> None:
        """Refuse a batch of `size` if it leaves a rank idle, and none may be."""
        ranks = self.shard.world_size
        if ranks > 1 and self.idle == "refuse" and size < ranks:
            raise ValueError(
                f"a batch of {size} leaves some of the {ranks} ranks with no "
                "sample; pass idle='fill' to train, idle='skip' or idle='pad' to "
                "evaluate, or use drop_last=True with a batch_size of at least one "
                "for each rank"
            )

    def step_seed(self, number: int, *micro: int) -> int:
        """The seed of a step, or of one of its micro-steps."""
        return derive_seed("step", self.seed, number, self.shard.rank, *micro)

    def build(self, samples: View[Tree], rows: BatchRows) -> Tree:
        """The batch of `samples`, which are those that `rows` names."""

        def read(cut: slice) -> Tree:
            if self.transform is None:
                return reader(samples, self.collate)(cut)
            return self.collate(self._transformed(samples.read_copies(), rows))

        batch = build(read, rows.indices, slice(None), "step", rows.number)
        return self.finished(batch, rows.number, rows.micro)

    def _transformed(self, samples: list[Tree], rows: BatchRows) -> list[Tree]:
        transform = self.transform
        assert transform is not None
        positions = as_ints(rows.positions)
        rngs = derive_rngs("transform", self.seed, rows.epoch, lasts=positions)
        results = []
        try:
            for sample, rng in zip(samples, rngs, strict=True):
                results.append(transform(sample, rng=rng))
        except Exception as error:
            index = rows.indices[len(results)]
            _explain(error, f"transform(sample, rng=rng) on sample {index}")
            raise
        return results

    def finished(self, batch: Tree, number: int, micro: tuple[int, ...]) -> Tree:
        """A collated batch after the batch transform, if there is one."""
        if self.batch_transform is None:
            return batch
        rng = derive_rng("batch", self.seed, number, self.shard.rank, *micro)
        try:
            return self.batch_transform(with_lists_copied(batch), rng=rng)
        except Exception as error:
            _explain(error, f"batch_transform(batch, rng=rng) on step {number}")
            raise


@attrs.frozen(eq=False)
class Builder:
    """All that a worker needs to build a run's batches. It holds no sampler."""

    pipeline: Pipeline
    firsts: list[int]  # the step from which each of `datasets` is read
    datasets: list[View[Tree]]

    def phase(self, rows: BatchRows) -> int:
        """Which of `datasets` the rows' indices point into."""
        return bisect_right(self.firsts, rows.number) - 1

    def build(self, rows: BatchRows) -> Tree:
        """The batch."""
        dataset = self.datasets[self.phase(rows)]
        return self.pipeline.build(dataset.pick(rows.indices), rows)

    def seed(self, rows: BatchRows) -> int:
        """The `seed` of the rows' step or micro-step."""
        return self.pipeline.step_seed(rows.number, *rows.micro)

    @property
    def runs_user_code(self) -> bool:
        """Whether building a batch could draw random numbers."""
        if self.pipeline.transform is not None or not self.pipeline.keeps_rows:
            return True
        return any(each.store.runs_user_code for each in self.datasets)


def _explain(error: Exception, call: str) -> None:
    explain(error, f"while calling {call}")
    if isinstance(error, TypeError) and "'rng'" in str(error):
        error.add_note(_ADD_RNG)


def _check_transform(name: str, f: Transform[Tree, Tree] | None, takes: str) -> None:
    """Only a function's signature is read: another callable's may mislead."""
    if f is None:
        return
    function(name, f, f"def flip({takes}, rng)")
    if inspect.isfunction(f):
        try:
            inspect.signature(f, follow_wrapped=False).bind(takes, rng=None)
        except TypeError:
            raise TypeError(
                f"a {name} is called as {name}({takes}, rng=rng), "
                f"which {f.__name__} does not accept; {_ADD_RNG}"
            ) from None
