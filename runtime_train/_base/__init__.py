"""Argument checks, short reprs, refusals, index arithmetic and stable pickles."""
