"""The Arrow table behind a Hugging Face dataset, and which rows the dataset shows."""

import sys

import numpy as np

from ..._base.indices import Indices, Order
from ..._base.refusal import Refusal
from ..trees import children, is_node_type
from . import Foreign

_OF_SOURCE = "use Dataset.of_source"


def shown_columns(dataset: Foreign) -> list[str]:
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


def shown_rows(dataset: Foreign) -> Order:
    """The rows of `dataset.data` that `select`, `shuffle` and `filter` have left."""
    mapping = dataset._indices  # which has no public name
    if mapping is None:
        return range(len(dataset))
    rows: Indices = mapping.column(0).to_numpy().astype(np.intp)
    return rows


def files_of(table: Foreign) -> list[str]:
    """The files that a dataset's table is mapped from, and pickles as."""
    files: list[str] = sys.modules["datasets.table"].list_table_cache_files(table)
    return files


def hugging_face_rows(source: Foreign, order: Indices) -> list[object]:
    """Those rows of a Hugging Face dataset as Arrow holds them, with no transform."""
    table = source.with_format("arrow")
    return [table[index].to_pylist() for index in order.tolist()]
