"""Argument checks, reprs, refusals, index arithmetic, dispatch and stable pickles."""
