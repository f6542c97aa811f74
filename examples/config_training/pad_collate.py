"""A dotted collate."""

from collections.abc import Callable
from typing import Any

from runtime_train import pad


def get_collate_fn(pad_id: int) -> Callable[[list[Any]], Any]:
    return pad({"ids": pad_id})
