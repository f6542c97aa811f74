"""What every saved position is made of: a fingerprint, in a sealed record."""
