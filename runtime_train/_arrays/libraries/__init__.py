"""What is known of other libraries' data. This file tells it apart, importing none."""

from typing import Any, TypeAlias

from ..frameworks import derives, per_type

Foreign: TypeAlias = Any  # an object of a library that is not imported here

_ARROW_COLUMNS = ("pyarrow", "Array"), ("pyarrow", "ChunkedArray"), ("polars", "Series")
_ARROW_TABLES = (
    ("pyarrow", "Table"),
    ("pyarrow", "RecordBatch"),
    ("polars", "DataFrame"),
    ("datasets.table", "Table"),
)


def _is_any(value: object, *classes: tuple[str, str]) -> bool:
    return any(derives(type(value), module, name) for module, name in classes)


def is_pandas_type(cls: type) -> bool:
    """Whether this is a `Series` or a `DataFrame`, whose `[]` goes by label."""
    return hasattr(cls, "iloc")


def is_pandas_array(value: object) -> bool:
    """Whether this is a pandas `Series`, `DataFrame`, `Index` or extension array."""
    return hasattr(value, "isna") and hasattr(value, "to_numpy")


def is_arrow_column(value: object) -> bool:
    """Whether this is a column of Arrow or Polars."""
    return _is_any(value, *_ARROW_COLUMNS)


def is_arrow_table(value: object) -> bool:
    """Whether this is a table of Arrow or Polars."""
    return _is_any(value, *_ARROW_TABLES)


def is_table(value: object) -> bool:
    """Whether this is a table of pandas, Arrow or Polars, which iterates by column."""
    return is_arrow_table(value) or _is_any(value, ("pandas", "DataFrame"))


def is_hugging_face(value: object) -> bool:
    """Whether this is a Hugging Face dataset."""
    return _is_any(value, ("datasets", "Dataset"))


def is_archive(value: object) -> bool:
    """Whether this maps names to a file's arrays: an `.npz` or an HDF5 group."""
    return _is_any(value, ("numpy.lib.npyio", "NpzFile"), ("h5py", "Group"))


def is_hdf5(value: object) -> bool:
    """Whether this is an HDF5 dataset."""
    return _is_any(value, ("h5py", "Dataset"))


def is_zarr_type(cls: type) -> bool:
    """Whether this is a Zarr array."""
    return derives(cls, "zarr", "Array")


@per_type
def is_sparse_type(cls: type) -> bool:
    """Whether this is a sparse matrix or array of SciPy's."""
    return any(derives(cls, "scipy.sparse", name) for name in ("spmatrix", "sparray"))


@per_type
def is_tensordict_type(cls: type) -> bool:
    """Whether this is a `TensorDict`: a mapping of tensors with a batch size."""
    return derives(cls, "tensordict", "TensorDictBase")


def has_equals(cls: type) -> bool:
    """Whether `equals` compares whole values, as `==` goes item by item."""
    return hasattr(cls, "equals")
