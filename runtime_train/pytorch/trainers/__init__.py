"""A file for each trainer, and all that reads the stack or others' private names."""
