"""Where the Lean sources are, and which theorems they state."""

import re
from pathlib import Path

PROJECT = Path(__file__).with_name("lean")
SOURCES = sorted([*PROJECT.glob("Model/**/*.lean"), *PROJECT.glob("Proofs/**/*.lean")])

# A private theorem is a step of some proof, and no law.
THEOREMS = [
    name
    for source in SOURCES
    for name in re.findall(
        r"(?<!private )\btheorem\s+(\S+)", source.read_text(encoding="utf-8")
    )
]
