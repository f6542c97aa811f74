"""Columns of other libraries that are read with one call for each batch."""

import math
import os
import sys
from abc import abstractmethod
from collections.abc import Hashable, Iterable, Sequence
from importlib import import_module
from typing import cast

import numpy as np

from .._arrays.libraries import Foreign
from .._arrays.numpy_arrays import Gather, Host, in_native_order
from .._arrays.trees import Tree, flatten
from .._base.display import brief
from .._base.indices import Indices, Order, as_indices, as_slice
from .._base.refusal import Refusal
from .._base.stored import Reduced, reduced, stored
from .._collate.protocol import Column
from .dense import column_of
from .reopening import probe, unchanged


class Indexed(Column):
    """Something that has a `shape`, and gives any of its rows at once."""

    def __init__(self, data: Foreign) -> None:
        if not data.shape:
            problem = f"{brief(data)}, which has no axis of rows"
            raise Refusal([(None, problem)], "give it a first axis, or a batch_size")
        self.data = data
        self.size = data.shape[0]

    @abstractmethod
    def batch(self, order: Order) -> Tree:
        """`stack` of these rows."""

    @property
    def gather_key(self) -> Hashable | None:
        return Indexed

    def gatherer(self, columns: Sequence[Column], order: Order) -> Gather:
        reads = [column.batch for column in cast("Sequence[Indexed]", columns)]
        return lambda cut: [read(order[cut]) for read in reads]


@stored("sparse")
class Sparse(Indexed):
    """A SciPy matrix or array. It is lent if it is in CSR form, as its batches are."""

    def __init__(self, data: Foreign) -> None:
        if data.ndim != 2:
            problem = f"a sparse array of shape {data.shape}"
            raise Refusal([(None, problem)], "reshape it to a row for each sample")
        super().__init__(data.tocsr())
        self.row_bytes = 2 * self.data.data.nbytes // max(self.size, 1)
        self.layout = type(self.data).__name__, data.dtype, data.shape[1]

    def batch(self, order: Order) -> Foreign:
        return self.data[as_indices(order)]

    def rows(self, order: Order) -> Iterable[Foreign]:
        return list(self.batch(order))

    def excerpt(self, order: Order) -> Column:
        return Sparse(self.batch(order))

    def __reduce__(self) -> Reduced:
        return reduced("sparse", data=self.data)


@stored("tensordict")
class TensorDicts(Indexed):
    """A `TensorDict`, whose samples and batches are others."""

    def __init__(self, data: Foreign) -> None:
        super().__init__(data)
        fields, _ = flatten(data)
        total = sum(getattr(field, "nbytes", 0) for field in fields.values())
        self.row_bytes = total // max(self.size, 1)
        self.layout = TensorDicts, id(data)

    @staticmethod
    def of(data: Foreign, copy: bool) -> "TensorDicts":
        """Detached, and copied if `copy` is set and it is not mapped from files."""
        if copy and not data.is_memmap():
            return TensorDicts(data.detach().clone())
        return TensorDicts(data if data.is_memmap() else data.detach())

    def batch(self, order: Order) -> Foreign:
        indices = as_indices(order).copy()  # as PyTorch takes no negative stride
        return self.data[sys.modules["torch"].from_numpy(indices)]

    def rows(self, order: Order) -> Iterable[Foreign]:
        return self.batch(order).unbind(0) if len(order) else ()

    def excerpt(self, order: Order) -> Column | None:
        return None if self.data.is_memmap() else TensorDicts(self.batch(order))

    def __reduce__(self) -> Reduced:
        return reduced("tensordict", data=self.data)


class OnDisk(Indexed):
    """An array in a file, which is sliced or asked for increasing rows as NumPy is."""

    def __init__(self, data: Foreign) -> None:
        super().__init__(data)
        empty = column_of(self._read(range(0)))
        self.layout = empty.layout
        self.batch_type = empty.batch_type
        self.row_bytes = math.prod(data.shape[1:]) * data.dtype.itemsize
        self._empty = empty

    def _read(self, order: Order) -> Host:
        if self.data.shape[0] != self.size:
            raise ValueError(
                f"the array had {self.size} rows, but now it has {self.data.shape[0]}; "
                "call Dataset.of_arrays again whenever it is resized"
            )
        if not len(order) or (isinstance(order, range) and order.step == 1):
            span = as_slice(order) if isinstance(order, range) else slice(0)
            return in_native_order(self.data[span])
        indices = as_indices(order)
        increasing = np.unique(indices)
        rows = in_native_order(self.data[increasing])
        return rows.take(increasing.searchsorted(indices), 0)

    def batch(self, order: Order) -> Tree:
        rows = self._read(order)
        return list(rows) if self.batch_type is list else rows

    def rows(self, order: Order) -> Iterable[Tree]:
        return self._read(order)

    def lengths(self, order: Order) -> Indices | None:
        return self._empty.lengths(order)

    def items(self, order: Order) -> Host:
        return column_of(self._read(order)).items(range(len(order)))


class Zarr(OnDisk):
    """A Zarr array. It pickles as its store does."""

    def __reduce__(self) -> Reduced:
        return reduced("zarr", data=self.data, pickled=probe(self))


@stored("zarr")
def _reopened_zarr(data: Foreign, pickled: tuple[int, ...]) -> Column:
    return unchanged(Zarr(data), pickled, f"the Zarr array in {data.store}")


class Hdf5(OnDisk):
    """An HDF5 dataset. It pickles as its name and its file's, if there is a file."""

    def __init__(self, data: Foreign) -> None:
        super().__init__(data)
        self._path = os.path.abspath(data.file.filename)
        self._name = data.name
        self._has_file = data.file.driver not in ("core", "fileobj")
        self._has_arrays = sys.modules["h5py"].check_vlen_dtype(data.dtype) not in _TEXT

    def _read(self, order: Order) -> Host:
        if not self.data.id.valid:
            raise ValueError(
                f"{self._path} has been closed; keep it open while the dataset is in "
                "use, or read it into memory with of_arrays(file[name][:])"
            )
        return super()._read(order)

    @property
    def gather_key(self) -> Hashable | None:
        return None if self._has_arrays else Indexed

    def excerpt(self, order: Order) -> Column | None:
        return None if self._has_file else column_of(self._read(order))

    def __reduce__(self) -> Reduced:
        if not self._has_file:
            return column_of(self._read(range(self.size))).__reduce__()
        return reduced("hdf5", path=self._path, name=self._name, pickled=probe(self))


_TEXT = None, str, bytes  # of what may have any length, those that are not arrays


@stored("hdf5")
def _reopened_hdf5(path: str, name: str, pickled: tuple[int, ...]) -> Column:
    file = import_module("h5py").File(path, "r")
    return unchanged(Hdf5(file[name]), pickled, path)
