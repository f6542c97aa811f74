"""Whole training runs: their steps, checkpoints and prefetching."""
