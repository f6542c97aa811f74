"""`Replayable`, for Hugging Face's trainers. Importing it imports `transformers`."""

# ruff: noqa: E402
from .._base.floors import require_floor

require_floor("transformers")
require_floor("accelerate")

from .trainers.transformers import Replayable

__all__ = ["Replayable"]
