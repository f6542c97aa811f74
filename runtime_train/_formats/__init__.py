"""One file for each other library, which registers its cases when it is imported.

No file imports its library, and nothing else in the package names one. To add a
library, write its file and list it here.
"""

# ruff: noqa: F401
from . import (
    arrow,
    hdf5,
    hugging_face,
    pandas,
    pillow,
    polars,
    sparse,
    tensordict,
    torch_data,
    zarr,
)
