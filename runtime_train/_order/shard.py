"""`Shard`: one rank's part of every batch."""

from typing import Literal, SupportsIndex, TypeAlias

import attrs

from .._base.arguments import natural
from .._base.stored import stored

Idle: TypeAlias = Literal["refuse", "skip", "fill", "pad"]


@stored("shard")
@attrs.frozen(init=False)
class Shard:
    """Rank `rank` of `world_size`. The parts, in rank order, are the whole batch.

    >>> [Shard(rank, 3).part(8) for rank in range(3)]
    [range(0, 3), range(3, 6), range(6, 8)]
    """

    rank: int
    world_size: int

    def __init__(self, rank: SupportsIndex, world_size: SupportsIndex) -> None:
        rank = natural("rank", rank)
        world_size = natural("world_size", world_size, 1)
        if rank >= world_size:
            raise ValueError(
                f"rank {rank} is not below world_size {world_size}; ranks count from 0"
            )
        self.__attrs_init__(rank, world_size)

    def part(self, size: int) -> range:
        """This rank's rows of a batch of `size`. The first ranks take the odd ones."""
        each, extra = divmod(size, self.world_size)
        start = self.rank * each + min(self.rank, extra)
        return range(start, start + each + (self.rank < extra))
