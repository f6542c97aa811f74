"""Every kind of storage is `of_list` in disguise."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from runtime_train import Dataset

from . import model
from .storage_laws import (
    check_indistinguishable,
    check_writes_stay_in_the_batch,
    programs,
)
from .strategies import seeds, tables


class Together(list):
    def __getitems__(self, indices):
        return [self[index] for index in indices]


def mapped(column, folder):
    path = folder / f"{len(list(folder.iterdir()))}.npy"
    np.save(path, column)
    return np.load(path, mmap_mode="r") if column.size else column


COLUMNS = {
    "arrays": lambda tree, _: Dataset.of_arrays(tree),
    "borrowed": lambda tree, _: Dataset.of_arrays(
        model.tree_map(np.asfortranarray, tree), copy=False
    ),
    "mapped": lambda tree, folder: Dataset.of_arrays(
        model.tree_map(lambda c: mapped(c, folder), tree)
    ),
}
ROWS = {
    "list": Dataset.of_list,
    "source": Dataset.of_source,
    "batched source": lambda samples: Dataset.of_source(Together(samples)),
}
KINDS = [*COLUMNS, *ROWS]


def stored(kind, size, tree, folder):
    return (
        COLUMNS[kind](tree, folder)
        if kind in COLUMNS
        else ROWS[kind](model.rows(tree, size))
    )


@pytest.mark.parametrize("kind", KINDS)
@given(
    table=tables(),
    other_kind=st.none() | st.sampled_from(KINDS),
    program=programs,
    seed=seeds,
)
def test_storage_is_indistinguishable_from_a_list(
    kind, table, other_kind, program, seed, tmp_path_factory
):
    (size, tree), folder = table, tmp_path_factory.mktemp("maps")
    other = stored(
        other_kind or kind,
        size,
        model.tree_map(lambda column: column[::-1], tree),
        folder,
    )
    check_indistinguishable(
        stored(kind, size, tree, folder), other, model.rows(tree, size), program, seed
    )


@pytest.mark.parametrize("kind", COLUMNS)
@given(table=tables(), shuffle=st.booleans())
def test_no_write_to_a_batch_reaches_the_dataset(
    kind, table, shuffle, tmp_path_factory
):
    check_writes_stay_in_the_batch(
        stored(kind, *table, tmp_path_factory.mktemp("maps")), shuffle
    )


@given(tables())
def test_no_write_to_the_original_reaches_the_dataset(table):
    size, tree = table
    ds, before = Dataset.of_arrays(tree), model.exact(model.rows(tree, size))
    model.scribble(tree)
    assert model.exact(ds.to_list()) == before
