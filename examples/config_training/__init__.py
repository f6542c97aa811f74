"""Loaders built from a config, whose modules are named by their dotted paths."""
