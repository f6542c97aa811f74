"""`Dataset.of_arrays` over Arrow, Polars and Hugging Face tables."""

import datetime
import pickle
import sys
import tracemalloc
from decimal import Decimal
from zoneinfo import ZoneInfo

import datasets
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from PIL import Image

from proofs_as_tests.model import exact
from runtime_train import DataLoader, Dataset, Run, balanced, pad, stack, weighted

from .support import is_gathered, script, whole

datasets.disable_progress_bars()
NOON = datetime.datetime(2020, 1, 2, 12)
IN_TOKYO = NOON.replace(tzinfo=ZoneInfo("Asia/Tokyo"))
GRIDS = np.arange(12, dtype="f4").reshape(2, 2, 3)


def encoded(*chunks):
    return pa.chunked_array([pa.array(chunk).dictionary_encode() for chunk in chunks])


@pytest.mark.parametrize(
    ("column", "expected"),
    [
        (encoded(["a", "b"], ["c", None, "a"]), ["a", "b", "c", None, "a"]),
        (encoded([7, 2**53 + 1], [9, 7]), np.array([7, 2**53 + 1, 9, 7])),
        (pa.array([True, False, True])[1:], np.array([False, True])),
        (pa.array(np.float16([1.5])), np.float16([1.5])),
        (pa.array([None, 1, 2])[1:], np.array([1, 2])),
        (pa.array([[None], [1], [2]])[1:], np.array([[1], [2]])),
        (pa.array([b"\0", None], pa.large_binary()), [b"\0", None]),
        (pa.array(["a" * 40], pa.string_view()), ["a" * 40]),
        (pa.array([NOON]), np.array([NOON], "M8[us]")),
        (pa.array([NOON.date()]), np.array([NOON.date()], "M8[D]")),
        (pa.array([NOON.date()], pa.date64()), np.array([NOON.date()], "M8[ms]")),
        (pa.array([5], pa.duration("ns")), np.array([5], "m8[ns]")),
        (pa.array([NOON.time()]), [NOON.time()]),
        (pa.array([Decimal("0.1")]), [Decimal("0.1")]),
        (pa.array([["a", None], None]), [["a", None], None]),
        (pa.array([[{"id": 2**53 + 1}], []]), [[{"id": 2**53 + 1}], []]),
        (pa.FixedShapeTensorArray.from_numpy_ndarray(GRIDS)[1:], GRIDS[1:]),
        (pl.Series([{"a": 2**53 + 1, "b": 0.5}]), {"a": [2**53 + 1], "b": [0.5]}),
        (pl.Series(["b", "a"], dtype=pl.Categorical), ["b", "a"]),
        (pl.Series(GRIDS), GRIDS),
        (pa.record_batch({"a": [1]}), {"a": np.array([1])}),
    ],
)
def test_each_kind_of_column(column, expected):
    if isinstance(expected, dict):
        expected = {key: np.array(values) for key, values in expected.items()}
    dataset = Dataset.of_arrays(column)
    assert exact(whole(dataset)) == exact(expected)
    assert exact(whole(pickle.loads(pickle.dumps(dataset)))) == exact(expected)


@pytest.mark.parametrize("make", [pa.array, pl.Series, pd.Series])
def test_a_time_zone_is_kept(make):
    (time,) = whole(make([IN_TOKYO]))
    assert (time, time.utcoffset()) == (IN_TOKYO, datetime.timedelta(hours=9))


def test_lists_that_differ_on_an_inner_axis_stay_lists():
    rows = [[[1], [2, 2**53 + 1]], [[None]]]
    assert Dataset.of_arrays(pa.array(rows)).to_list() == rows


@pytest.mark.parametrize("kind", [pa.int8(), pa.list_(pa.bool_()), pa.string()])
def test_a_table_may_be_empty(kind):
    assert Dataset.of_arrays(pa.table({"x": pa.chunked_array([], kind)})).is_empty


PAIRS = pa.list_(pa.int64(), 2)


@pytest.mark.parametrize(
    ("given", "message"),
    [
        (pa.table({"x": [1, None]}), r"\['x'\], sample 1 has a missing value"),
        (pa.chunked_array([[[1]], [[], [2, None]]]), "sample 2 has a missing"),
        (pa.array([[1], None]), "sample 1 has a missing"),
        (pa.array([[[1, 2]], [[3, 4], [5, None]]]), "sample 1 has a missing"),
        (pa.array([[[1, 2]], [None]], pa.list_(PAIRS)), "sample 1 has a missing"),
        (pa.array([{"a": {"b": 1}}, {"a": {}}]), r"\['a'\]\['b'\], sample 1"),
        (pa.array([{"a": "x"}, None]), "sample 1 has a missing"),
        (encoded([1, None]), "sample 1 has a missing"),
        (pa.DictionaryArray.from_arrays([0, 1], [5, None]), "sample 1 has a missing"),
        (pl.Series([[1, 2], [3, None]], dtype=pl.Array(pl.Int64, 2)), "sample 1 has"),
        (pa.table([[1], [2]], names=["a", "a"]), "repeated name"),
        (pa.table({}), "no arrays"),
    ],
)
def test_what_cannot_be_held_exactly_is_refused(given, message):
    with pytest.raises(ValueError, match=message):
        Dataset.of_arrays(given)


PERMUTED = pa.FixedShapeTensorArray.from_numpy_ndarray(GRIDS.transpose(0, 2, 1))
PICTURES = datasets.Dataset.from_dict(
    {"x": [[Image.new("L", (1, 1))]]},
    datasets.Features(x=datasets.Sequence(datasets.Image())),
)
NUMBERS = datasets.Dataset.from_dict({"x": [None, 1, 2], "y": [3, 4, 5]})
UNDECODED = datasets.Sequence(datasets.Image(decode=False))


@pytest.mark.parametrize(
    ("given", "message", "repaired"),
    [
        (pl.Series([NOON.time()]), "cast them to int64", lambda x: x.cast(pl.Int64)),
        (pl.Series([2**70], dtype=pl.Int128), "cast it", lambda x: x.cast(pl.String)),
        (pl.Series([object()]), "to_list", lambda x: x.to_list()),
        (PERMUTED, "to_numpy_ndarray", lambda x: x.to_numpy_ndarray()),
        (pa.array([1, None]), "fill in", lambda x: x.fill_null(0)),
        (NUMBERS, "drop", lambda x: x.filter(lambda row: row["x"] is not None)),
        (PICTURES, "decode=False", lambda x: x.cast_column("x", UNDECODED)),
        (
            NUMBERS.remove_columns("x").with_transform(dict),
            r"with_format\(None\)",
            lambda x: x.with_format(None),
        ),
    ],
)
def test_each_repair_works(given, message, repaired):
    with pytest.raises(ValueError, match=message):
        Dataset.of_arrays(given)
    assert Dataset.of_arrays(repaired(given)).to_list()


def test_a_dataset_that_decodes_is_read_as_a_source():
    assert Dataset.of_source(PICTURES)[0]["x"][0].size == (1, 1)


def test_without_pyarrow_the_error_names_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "pyarrow", None)
    with pytest.raises(ModuleNotFoundError, match=r"runtime_train\[arrow\]"):
        Dataset.of_arrays(pl.DataFrame({"a": [1]}))


@pytest.mark.parametrize("make", [pa.array, pl.Series])
def test_a_sampler_takes_a_column(make):
    assert weighted(make([1, 2])) == weighted([1, 2])
    assert balanced(make(["a", "b", "a"])) == balanced(["a", "b", "a"])


COLUMNS = {
    "ids": [[n] * (n % 3) for n in range(7)],
    "text": [f"row {n}" for n in range(7)],
    "y": [n / 2 for n in range(7)],
}
WRITERS = {
    "pandas": lambda path: pd.DataFrame(COLUMNS).to_parquet(path, row_group_size=3),
    "polars": lambda path: pl.DataFrame(COLUMNS).write_parquet(path, row_group_size=3),
    "datasets": lambda path: datasets.Dataset.from_dict(COLUMNS).to_parquet(path, 3),
}
READERS = {
    "pyarrow": pq.read_table,
    "polars": pl.read_parquet,
    "pandas": lambda path: dict(pd.read_parquet(path)),
    "datasets": lambda path: datasets.Dataset.from_parquet(
        str(path), cache_dir=str(path.parent)
    ),
}


@pytest.mark.parametrize("reader", READERS)
@pytest.mark.parametrize("writer", WRITERS)
def test_parquet_from_any_writer_pads_as_its_rows(writer, reader, tmp_path):
    WRITERS[writer](tmp_path / "x.parquet")
    dataset = Dataset.of_arrays(READERS[reader](tmp_path / "x.parquet"))
    collate = pad({"ids": -1})
    assert is_gathered(dataset, collate)
    expected = collate(pa.table(COLUMNS).to_pylist()[::-1]).unwrap()
    assert exact(whole(dataset[::-1], collate)) == exact(expected)


def saved(folder, size=3000, first=0):
    columns = {"ids": [[n] * (n % 300) for n in range(first, first + size)]}
    table = datasets.Dataset.from_dict(columns | {"y": range(first, first + size)})
    table.save_to_disk(folder)
    return datasets.load_from_disk(folder)


@pytest.mark.parametrize(
    "view",
    [
        lambda x: x,
        lambda x: x.shuffle(1).select(range(5, 99)).filter(lambda row: row["y"] % 2),
        lambda x: x.select(range(1500, 2500)).rename_column("y", "z"),
        lambda x: x.add_column("z", list(range(len(x)))).shuffle(2),
        lambda x: x.with_format("torch", columns=["ids"]),
    ],
)
def test_a_hugging_face_dataset_gives_the_rows_that_it_shows(view, tmp_path):
    source = view(saved(tmp_path))
    dataset = Dataset.of_arrays(source)
    assert dataset == Dataset.of_list(source)
    assert pickle.loads(pickle.dumps(dataset)) == dataset


def test_a_mapped_hugging_face_dataset_pickles_as_its_files(tmp_path):
    source = saved(tmp_path)  # of 3.6 MB
    dataset = Dataset.of_arrays(source.shuffle(1))
    run = Run(DataLoader(dataset, 8, True), pad({"ids": 0}))
    for value, most in [(dataset, 30_000), (dataset[:700], 30_000), (run[3], 6000)]:
        assert len(pickle.dumps(value)) < most
        assert pickle.loads(pickle.dumps(value)) == value
    assert len(pickle.dumps(Dataset.of_arrays(source))) < 3000


def test_a_hugging_face_dataset_that_was_saved_anew_does_not_unpickle(tmp_path):
    pickled = pickle.dumps(Dataset.of_arrays(saved(tmp_path)))
    saved(tmp_path, first=300)
    with pytest.raises(ValueError, match=r"\.arrow.* has changed"):
        pickle.loads(pickled)


def test_a_few_rows_of_a_table_pickle_at_about_their_own_size():
    rows = [{"x": [n] * 40, "ids": [n] * (n % 50), "s": "x" * 99} for n in range(4000)]
    table = pa.concat_tables([pa.Table.from_pylist(rows) for _ in range(2)])
    for given in (table, datasets.Dataset(table).shuffle(1)):
        few = Dataset.of_arrays(given).take([7999, 5, 5, 4000])
        assert len(pickle.dumps(few)) < 6000
        assert pickle.loads(pickle.dumps(few)) == few


def test_a_mapped_table_is_lent_and_none_of_its_values_is_read(tmp_path):
    def write(value):
        rows = [np.full(500 + n % 2, value) for n in range(2000)]
        fixed = pa.FixedSizeListArray.from_arrays(np.full(2000 * 50, value), 50)
        table = pa.table({"ids": rows, "x": fixed, "s": [str(value) * 500] * 2000})
        with (
            open(path, "r+b") as file,
            pa.ipc.new_file(file, table.schema) as writer,
        ):
            writer.write_table(table, max_chunksize=100)

    path = tmp_path / "x.arrow"
    path.touch()
    write(1)
    table = pa.ipc.open_file(pa.memory_map(str(path))).read_all()
    before = pa.total_allocated_bytes()
    tracemalloc.start()
    dataset = Dataset.of_arrays(table).append(Dataset.of_arrays(table))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak + pa.total_allocated_bytes() - before < 300_000  # of 10 MB
    write(2)
    sample = dataset[1234]
    assert (set(sample["ids"]), set(sample["x"]), set(sample["s"])) == ({2}, {2}, {"2"})


@pytest.mark.parametrize("holder", ["list", "pa.array"])
def test_a_forked_worker_does_not_copy_a_column_of_text(holder):
    code = f"""
        import os, psutil, pyarrow as pa
        from runtime_train import *
        texts = {holder}([str(n).ljust(200) for n in range(200_000)])
        loader = DataLoader(Dataset.of_arrays({{"s": texts}}), 500, shuffle=True)
        batches = loader.batches(stack).unwrap()[1]
        if os.fork() == 0:
            before = psutil.Process().memory_full_info().uss
            assert sum(len(batch["s"]) for batch in batches) == 200_000
            print(psutil.Process().memory_full_info().uss - before, flush=True)
            os._exit(0)
        os.wait()
    """
    assert int(script(code)) < 5_000_000  # of 40 MB


@pytest.mark.parametrize("sizes", [[50_000, 50_000, 7], [7, 60_000, 40_000]])
def test_a_long_epoch_over_mapped_chunks_gives_the_arrays_batches(sizes, tmp_path):
    x = np.arange(3 * sum(sizes), dtype="i4").reshape(-1, 3)
    table = pa.table({"x": pa.FixedSizeListArray.from_arrays(x.ravel(), 3)})
    with pa.ipc.new_file(tmp_path / "x", table.schema) as writer:
        for stop, size in zip(np.cumsum(sizes), sizes, strict=True):
            writer.write_table(table[stop - size : stop])
    table = pa.ipc.open_file(pa.memory_map(str(tmp_path / "x"))).read_all()
    ours, plain = (
        DataLoader(Dataset.of_arrays(given), 999, True).epoch_collate(stack).unwrap()[1]
        for given in (table, {"x": x})
    )
    assert exact(ours) == exact(plain)


@pytest.mark.parametrize("first", [2, None])
def test_a_hugging_face_array_feature_keeps_its_shape_and_dtype(first):
    rows = [GRIDS[0], GRIDS[1, : first or 1]]
    features = datasets.Features(x=datasets.Array2D((first, 3), "float32"))
    source = datasets.Dataset.from_dict({"x": rows}, features)
    assert exact(Dataset.of_arrays(source).to_list()) == exact([{"x": x} for x in rows])


def test_a_formats_type_is_not_applied():
    source = datasets.Dataset.from_dict({"x": [0.1]}).with_format("torch")
    assert exact(whole(source)) == exact({"x": np.array([0.1])})


def test_an_arrow_file_pickles_as_its_path_only_through_hugging_face(tmp_path):
    table, path = pa.table({"x": np.arange(9000)}), str(tmp_path / "x.arrow")
    with pa.ipc.new_stream(path, table.schema) as writer:
        writer.write_table(table)
    plain = Dataset.of_arrays(pa.ipc.open_stream(pa.memory_map(path)).read_all())
    by_path = Dataset.of_arrays(datasets.Dataset.from_file(path))
    assert len(pickle.dumps(by_path)) < 2000 < table.nbytes < len(pickle.dumps(plain))
    assert plain == by_path
