"""Tables, sparse matrices and arrays on disk are `of_list` in disguise too."""

import datasets
import h5py
import polars as pl
import pyarrow as pa
import pytest
import scipy.sparse
import torch
import zarr
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as npst
from tensordict import TensorDict

from proofs_as_tests import model
from proofs_as_tests.storage_laws import (
    check_indistinguishable,
    check_pads_as_its_rows,
    check_writes_stay_in_the_batch,
    pads,
    programs,
)
from proofs_as_tests.strategies import seeds, tables
from runtime_train import DataLoader, Dataset, pad_rows, stack

datasets.disable_progress_bars()
dtypes = st.sampled_from(["?", "u1", "i4", "i8", "f4", "f8"])
few = settings(max_examples=settings().max_examples * 2 // 5)  # each writes files


@st.composite
def records(draw):
    """Samples with a sequence, a number, a fixed shape, text and a struct."""
    dtype, size = draw(dtypes), draw(st.integers(1, 9))
    item = draw(st.sampled_from([(), (), (3,), (1, 2)]))
    sequences = npst.arrays(dtype, st.integers(0, 5).map(lambda n: (n, *item)))
    record = st.builds(
        lambda x, n, grid, text, inner: {
            "x": x,
            "n": n[0],
            "grid": grid,
            "text": text,
            "meta": {"a": inner[0]},
        },
        sequences,
        npst.arrays(draw(dtypes), 1),
        npst.arrays(draw(dtypes), (2, 3)),
        st.text(max_size=20),
        npst.arrays("i2", 1),
    )
    return draw(st.lists(record, min_size=size, max_size=size))


def arrow_type(value, outer):
    if isinstance(value, dict):
        return pa.struct({key: arrow_type(x, outer) for key, x in value.items()})
    if isinstance(value, str):
        return pa.string()
    kind = pa.from_numpy_dtype(value.dtype)
    for extent in value.shape[:0:-1]:
        kind = pa.list_(kind, extent)
    return outer(kind) if value.ndim else kind


def as_table(samples, outer=pa.list_):
    plain = [
        model.tree_map(lambda x: x if isinstance(x, str) else x.tolist(), sample)
        for sample in samples
    ]
    return pa.Table.from_pylist(plain, pa.schema(arrow_type(samples[0], outer)))


def mapped(table, folder):
    path = folder / f"{len(list(folder.iterdir()))}.arrow"
    with pa.ipc.new_stream(path, table.schema) as writer:
        writer.write_table(table, max_chunksize=2)
    return str(path)


def in_two_files(samples, folder):
    table, half = as_table(samples), (len(samples) + 1) // 2
    parts = [part for part in (table[:half], table[half:]) if len(part)]
    files = [datasets.Dataset.from_file(mapped(part, folder)) for part in parts]
    return datasets.concatenate_datasets(files)


TABLES = {
    "large lists": lambda xs, _: as_table(xs, pa.large_list),
    "sliced": lambda xs, _: as_table(xs[::-1] + xs + xs)[len(xs) : 2 * len(xs)],
    "chunked": lambda xs, _: pa.concat_tables(
        [as_table(xs)[:0], *(as_table([x]) for x in xs)]
    ),
    "mapped": lambda xs, folder: pa.ipc.open_stream(
        pa.memory_map(mapped(as_table(xs), folder))
    ).read_all(),
    "polars": lambda xs, _: pl.from_arrow(as_table(xs)),
    "selected": lambda xs, _: datasets.Dataset(as_table(xs[::-1] * 2)).select(
        range(len(xs) - 1, -1, -1)
    ),
    "files": lambda xs, folder: in_two_files(xs[::-1], folder).select(
        range(len(xs) - 1, -1, -1)
    ),
}


@pytest.mark.parametrize("kind", TABLES)
@few
@given(samples=records(), program=programs, collate=pads(), seed=seeds)
def test_a_table_is_indistinguishable_from_a_list(
    kind, samples, program, collate, seed, tmp_path_factory
):
    folder = tmp_path_factory.mktemp("tables")
    dataset = Dataset.of_arrays(TABLES[kind](samples, folder))
    other = Dataset.of_arrays(TABLES[kind](samples[::-1], folder))
    check_indistinguishable(dataset, other, samples, program, seed)
    for operation in program:
        dataset = operation(dataset, other)
    check_pads_as_its_rows(dataset, collate, seed)


@pytest.mark.parametrize("kind", TABLES)
@few
@given(samples=records(), shuffle=st.booleans())
def test_no_write_to_a_batch_reaches_a_table(kind, samples, shuffle, tmp_path_factory):
    samples = [sample | {"x": sample["grid"]} for sample in samples]
    table = TABLES[kind](samples, tmp_path_factory.mktemp("tables"))
    check_writes_stay_in_the_batch(Dataset.of_arrays(table), shuffle)


def in_hdf5(array, folder):
    path = folder / f"{len(list(folder.iterdir()))}.h5"
    with h5py.File(path, "w") as file:
        file["x"] = array
    return h5py.File(path)["x"]


def in_zarr(array, _):
    stored = zarr.zeros(array.shape, chunks=(2,) * array.ndim, dtype=array.dtype)
    if array.size:
        stored[...] = array
    return stored


@pytest.mark.parametrize("write", [in_hdf5, in_zarr])
@settings(max_examples=settings().max_examples // 5)
@given(table=tables(dtypes, text=False), program=programs, seed=seeds)
def test_an_array_on_disk_is_indistinguishable_from_a_list(
    write, table, program, seed, tmp_path_factory
):
    (size, tree), folder = table, tmp_path_factory.mktemp("arrays")
    dataset = Dataset.of_arrays(model.tree_map(lambda x: write(x, folder), tree))
    other = Dataset.of_arrays(model.tree_map(lambda x: write(x[::-1], folder), tree))
    check_indistinguishable(dataset, other, model.rows(tree, size), program, seed)


matrices = npst.arrays(
    st.sampled_from(["i4", "f4"]),
    npst.array_shapes(min_dims=2, max_dims=2, max_side=7),
    elements=st.sampled_from([0, 0, 1, 2]),
)
FORMATS = [scipy.sparse.csr_matrix, scipy.sparse.csr_array, scipy.sparse.coo_array]


@few
@given(matrices, st.sampled_from(FORMATS), programs, seeds)
def test_a_sparse_matrix_is_indistinguishable_from_a_list(x, make, program, seed):
    dataset, other = Dataset.of_arrays(make(x)), Dataset.of_arrays(make(x[::-1]))
    check_indistinguishable(dataset, other, list(make(x).tocsr()), program, seed)


@few
@given(matrices, st.sampled_from(FORMATS), seeds)
def test_sparse_batches_stay_sparse_and_hold_the_dense_ones(x, make, seed):
    loader = DataLoader(Dataset.of_arrays((make(x), x)), 3, True, seed)
    for batch in loader.epoch_collate(stack).unwrap()[1]:
        for sparse, dense in (batch, pad_rows(batch, 4).unwrap()[0]):
            assert type(sparse) is type(make(x).tocsr())
            assert model.exact(sparse.toarray()) == model.exact(dense)


@few
@given(matrices, programs, seeds)
def test_a_tensordict_is_indistinguishable_from_a_list(x, program, seed):
    def of(rows):
        rows = torch.tensor(rows.copy())
        return TensorDict(x=rows, inner={"y": rows[..., None]}, batch_size=len(rows))

    dataset, other = Dataset.of_arrays(of(x)), Dataset.of_arrays(of(x[::-1]))
    check_indistinguishable(dataset, other, list(of(x).unbind(0)), program, seed)
