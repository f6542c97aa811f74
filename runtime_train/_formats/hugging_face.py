"""Hugging Face's datasets: the rows and columns that one shows of its Arrow table."""

import sys
from collections.abc import Iterator

import numpy as np

from .._arrays.trees import Tree, by_field, children, flatten, is_node_type
from .._base.display import brief
from .._base.indices import Order, spread
from .._base.libraries import Foreign, any_of
from .._base.refusal import Path, Refusal
from .._base.stored import Reduced, reduced, stored
from .._collate.protocol import Column
from .._storage.columns import columns_of, file_check, unchanged
from .._storage.source import source_evidence
from .._storage.store import Selection
from .arrow import of_arrow, of_table, refuse_as_rows

_OF_SOURCE = "use Dataset.of_source"

_is_dataset = any_of("datasets", "Dataset")
_is_table = any_of("datasets.table", "Table")

columns_of.register(_is_table)(of_table)
refuse_as_rows(_is_table)


@columns_of.register(any_of("datasets", "DatasetDict"))
def _splits(splits: Foreign, copy: bool) -> Tree:
    raise Refusal([(None, f"the splits {list(splits)}")], "pick one split")


@columns_of.register(_is_dataset)
def _columns(dataset: Foreign, copy: bool) -> Tree:
    table, rows = dataset.data, _shown_rows(dataset)
    shown = {name: table.column(name) for name in _shown_names(dataset)}
    leaves, assemble = flatten(by_field(lambda column: of_arrow(column, rows), shown))
    columns = list(leaves.values())
    if _files_of(table):
        columns = [InFiles(column, table, path) for path, column in leaves.items()]
    if not isinstance(rows, range):
        columns = [Selection(column, rows) for column in columns]
    return assemble(columns)


def _shown_names(dataset: Foreign) -> list[str]:
    """The names of its samples' fields. Refused unless they are shown as stored."""
    format = dataset.format
    if format["format_kwargs"]:  # which hold a transform too
        problem = "a transform, or a format with options"
        raise Refusal([(None, problem)], f"{_OF_SOURCE}, or pass .with_format(None)")
    names: list[str] = dataset.column_names
    if not format["output_all_columns"]:
        names = [name for name in names if name in format["columns"]]
    for name in names:
        if _is_decoded(dataset.features[name]):
            problem = "a feature that is decoded as it is read"
            repair = f"{_OF_SOURCE}, or cast_column it to one with decode=False"
            raise Refusal([(None, problem)], repair).inside(name)
    return names


def _is_decoded(feature: Foreign) -> bool:
    if getattr(feature, "decode", False) is True:
        return True
    if isinstance(feature, list):
        return any(map(_is_decoded, feature))
    if not is_node_type(type(feature)):
        return False
    return any(map(_is_decoded, children(feature).values()))


def _shown_rows(dataset: Foreign) -> Order:
    """The rows of `dataset.data` that `select`, `shuffle` and `filter` have left."""
    mapping = dataset._indices  # which has no public name
    if mapping is None:
        return range(len(dataset))
    return np.array(mapping.column(0).to_numpy(), np.intp)


def _files_of(table: Foreign) -> list[str]:
    """The files that a dataset's table is mapped from, and pickles as."""
    files: list[str] = sys.modules["datasets.table"].list_table_cache_files(table)
    return files


class InFiles(Selection):
    """All of a field of a Hugging Face table that pickles as its files' names."""

    def __init__(self, column: Column, table: Foreign, path: Path) -> None:
        super().__init__(column, range(column.size))
        self.in_memory = False
        self._table = table
        self._path = path

    def excerpt(self, order: Order) -> Column | None:
        return None

    def __reduce__(self) -> Reduced:
        where = {"table": self._table, "path": self._path}
        return reduced("hugging face column", **where, pickled=file_check(self))


@stored("hugging face column")
def _reopened(table: Foreign, path: Path, pickled: tuple[int, ...]) -> Column:
    name = path[0]
    leaves, _ = flatten({name: of_arrow(table.column(name), range(0))})
    files = brief(_files_of(table))
    return unchanged(InFiles(leaves[path], table, path), pickled, files)


@source_evidence.register(_is_dataset)
def _evidence(data: Foreign, order: Order, count: int, unkeyed: bool) -> Iterator[Tree]:
    """Its rows as Arrow holds them, with no transform."""
    table = data.with_format("arrow")
    return (table[index].to_pylist() for index in spread(order, count).tolist())
