"""Each repair that a refusal of data names gives what was wanted."""

import io
import re
from dataclasses import dataclass

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.dataset
import pyarrow.parquet
import pytest
import torch
from torch.utils import data

from runtime_train import Dataset, Ok, pad, pad_rows, stack, windows

from .support import Counting, whole
from .test_stack import Opaque, cyclic


@dataclass
class Record:
    x: list


ONE, TWO, SINGLE = np.ones(1), np.ones(2), np.ones(1, "f4")
MASKED = np.ma.masked_array([1, 2], [0, 1])
MASKING = pad({"x": 0}, masks={"x": "m"})
BIG = 2**53 + 1

# What is refused, the repair that it names, and the same after that repair.
COLLATES = [
    (stack([[1], [2, 3]]), "in a pad(...) collate", pad(0)([[1], [2, 3]])),
    (stack([1, None]), "fill in or drop", stack([1, 0])),
    (stack([BIG, 0.5]), "cast the field", stack([float(BIG), 0.5])),
    (stack([MASKED]), ".filled(value)", stack([(MASKED.filled(0), MASKED.mask)])),
    (stack([ONE, SINGLE]), "one dtype", stack([ONE, SINGLE.astype(float)])),
    (stack([[ONE, torch.ones(1)]]), "in a tuple", stack([(ONE, torch.ones(1))])),
    (stack([[TWO, np.eye(2)]]), "in a tuple", stack([(TWO, np.eye(2))])),
    (
        stack([torch.ones(1), torch.ones(1, device="meta")]),
        "on one device",
        stack([torch.ones(1).to("meta"), torch.ones(1, device="meta")]),
    ),
    (stack([(1,), (2, 3)]), "use a list, and pad", pad(0)([[1], [2, 3]])),
    (stack([{"a": 1}, {}]), "the same keys", stack([{"a": 1}, {"a": 0}])),
    (stack([{"a": 1}, (1,)]), "the same structure", stack([(1,), (1,)])),
    (stack([Opaque("a")]), "use a dict", stack([dict(Opaque("a"))])),
    (stack([cyclic({})]), "remove the reference", stack([{0: 1}])),
    (
        pad(0)([np.eye(2), np.eye(3)]),
        "resize the others",
        pad(0)([np.eye(2), np.eye(3)[:, :2]]),
    ),
    (pad(0, length=1)([TWO]), "raise length", pad(0, length=2)([TWO])),
    (pad(-1)([np.uint8([1])]), "to a wider one", pad(-1)([np.int16([1])])),
    (pad(-1)([np.uint8([1])]), "a fill of that dtype", pad(0)([np.uint8([1])])),
    (pad(0)([{"ids": [1]}]), "{'ids': 0}", pad({"ids": 0})([{"ids": [1]}])),
    (pad(0)([([1], [2])]), "{0: 0}", pad({0: 0})([([1], [2])])),
    (pad({"x": 0})([[1]]), "one number as its fill", pad(0)([[1]])),
    (pad({"x": 0})([{"y": [1]}]), "name its fields", pad({"y": 0})([{"y": [1]}])),
    (pad({0: 0})([("a",)]), "leave it out of fill", pad({})([("a",)])),
    (MASKING([Record([1])]), "make the samples dicts", MASKING([vars(Record([1]))])),
    (
        MASKING([{"x": [1], "m": [1]}]),
        "pad that field by naming it",
        pad({"x": 0, "m": 0})([{"x": [1], "m": [1]}]),
    ),
    (pad_rows([TWO, TWO], 3), "in a tuple, not a list", pad_rows((TWO, TWO), 3)),
]


@pytest.mark.parametrize(("refused", "repair", "repaired"), COLLATES)
def test_a_collates_repair_works(refused, repair, repaired):
    assert repair in refused.message
    assert isinstance(repaired, Ok)


FRAME = pd.DataFrame({"n": [1, BIG], "x": [0.5, 1], "s": ["a", "b"]})


class Stream(data.IterableDataset):
    def __iter__(self):
        return iter([1, 2])


def of_dict(frame):
    return Dataset.of_arrays(dict(frame))


@pytest.mark.parametrize(
    ("make", "given", "repair", "repaired"),
    [
        (Dataset.of_arrays, FRAME, r"dict\(frame\)", of_dict),
        (Dataset.of_arrays, FRAME[["n", "x"]], r"dict\(frame\)", of_dict),
        (
            Dataset.of_arrays,
            pd.Series([1, None], dtype="Int64"),
            "fill in or drop",
            lambda x: Dataset.of_arrays(x.fillna(0)),
        ),
        (
            Dataset.of_arrays,
            [np.eye(2), TWO],
            "in a tuple",
            lambda x: Dataset.of_arrays(tuple(x)),
        ),
        (Dataset.of_arrays, Counting(2), "of_source", Dataset.of_source),
        (Dataset.of_source, Stream(), "of_list", Dataset.of_list),
        (Dataset.of_source, FRAME["n"], "of_arrays", Dataset.of_arrays),
        (Dataset.of_list, FRAME[["x"]], "of_arrays", Dataset.of_arrays),
        (
            Dataset.of_source,
            {"train": [1, 2]},
            "pick one split",
            lambda x: Dataset.of_source(x["train"]),
        ),
    ],
)
def test_a_constructors_repair_works(make, given, repair, repaired):
    with pytest.raises((TypeError, ValueError), match=repair):
        make(given)
    assert len(whole(repaired(given), list)) == 2


TABLE = pa.table({"x": [1, 2]})


def parquet_file():
    file = io.BytesIO()
    pyarrow.parquet.write_table(TABLE, file)
    return pyarrow.parquet.ParquetFile(file)


@pytest.mark.parametrize("take_in", [Dataset.of_arrays, Dataset.of_source])
@pytest.mark.parametrize(
    "make",
    [
        lambda: pyarrow.dataset.dataset(TABLE),
        lambda: pyarrow.dataset.dataset(TABLE).scanner(),
        lambda: pl.from_arrow(TABLE).lazy(),
        TABLE.to_reader,
        parquet_file,
    ],
)
def test_a_table_that_is_not_yet_read_names_the_method_that_reads_it(make, take_in):
    with pytest.raises(TypeError, match="has not been read") as raised:
        take_in(make())
    (method,) = re.findall(r"its \.(\w+)\(\) to Dataset.of_arrays", str(raised.value))
    assert Dataset.of_arrays(getattr(make(), method)()) == Dataset.of_arrays(TABLE)


@pytest.mark.parametrize("hold", [Dataset.of_list, Dataset.of_arrays])
def test_a_dataset_in_place_of_an_array_names_how_to_get_one(hold):
    dataset = hold([1, 2, 3])
    repair = re.escape("stack(dataset.to_list()).unwrap()")
    with pytest.raises(TypeError, match=repair):
        windows(dataset, 2)
    with pytest.raises(TypeError, match=repair):
        Dataset.of_arrays({"x": dataset})
    assert windows(stack(dataset.to_list()).unwrap(), 2, 1) == Dataset([[1, 2], [2, 3]])
