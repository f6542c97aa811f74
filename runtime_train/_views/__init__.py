"""Datasets made of other datasets, with no sample copied."""
