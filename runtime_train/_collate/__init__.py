"""What a batch looks like: `stack`, `pad`, and how they gather whole columns."""
