"""`Dataset.of_arrays` over sparse matrices, HDF5, Zarr, `.npz` and `TensorDict`."""

import io
import pickle

import attrs
import datasets
import h5py
import numpy as np
import polars as pl
import pyarrow as pa
import pytest
import scipy.sparse
import torch
import zarr
from tensordict import TensorDict, tensorclass

from proofs_as_tests.model import exact
from runtime_train import (
    DataLoader,
    Dataset,
    Err,
    Ok,
    Run,
    lazy_map,
    pack,
    pad,
    pad_rows,
    stack,
)

from .support import is_gathered, whole

X = np.arange(600.0).reshape(100, 6) % 7


def in_hdf5(x, path):
    with h5py.File(path, "w") as file:
        file["x"] = x
    return h5py.File(path)["x"]


def in_zarr(x, path):
    chunks = (10, *x.shape[1:])
    return zarr.array(x, store=str(path), chunks=chunks, overwrite=True)


def in_npz(x, path):
    np.savez(path, x=x)
    return np.load(f"{path}.npz")


KINDS = {
    "sparse matrix": lambda x, _: scipy.sparse.csr_matrix(x),
    "sparse array": lambda x, _: scipy.sparse.csc_array(x),
    "sparse dict": lambda x, _: scipy.sparse.dok_array(x),
    "hdf5": in_hdf5,
    "hdf5 group": lambda x, path: in_hdf5(x, path).parent,
    "zarr": in_zarr,
    "npz": in_npz,
    "tensordict": lambda x, _: TensorDict(x=torch.tensor(x), batch_size=len(x)),
    "arrow": lambda x, _: pa.table({"x": x.tolist(), "s": list(map(str, x))}),
    "polars": lambda x, _: pl.DataFrame({"x": x}),
    "hugging face": lambda x, _: datasets.Dataset.from_dict({"x": x}).shuffle(1),
    "text": lambda x, _: {"s": list(map(str, x))},
}


def run_of(given):
    return Run(DataLoader(Dataset.of_arrays(given), 16, shuffle=True), stack)


@pytest.mark.parametrize("kind", KINDS)
def test_a_checkpoint_resumes_on_the_same_data_alone(kind, tmp_path):
    first, same, other = (
        run_of(KINDS[kind](x, tmp_path / name))
        for name, x in [("a", X), ("b", X.copy()), ("c", X[::-1].copy())]
    )
    assert is_gathered(first.loader.dataset)
    assert (first == same, first == other) == (True, False)
    assert isinstance(same.resume(first[2].checkpoint()), Ok)
    assert "data" in other.resume(first[2].checkpoint()).message
    assert isinstance(
        pickle.loads(pickle.dumps(same)).resume(first[2].checkpoint()), Ok
    )


@pytest.mark.parametrize("kind", KINDS)
def test_a_step_pads_and_pickles(kind, tmp_path):
    run = run_of(KINDS[kind](X, tmp_path / "x"))
    step = run[-1]
    batch, mask = step.padded()
    rows = run.loader.dataset.take([*step.indices, *step.indices[-1:] * 12])
    assert exact(batch) == exact(stack(rows.to_list()).unwrap())
    assert mask.tolist() == [True] * 4 + [False] * 12
    assert exact(pickle.loads(pickle.dumps(step)).batch) == exact(step.batch)
    by_row = attrs.evolve(run, transform=lambda sample, rng: sample)
    assert exact(run.stacked().unwrap()) == exact(by_row.stacked().unwrap())


@pytest.mark.parametrize("write", [in_hdf5, in_zarr])
def test_an_array_on_disk_is_read_once_a_batch(write, tmp_path, monkeypatch):
    array = write(X, tmp_path / "x")
    run, reads, read = run_of(array), [], type(array).__getitem__
    monkeypatch.setattr(
        type(array), "__getitem__", lambda *args: reads.append(1) or read(*args)
    )
    assert len([step.batch for step in run]) == len(reads) == 7


@pytest.mark.parametrize("write", [in_hdf5, in_zarr])
def test_an_array_on_disk_pickles_as_its_path_and_notices_a_change(write, tmp_path):
    pickled = pickle.dumps(Dataset.of_arrays(write(np.tile(X, 99), tmp_path / "x")))
    assert len(pickled) < 5000
    write(np.tile(X, 99) + 1, tmp_path / "x")
    place = f"({tmp_path / 'x'}|DirectoryStore.*)"  # Zarr 2's store shows no path
    with pytest.raises(ValueError, match=f"{place} has changed"):
        pickle.loads(pickled)


def test_each_kind_of_hdf5_dataset():
    file = h5py.File(io.BytesIO(), "w")
    file["big"], file["text"] = np.array([1, 2], ">i4"), ["a", "bc"]
    ids = file.create_dataset("ids", (2,), h5py.vlen_dtype("i2"))
    ids[0], ids[1] = [1], [2, 3]
    dataset = Dataset.of_arrays(file)
    expected = {
        "big": np.int32([2, 1]),
        "ids": np.int16([[2, 3], [1, 0]]),
        "text": [b"bc", b"a"],
    }
    for each in (dataset, pickle.loads(pickle.dumps(dataset))):
        assert exact(whole(each[::-1], pad({"ids": 0}))) == exact(expected)
    assert isinstance(DataLoader(dataset, 2).epoch_collate(stack), Err)


def test_a_closed_hdf5_file_is_an_error_with_a_repair(tmp_path):
    with in_hdf5(X, tmp_path / "x").file as file:
        lent, read = Dataset.of_arrays(file["x"]), Dataset.of_arrays(file["x"][:])
    with pytest.raises(ValueError, match=r"has been closed.*\[:\]"):
        lent[0]
    assert read[0].tolist() == X[0].tolist()


@pytest.mark.parametrize(
    ("given", "message"),
    [
        (scipy.sparse.coo_array(X[0]), "reshape it"),
        (TensorDict(x=torch.ones(3)), "batch_size"),
        (zarr.array(1), "no axis of rows"),
    ],
)
def test_what_has_no_rows_is_refused(given, message):
    with pytest.raises(ValueError, match=message):
        Dataset.of_arrays(given)


def test_a_sparse_matrix_is_lent_and_a_few_of_its_rows_pickle_alone():
    x = scipy.sparse.csr_array(np.tile(X, (99, 1)))
    dataset = Dataset.of_arrays(x)
    x.data[:] = 9
    assert set(dataset[1].data) == {9}
    assert len(pickle.dumps(dataset[:3])) < 2000


def test_sparse_samples_that_are_not_rows_stay_a_list():
    graphs = [scipy.sparse.eye_array(n) for n in (1, 2)]
    assert stack(graphs).unwrap() == graphs
    rows = [scipy.sparse.csr_matrix(np.ones((1, n))) for n in (1, 2)]
    assert "sample 1 has sparse float64[1, 2]" in stack(rows).message


def test_tensordicts_keep_their_batch_size():
    def sample(length, name):
        inner = TensorDict(y=torch.ones(2, 5), batch_size=2)
        return TensorDict(ids=torch.ones(length), inner=inner, name=name)

    batch = pad({"ids": 0})([sample(1, "a"), sample(2, "b"), sample(3, "c")]).unwrap()
    assert (batch.batch_size, batch["inner"].batch_size) == ((3,), (3, 2))
    assert (batch[1]["name"], batch[1]["ids"].tolist()) == ("b", [1, 1, 0])
    assert pad_rows(batch, 4).unwrap()[0].batch_size == (4,)
    assert whole(batch)["name"] == ["a", "b", "c"]


def test_a_tensordict_is_copied_unless_it_is_mapped(tmp_path):
    plain = TensorDict(x=torch.zeros(9000, 9), batch_size=9000)
    mapped = plain.memmap(tmp_path)
    copied, lent = Dataset.of_arrays(plain), Dataset.of_arrays(mapped)
    plain["x"].add_(1), mapped["x"].add_(1), lent[0]["x"].add_(1)
    assert (copied[0]["x"][0], lent[0]["x"][0]) == (0, 1)
    assert len(pickle.dumps(lent)) < 3000
    assert pickle.loads(pickle.dumps(lent))[5]["x"][0] == 1


def test_a_resized_array_is_an_error_until_it_is_wrapped_anew(tmp_path):
    array = in_zarr(X, tmp_path / "x")
    dataset = Dataset.of_arrays(array)
    array.resize((50, 6))
    with pytest.raises(ValueError, match=r"had 100 rows.*has 50.*of_arrays"):
        dataset.to_list()
    assert len(Dataset.of_arrays(array).to_list()) == 50


def test_every_kind_reaches_a_worker_process(tmp_path):
    datasets.Dataset.from_dict({"x": X}).save_to_disk(tmp_path / "saved")
    every = {kind: make(X, tmp_path / kind) for kind, make in KINDS.items()}
    run = run_of(every | {"files": datasets.load_from_disk(tmp_path / "saved")})
    assert list(run.prefetch(1, processes=True)) == list(run)


def test_a_zarr_group_is_a_dict_of_its_arrays(tmp_path):
    zarr.save_group(str(tmp_path), x=X, y=X[:, 0])
    group = zarr.open_group(str(tmp_path), mode="r")
    assert exact(whole(group)) == exact({"x": X, "y": X[:, 0]})
    for take_in in (Dataset.of_list, Dataset.of_source):
        with pytest.raises(TypeError, match=r"use Dataset\.of_arrays"):
            take_in(group)


@pytest.mark.parametrize("write", [in_hdf5, in_zarr])
def test_long_rows_on_disk_are_split_as_those_in_memory_are(write, tmp_path):
    on_disk, in_memory = (
        pack(Dataset.of_arrays(x), 4, 0, overflow="split")
        for x in (write(X[:5], tmp_path / "x"), X[:5])
    )
    assert exact(whole(on_disk)) == exact(whole(in_memory))


@tensorclass
class Point:
    x: torch.Tensor


def zeroed(point):
    point.x.zero_()
    return point


@pytest.mark.parametrize("take_in", [Dataset.of_list, Dataset.of_source])
def test_the_rows_of_a_tensorclass_are_stacked_padded_copied_and_compared(take_in):
    points = Point(x=torch.eye(3), batch_size=[3])
    dataset = take_in(points)
    assert not whole(lazy_map(zeroed, dataset)).x.any()
    batch, _ = pad_rows(whole(dataset), 4).unwrap()
    assert type(batch) is Point
    assert exact(batch.x) == exact(torch.eye(3)[[0, 1, 2, 2]])
    assert dataset == Dataset(points.clone()) != dataset[::-1]


def test_a_tensorclass_is_taken_in_as_its_tensordict():
    points = Point(x=torch.eye(3), batch_size=[3])
    with pytest.raises(TypeError, match=r"pass its \.to_tensordict\(\)"):
        Dataset.of_arrays(points)
    assert exact(whole(points.to_tensordict())["x"]) == exact(points.x)
