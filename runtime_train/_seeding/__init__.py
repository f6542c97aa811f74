"""Replaying code that draws from the global generators, or from ones that it holds."""
