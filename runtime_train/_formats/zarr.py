"""Zarr's arrays and groups."""

from .._arrays.trees import NOT_NODES, Tree
from .._base.libraries import Foreign, any_of, refuse
from .._base.stored import Reduced, reduced, stored
from .._collate.protocol import Column
from .._storage.columns import OnDisk, columns_in, columns_of, file_check, unchanged
from .._storage.source import require_map_style
from .._storage.view import items_of

_is_group = any_of("zarr", "Group")
_is_zarr = any_of("zarr", "Array", "Group")

NOT_NODES.append(_is_zarr)  # though both are dataclasses
refuse(_is_group, "holds columns; use Dataset.of_arrays", items_of, require_map_style)


@columns_of.register(_is_zarr)
def _columns(given: Foreign, copy: bool) -> Tree:
    if _is_group(type(given)):
        return columns_in({name: given[name] for name in sorted(given.keys())}, copy)
    return ZarrColumn(given)


class ZarrColumn(OnDisk):
    """It pickles as its store does."""

    def __reduce__(self) -> Reduced:
        return reduced("zarr", data=self.array, pickled=file_check(self))


@stored("zarr")
def _reopened(data: Foreign, pickled: tuple[int, ...]) -> Column:
    return unchanged(ZarrColumn(data), pickled, f"the Zarr array in {data.store}")
