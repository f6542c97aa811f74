"""SciPy's sparse matrices and arrays. Whoever holds one has imported SciPy."""

import sys
from collections.abc import Sequence

from ..._base.refusal import require_alike
from ..numpy_arrays import Host
from . import Foreign


def stack_rows(samples: Sequence[Foreign]) -> Foreign | list[Foreign]:
    """Rows of sparse matrices or arrays as one in CSR form. Other samples, a list."""
    sparse = sys.modules["scipy.sparse"]
    if not all(map(_is_row, samples)):
        return list(samples)
    repair = "give every sparse row one kind, dtype and width"
    require_alike(samples, lambda row: f"sparse {row.dtype}{list(row.shape)}", repair)
    rows = [row.reshape(1, row.shape[-1]) for row in samples]
    return sparse.vstack(rows, format="csr")


def _is_row(value: Foreign) -> bool:
    if sys.modules["scipy.sparse"].isspmatrix(value):  # whose rows keep two axes
        return bool(value.shape[0] == 1)
    return bool(value.ndim == 1)


def entries(value: Foreign) -> tuple[tuple[int, ...], tuple[Host, ...], Host]:
    """The shape, and the places and values that are not zero, however it is stored."""
    listed = value.tocoo(copy=True)
    listed.sum_duplicates()
    listed.eliminate_zeros()
    return listed.shape, listed.coords, listed.data
