"""Telling a `for` from a call of `next`, which only the call stack shows."""

import dis
import inspect
import sys
import traceback
from collections.abc import Iterator
from functools import lru_cache
from types import CodeType, FrameType
from typing import TypeAlias

# A `for` or a `yield from`: its code, and the offset of the instruction that asks.
Loop: TypeAlias = tuple[CodeType, int]

_ASKING = dis.opmap["FOR_ITER"], dis.opmap["SEND"]


def loops_asking() -> list[Loop]:
    """Those that wait for the caller's item, directly or through other iterators."""
    return [
        (frame.f_code, frame.f_lasti)
        for frame in _waiting(sys._getframe(2))
        if frame.f_code.co_code[frame.f_lasti] in _ASKING
    ]


def _waiting(nearest: FrameType) -> Iterator[FrameType]:
    for frame, _ in traceback.walk_stack(nearest):
        yield frame
        code = frame.f_code
        if not (code.co_flags & inspect.CO_GENERATOR or code.co_name == "__next__"):
            return


def is_in_body(loops: list[Loop]) -> bool:
    """Whether this thread is running the body of one of these loops."""
    return any(
        frame.f_code is code and frame.f_lasti in _body(code, offset)
        for code, offset in loops
        for frame, _ in traceback.walk_stack(sys._getframe())
    )


@lru_cache(256)
def _body(code: CodeType, offset: int) -> range:
    (asking,) = (each for each in dis.get_instructions(code) if each.offset == offset)
    return range(offset + 1, asking.argval)  # it jumps there when the items run out
