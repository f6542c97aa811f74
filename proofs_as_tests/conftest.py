# These need Lean, so they are collected only by name, as `make prove` does.
collect_ignore = ["against_lean"]
