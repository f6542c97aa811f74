"""The tests that run Lean: of the proofs, and that the Python equals the model."""
