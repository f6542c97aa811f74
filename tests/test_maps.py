"""Memory maps and overlapping views: never copied unasked, and pickled by reference."""

import mmap
import os
import pickle
import shutil
import tracemalloc

import numpy as np
import psutil
import pytest
import torch
from numpy.lib.stride_tricks import sliding_window_view

from proofs_as_tests.model import exact
from runtime_train import Dataset, pad

from .support import is_gathered, script, whole

X = np.arange(400_000.0).reshape(-1, 4)
pytestmark = pytest.mark.filterwarnings("ignore:The given NumPy array is not writable")


@pytest.fixture
def path(tmp_path):
    np.save(tmp_path / "x.npy", X)
    return tmp_path / "x.npy"


def peak_of(work):
    """What `work` gives, and the most memory that it had NumPy and Python take."""
    tracemalloc.start()
    try:
        return work(), tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def by_hand(path):
    with open(path, "r+b") as file:
        memory = mmap.mmap(file.fileno(), 0)
    return np.frombuffer(memory, offset=128).reshape(X.shape)


MAPS = {
    "read-only": lambda path: np.load(path, mmap_mode="r"),
    "default mode": lambda path: np.memmap(path, float, offset=128, shape=X.shape),
    "mmap": by_hand,
    "tensor": lambda path: torch.from_numpy(np.load(path, mmap_mode="r+")),
    "read-only tensor": lambda path: torch.from_numpy(np.load(path, mmap_mode="r")),
}


@pytest.mark.parametrize("kind", MAPS)
def test_a_map_is_not_copied_and_pickles_as_its_path(kind, path):
    given = MAPS[kind](path)

    def work():
        dataset = Dataset.of_arrays(given).append(Dataset.of_arrays(given))
        return pickle.dumps(pickle.loads(pickle.dumps(dataset)))

    saved, peak = peak_of(work)
    assert peak < X.nbytes // 4
    assert len(saved) < 1500
    batch = whole(pickle.loads(saved).take([100_005, 0]))
    assert torch.is_tensor(batch) == torch.is_tensor(given)
    assert batch.tolist() == X[[5, 0]].tolist()


@pytest.mark.parametrize(
    "view",
    [
        np.asarray,
        lambda x: x[1000:][::-3, 1:],
        lambda x: x[:, 2],
        lambda x: sliding_window_view(x.ravel(), 16),
        lambda x: x.view(">f8"),
    ],
)
def test_so_does_any_view_of_one(path, view):
    dataset = Dataset.of_arrays(view(np.load(path, mmap_mode="r")))
    saved = pickle.dumps(pickle.loads(pickle.dumps(dataset)))
    batch = whole(pickle.loads(saved).take([5, 0]))
    assert len(saved) < 1000
    assert type(batch) is np.ndarray
    assert exact(batch) == exact(view(X)[[5, 0]].astype(float))


def private_tensor(path):
    torch.save(torch.tensor(X), path)
    return torch.load(path, mmap=True)


@pytest.mark.parametrize(
    "make", [MAPS["default mode"], lambda p: np.load(p, mmap_mode="c"), private_tensor]
)
def test_a_writable_map_is_lent_so_a_write_shows_in_a_pickle_too(make, path):
    given = make(path)
    dataset = Dataset.of_arrays(given)
    given[0, 0] = 9
    assert dataset[0][0] == pickle.loads(pickle.dumps(dataset))[0][0] == 9
    assert len(pickle.dumps(dataset[:3])) < 1500


def test_a_tensor_in_shared_memory_is_no_map_and_is_copied():
    given = torch.tensor(X).share_memory_()
    dataset = Dataset.of_arrays(given)
    given += 1
    assert dataset[0][0] == 0


@pytest.mark.parametrize("stops", [(50_000, 50_000), (50_000, 20_000)])
def test_maps_in_a_list_are_not_copied(path, stops):
    rows = [np.load(path, mmap_mode="r")[:stop] for stop in stops]
    dataset, peak = peak_of(lambda: Dataset.of_arrays(rows))
    assert peak < 100_000
    assert exact(whole(dataset, pad(0))) == exact(pad(0)(rows).unwrap())


def test_appended_maps_are_gathered(path):
    first, second = (Dataset.of_arrays(np.load(path, mmap_mode="r")) for _ in range(2))
    assert is_gathered(first.append(second))


def test_a_few_rows_beside_a_map_pickle_at_their_own_size(path):
    few = Dataset.of_arrays((np.load(path, mmap_mode="r"), X)).take([7, 3])
    assert len(pickle.dumps(few)) < 2000
    assert pickle.loads(pickle.dumps(few)) == few


def replaced(path):
    np.save(path.with_name("new.npy"), X[::-1])
    os.replace(path.with_name("new.npy"), path)


CHANGES = {
    "replaced": replaced,
    "another dtype": lambda path: np.save(path, X.astype(np.int64)),
}


@pytest.mark.parametrize("change", CHANGES)
@pytest.mark.parametrize("kind", ["read-only", "default mode", "read-only tensor"])
@pytest.mark.parametrize("pickled_first", [True, False])
def test_a_changed_file_is_an_error_that_names_it(kind, change, pickled_first, path):
    dataset = Dataset.of_arrays(MAPS[kind](path))
    early = pickle.dumps(dataset)
    opened = pickle.loads(early)
    CHANGES[change](path)
    with pytest.raises(ValueError, match=r"x\.npy has changed.*restore"):
        pickle.loads(early if pickled_first else pickle.dumps(dataset))
    np.save(path, X)
    assert pickle.loads(early)[7].tolist() == opened[7].tolist()


def test_a_shrunken_file_is_an_error_that_names_it(path):
    saved = pickle.dumps(Dataset.of_arrays(np.load(path, mmap_mode="r")))
    np.save(path, np.zeros(3))
    with pytest.raises(ValueError, match=r"x\.npy is shorter"):
        pickle.loads(saved)


def test_a_copy_of_the_file_at_its_path_opens_in_another_process(path):
    dataset = Dataset.of_arrays(np.load(path, mmap_mode="r"))
    path.with_suffix(".pickle").write_bytes(pickle.dumps(dataset))
    os.replace(shutil.copyfile(path, path.with_name("copy")), path)
    os.utime(path, (0, 0))
    code = "import pickle, sys; print(pickle.load(open(sys.argv[1], 'rb'))[1])"
    assert script(code, path.with_suffix(".pickle")) == f"{X[1]}\n"


def test_many_slices_of_one_map_unpickle_to_one_descriptor(path):
    x = np.load(path, mmap_mode="r")
    saved = pickle.dumps([Dataset.of_arrays(x[at : at + 9]) for at in range(1100)])
    before = psutil.Process().num_fds()
    opened = pickle.loads(saved)
    assert psutil.Process().num_fds() <= before + 1
    assert opened[1099][0].tolist() == X[1099].tolist()


SERIES = np.arange(37_500.0)  # 0.3 MB


@pytest.mark.parametrize(
    "view",
    [
        lambda x: sliding_window_view(x, 1024),
        lambda x: sliding_window_view(x, 1024)[::-2, ::-1],
        lambda x: np.broadcast_to(x, (1000, len(x))),
        lambda x: torch.from_numpy(x).unfold(0, 1024, 1),
    ],
)
def test_an_overlapping_view_takes_no_more_memory_than_its_data(view):
    series = SERIES.copy()
    given = view(series)

    def work():
        dataset = Dataset.of_arrays(given).append(Dataset.of_arrays(given))
        return dataset, pickle.dumps(dataset), pickle.dumps(dataset[:200])

    (dataset, *pickles), peak = peak_of(work)
    assert peak < 12 * SERIES.nbytes
    series += 1
    for each in (dataset, *map(pickle.loads, pickles)):
        assert whole(each.take([9, 2])).tolist() == view(SERIES)[[9, 2]].tolist()


def test_so_does_one_in_a_dtype_that_numpy_lacks():
    given = torch.ones(20_000, dtype=torch.bfloat16).unfold(0, 1024, 1)
    dataset = Dataset.of_arrays(given).append(Dataset.of_arrays(given))
    given[0, 0] = 2
    assert len(pickle.dumps(dataset)) < 100_000
    assert dataset[0][0] == 1


@pytest.mark.parametrize(("copy", "seen"), [(True, 0), (False, 9)])
def test_a_small_tensor_over_a_map_is_lent_only_when_asked(copy, seen, path):
    given = MAPS["tensor"](path)[:10]
    dataset = Dataset.of_arrays(given, copy=copy)
    given[0, 0] = 9
    assert dataset[0][0] == seen
