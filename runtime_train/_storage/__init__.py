"""Where samples are kept, and how a batch is read from there."""
