"""`Replayable`, for Hugging Face's trainers. Importing it imports `transformers`."""

from .trainers.transformers import Replayable

__all__ = ["Replayable"]
