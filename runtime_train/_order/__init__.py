"""Which samples an epoch holds, in what sequence, and where it is cut."""
