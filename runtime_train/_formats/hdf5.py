"""The datasets and groups of h5py."""

import os
import sys
from importlib import import_module

from .._arrays.frameworks import Host
from .._base.indices import Order
from .._base.libraries import Foreign, any_of
from .._base.stored import Reduced, reduced, stored
from .._collate.protocol import Column
from .._storage.columns import (
    OnDisk,
    column_of,
    columns_by_name,
    columns_of,
    file_check,
    unchanged,
)

_TEXT = None, str, bytes  # of what may have any length, those that are not arrays

columns_of.register(any_of("h5py", "Group"))(columns_by_name)


@columns_of.register(any_of("h5py", "Dataset"))
def _column(data: Foreign, copy: bool) -> Column:
    return Hdf5Column(data)


class Hdf5Column(OnDisk):
    """It pickles as its name and its file's, if there is a file."""

    def __init__(self, data: Foreign) -> None:
        super().__init__(data)
        self._path = os.path.abspath(data.file.filename)
        self._name = data.name
        self.in_memory = data.file.driver in ("core", "fileobj")
        if sys.modules["h5py"].check_vlen_dtype(data.dtype) not in _TEXT:
            self.gather_key = None

    def read(self, order: Order) -> Host:
        if not self.array.id.valid:
            raise ValueError(
                f"{self._path} has been closed; keep it open while the dataset is in "
                "use, or read it into memory with of_arrays(file[name][:])"
            )
        return super().read(order)

    def excerpt(self, order: Order) -> Column | None:
        return column_of(self.read(order)) if self.in_memory else None

    def __reduce__(self) -> Reduced:
        if self.in_memory:
            return column_of(self.read(range(self.size))).__reduce__()
        where = {"path": self._path, "name": self._name}
        return reduced("hdf5", **where, pickled=file_check(self))


@stored("hdf5")
def _reopened(path: str, name: str, pickled: tuple[int, ...]) -> Column:
    file = import_module("h5py").File(path, "r")
    return unchanged(Hdf5Column(file[name]), pickled, path)
