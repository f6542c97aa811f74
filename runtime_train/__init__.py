"""TorchLean's `Dataset` and `DataLoader` as pure Python values, exact to the bit."""

from .batches import Batches
from .collate import stack
from .dataset import Dataset
from .lcg import lcg_next, shuffle_pairs
from .loader import DataLoader
from .padding import pad, pad_rows
from .result import Err, Ok, Result, ResultError, tag_error
from .run import Run
from .samplers import Sampler, balanced, by_length, in_order, weighted
from .shard import Shard
from .step import Step

__all__ = [
    "Batches",
    "DataLoader",
    "Dataset",
    "Err",
    "Ok",
    "Result",
    "ResultError",
    "Run",
    "Sampler",
    "Shard",
    "Step",
    "balanced",
    "by_length",
    "in_order",
    "lcg_next",
    "pad",
    "pad_rows",
    "shuffle_pairs",
    "stack",
    "tag_error",
    "weighted",
]
