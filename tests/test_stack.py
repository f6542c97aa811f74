"""`stack` on every kind of sample, and what it refuses."""

import enum
import warnings
from collections import OrderedDict, UserDict, defaultdict, namedtuple
from dataclasses import dataclass
from types import MappingProxyType

import attrs
import jax.numpy as jnp
import numpy as np
import pytest
import torch
from torch.utils.data import default_collate

from proofs_as_tests.model import exact
from runtime_train import stack

Point = namedtuple("Point", "x y")
Label = enum.IntEnum("Label", "CAT DOG")
THING = object()


@pytest.mark.parametrize(
    ("samples", "batch"),
    [
        ([True, False], np.array([True, False])),
        ([1, 2], np.int64([1, 2])),
        ([1, 0.5], np.float64([1, 0.5])),
        ([1j, 2], np.complex128([1j, 2])),
        ([Label.DOG, True], np.int64([2, 1])),
        ([np.uint8(1), 2], np.uint8([1, 2])),
        ([np.float32([1]), [0.5]], np.float32([[1], [0.5]])),
        ([[1, 2, 3], [4, 5, 6]], np.int64([[1, 2, 3], [4, 5, 6]])),
        ([[np.float32(1), np.int8(2), 0.1]], np.float64([[1, 2, 0.1]])),
        ([[[1], [2]]], np.int64([[[1], [2]]])),
        ([[np.uint8([1]), np.uint8([2])]], np.uint8([[[1], [2]]])),
        ([[torch.ones(1), torch.ones(1)]], torch.ones(1, 2, 1)),
        ([np.array(["a"]), np.array(["bc"])], np.array([["a"], ["bc"]])),
        ([torch.ones(2).half()] * 2, torch.ones(2, 2).half()),
        ([jnp.int8(1), jnp.int8(2)], jnp.int8([1, 2])),
        ([torch.Size([1, 2])], np.int64([[1, 2]])),
        ([b"ab", b"c"], [b"ab", b"c"]),
        ([np.str_("a"), "b"], ["a", "b"]),
        ([None, "a", ["b"]], [None, "a", ["b"]]),
        ([["a", "b"], [], ["c"]], [["a", "b"], [], ["c"]]),
        ([[{"box": 1}], []], [[{"box": 1}], []]),
        ([THING, THING], [THING, THING]),
        ([Point(1, "a"), Point(2, "b")], Point(np.array([1, 2]), ["a", "b"])),
        (
            [{"a": (1,), "b": {}}, {"b": {}, "a": (2,)}],
            {"a": (np.array([1, 2]),), "b": {}},
        ),
    ],
)
def test_each_kind_of_sample(samples, batch):
    assert exact(stack(samples).unwrap()) == exact(batch)


class Keywords(dict):
    def __init__(self, *, a):
        super().__init__(a=a)


@pytest.mark.parametrize(
    "make",
    [
        OrderedDict,
        UserDict,
        MappingProxyType,
        lambda d: defaultdict(list, d),
        lambda d: Keywords(**d),
    ],
)
def test_a_mapping_comes_back_as_its_type_and_the_samples_are_untouched(make):
    samples = [make({"a": 1}), make({"a": 2})]
    batch = stack(samples).unwrap()
    assert (type(batch), batch["a"].tolist(), samples[0]["a"]) == (
        type(samples[0]),
        [1, 2],
        1,
    )


@dataclass(frozen=True, slots=True, kw_only=True)
class Frozen:
    x: int


@dataclass
class Derived:
    x: int
    double = None

    def __post_init__(self):
        self.double = 2 * int(self.x)


@attrs.frozen
class Checked:
    x: int = attrs.field(converter=int, validator=attrs.validators.instance_of(int))


@pytest.mark.parametrize("cls", [Frozen, Derived, Checked])
def test_a_record_comes_back_as_its_type(cls):
    batch = stack([cls(x=1), cls(x=2)]).unwrap()
    assert (type(batch), batch.x.tolist()) == (cls, [1, 2])


def test_what_post_init_sets_is_stacked_too():
    assert stack([Derived(1), Derived(2)]).unwrap().double.tolist() == [2, 4]


def test_values_and_dtypes_equal_default_collates():
    samples = [
        {"x": np.float32([n, n]), "n": n, "f": n / 3, "b": n > 0} for n in range(3)
    ]
    theirs = {key: tensor.numpy() for key, tensor in default_collate(samples).items()}
    assert exact(stack(samples).unwrap()) == exact(theirs)


class Opaque(dict):
    def __init__(self, name):
        super().__init__(name=name, size=1)


def deep(wrap, depth=5000):
    sample = 1
    for _ in range(depth):
        sample = wrap(sample)
    return sample


def nested(layout):
    with warnings.catch_warnings(action="ignore"):
        return torch.nested.nested_tensor([torch.ones(1), torch.ones(2)], layout=layout)


def cyclic(container):
    container[0] = container[1] = container
    return container


@pytest.mark.parametrize(
    ("samples", "parts"),
    [
        ([], ["no samples"]),
        ([torch.ones(1), nested(torch.jagged)], ["sample 1 has a nested tensor"]),
        ([{"x": nested(torch.strided)}], ["['x']", "sample 0 has a nested tensor"]),
        ([None, None], ["sample 0 has no value, only None", "return the sample"]),
        (
            [[1, 2, 3], [4, 5]],
            ["sample 0 has length 3 but sample 1 has length 2", "pad"],
        ),
        (
            [[[1], [2]], [[1], [2, 3]]],
            ["sample 0 has length 1 but sample 1 has length 2"],
        ),
        (
            [{"a": (0, np.ones(n))} for n in (2, 2, 3)],
            ["['a'][1]", "sample 0 has shape (2,)", "sample 2", "pad"],
        ),
        ([torch.ones(2), torch.ones(1)], ["shape (2,)", "sample 1 has shape (1,)"]),
        ([jnp.ones(2), jnp.ones(1)], ["shape (2,)", "sample 1 has shape (1,)"]),
        ([np.ones(1, "f4"), np.ones(1)], ["float32", "sample 1", "float64", "cast"]),
        ([np.float32(1), np.float64(1)], ["float32", "float64"]),
        ([torch.ones(1), torch.ones(1).long()], ["torch.float32", "torch.int64"]),
        ([torch.ones(1), torch.ones(1, device="meta")], ["on cpu", "on meta"]),
        ([torch.ones(1), np.ones(1, "f4")], ["one framework"]),
        ([np.datetime64(5, "ns"), 7], ["datetime64", "int64"]),
        ([np.uint8(1), 256], ["sample 1 has 256", "uint8"]),
        ([np.float32(1), 0.1], ["sample 1 has 0.1", "float32"]),
        ([0.5, 2**53 + 1], ["sample 1 has 9007199254740993", "float64"]),
        ([[0, 1], [0.5, np.int64(2**53 + 1)]], ["sample 1 has 9007199254740993"]),
        ([1, "a"], ["sample 0 has 1 (int) but sample 1 has 'a' (str)"]),
        ([["a", 1]], ["sample 0 has 'a' (str) and 1 (int)"]),
        ([[1], None], ["sample 1 has None"]),
        ([[np.ones(2), 1]], ["tuple"]),
        ([np.ones(2), np.ma.ones(2)], ["sample 1 has a masked array"]),
        (
            [{"a": 1}, {"b": 1}],
            ["sample 0 has the key 'a' but sample 1 has no key 'a'"],
        ),
        ([{"a": 1}, {"a": 1, "b": 1}], ["sample 1 has the key 'b'"]),
        ([defaultdict(int, a=1), defaultdict(int, b=1)], ["no key 'a'"]),
        ([(1, 2), (1,)], ["a tuple of 2", "sample 1 has a tuple of 1"]),
        ([Point(1, 2), (1, 2)], ["type Point", "type tuple"]),
        ([None, {"a": 1}], ["type NoneType", "type dict"]),
        ([Opaque("a")], ["Opaque", "use a dict"]),
        ([deep(lambda x: [x])], ["nested more than 60"]),
        ([deep(lambda x: {"a": x})], ["nested more than 60"]),
        ([cyclic({})], ["cycle"]),
        ([[], cyclic([0, 0])], ["sample 1", "cycle"]),
        ([[1, 2], cyclic([0, 0])], ["sample 1", "cycle"]),
    ],
)
def test_each_refusal_names_the_field_the_samples_and_the_repair(samples, parts):
    message = stack(samples).message
    assert message.startswith("stack: ")
    assert all(part in message for part in parts), message
    assert len(message) < 300
