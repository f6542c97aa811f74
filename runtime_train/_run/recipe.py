"""`Recipe`: how one rank turns samples into a batch."""

import inspect
from collections.abc import Iterable
from typing import Protocol, TypeAlias, TypeVar, get_args

import attrs
from numpy.random import Generator

from .._arrays.trees import Tree, copied, with_lists_copied
from .._base.arguments import function
from .._base.display import brief
from .._base.stored import stored
from .._collate.protocol import Collate
from .._order.seeds import derive_rng, derive_seed
from .._order.shard import Idle, Shard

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


@stored("recipe")
@attrs.frozen(unsafe_hash=False)
class Recipe:
    """Everything that fixes a rank's batch, given the samples of all ranks."""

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

    def step_seed(self, number: int, *micro: int) -> int:
        """The seed of a step, or of one of its micro-steps."""
        return derive_seed("step", self.seed, number, self.shard.rank, *micro)

    def transformed(
        self, samples: Iterable[tuple[Tree, int, int]], epoch: int
    ) -> list[Tree]:
        """The transform of each sample, given with its index and its position."""
        assert self.transform is not None
        results = []
        for sample, index, position in samples:
            rng = derive_rng("transform", self.seed, epoch, position)
            try:
                results.append(self.transform(copied(sample), rng=rng))
            except Exception as error:
                _explain(error, f"transform(sample, rng=rng) on sample {index}")
                raise
        return results

    def finished(self, batch: Tree, number: int, *micro: int) -> Tree:
        """A collated batch after the batch transform, if there is one."""
        if self.batch_transform is None:
            return batch
        rng = derive_rng("batch", self.seed, number, self.shard.rank, *micro)
        try:
            return self.batch_transform(with_lists_copied(batch), rng=rng)
        except Exception as error:
            _explain(error, f"batch_transform(batch, rng=rng) on step {number}")
            raise


def _explain(error: Exception, call: str) -> None:
    error.add_note(f"while calling {call}")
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
