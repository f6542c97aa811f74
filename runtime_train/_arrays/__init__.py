"""Arrays of each framework, the trees that hold them, and the checked conversion."""
