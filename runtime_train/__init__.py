"""TorchLean's `Dataset` and `DataLoader` as pure Python values, exact to the bit."""

# The port.
from .dataset import Dataset
from .lcg import lcg_next, shuffle_pairs
from .loader import DataLoader
from .result import Err, Ok, Result, ResultError, tag_error

# isort: split
# What is built on it.
from . import _formats  # noqa: F401 (which registers other libraries)
from ._checkpoint.sealed import Checkpoint
from ._collate.pad import pad
from ._collate.pad_rows import pad_rows
from ._collate.protocol import Collate
from ._collate.stack import stack
from ._order.mixture import mixture
from ._order.samplers import balanced, by_length, in_order, reshuffled, weighted
from ._order.shard import Idle, Shard
from ._run.epochs import Sampler
from ._run.pipeline import Transform
from ._run.run import Run
from ._run.step import MicroStep, Step
from ._storage.batches import Batches
from ._storage.source import MapStyle
from ._views.concat import Origin, concat, origins
from ._views.lazy_map import lazy_map
from ._views.pack import pack
from ._views.random_split import random_split
from ._views.windows import windows

__all__ = [
    "Batches",
    "Checkpoint",
    "Collate",
    "DataLoader",
    "Dataset",
    "Err",
    "Idle",
    "MapStyle",
    "MicroStep",
    "Ok",
    "Origin",
    "Result",
    "ResultError",
    "Run",
    "Sampler",
    "Shard",
    "Step",
    "Transform",
    "balanced",
    "by_length",
    "concat",
    "in_order",
    "lazy_map",
    "lcg_next",
    "mixture",
    "origins",
    "pack",
    "pad",
    "pad_rows",
    "random_split",
    "reshuffled",
    "shuffle_pairs",
    "stack",
    "tag_error",
    "weighted",
    "windows",
]
