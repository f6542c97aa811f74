"""Arrays of each framework, the trees that hold them, and other libraries' data."""
