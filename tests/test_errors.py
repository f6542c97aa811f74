"""Constructors raise, operations return `Result`, and messages name the repair."""

import numpy as np
import pytest

from runtime_train import (
    DataLoader,
    Dataset,
    Err,
    Ok,
    ResultError,
    lcg_next,
    shuffle_pairs,
    stack,
)
from runtime_train._storage.shuffle import shuffle_refusal

from .support import notes

DS = Dataset.of_list(range(10))
LOADER = DataLoader(DS, 4)

NATURALS = [
    ("seed", lcg_next),
    ("seed", lambda n: shuffle_pairs(n, [])),
    ("seed", DS.shuffle),
    ("n", DS.split_at),
    ("batch_size", DS.batches),
    ("batch_size", DS.batches_array),
    ("batch_size", lambda n: DataLoader(DS, n)),
    ("seed", lambda n: DataLoader(DS, 1, seed=n)),
]


@pytest.mark.parametrize(("name", "call"), NATURALS)
def test_a_natural_number_is_an_int_that_is_not_negative(name, call):
    with pytest.raises(ValueError, match=f"^{name} must be 0 or more, not -1$"):
        call(-1)
    for wrong in (2.0, 0.5, True, np.True_, "2", None):
        with pytest.raises(TypeError, match=f"^{name} must be an int"):
            call(wrong)
    assert call(np.uint8(200)) == call(200)


@pytest.mark.parametrize("wrong", [True, 1.0, "0"])
def test_get_takes_an_int(wrong):
    with pytest.raises(TypeError, match=r"^i must be an int"):
        DS.get(wrong)


@pytest.mark.parametrize("wrong", ["false", 0, 1, None])
def test_a_flag_is_a_bool(wrong):
    for name in ("shuffle", "drop_last"):
        with pytest.raises(TypeError, match=f"^{name} must be True or False"):
            DataLoader(DS, 1, **{name: wrong})
    with pytest.raises(TypeError, match=r"^copy must be True or False"):
        Dataset.of_arrays([1], copy=wrong)


def test_numpy_arguments_are_stored_as_pythons():
    loader = DataLoader(DS, np.int8(4), np.True_, np.uint64(2**63), np.False_)
    stored = [loader.batch_size, loader.shuffle, loader.seed, loader.drop_last]
    assert [(type(x), x) for x in stored] == [
        (int, 4),
        (bool, True),
        (int, 2**63),
        (bool, False),
    ]


def test_the_defaults_are_leans():
    assert (LOADER.shuffle, LOADER.seed, LOADER.drop_last) == (False, 0, False)


@pytest.mark.parametrize(
    ("habit", "repair"),
    [
        (lambda: [*LOADER.epoch()], r"\.unwrap\(\)"),
        (lambda: [*Err("no")], r"\.unwrap\(\)"),
        (lambda: bool(Ok(1)), r"isinstance\(result, Ok\)"),
        (lambda: bool(Err("no")), r"isinstance\(result, Ok\)"),
        (lambda: Ok(1).and_then(str), "not '1'; use map"),
        (lambda: Err(ValueError()), "must be <class 'str'>"),
        (lambda: list(LOADER), r"loader\.batches\(stack\)"),
        (lambda: len(LOADER), "num_batches"),
        (
            lambda: DataLoader([1, 2], 1),
            r"^dataset must be a Dataset, not a list.*of_list",
        ),
        (lambda: DataLoader(np.zeros(3), 1), "of_arrays"),
        (
            lambda: DataLoader(DS.shuffle(0), 1),
            "unpack the pair that shuffle or split_at gives$",
        ),
        (lambda: DS.append([1]), "^other must be a Dataset"),
        (lambda: DS[[1, 2]], "use take"),
        (lambda: DS.map(None), "^f must be a function"),
        (lambda: LOADER.batches("stack"), "^collate must be a function"),
        (lambda: LOADER.epoch("tag"), "positional"),
        (lambda: stack(x for x in [1]), "list of samples"),
    ],
)
def test_habits_from_other_loaders_name_the_repair(habit, repair):
    with pytest.raises(TypeError, match=repair):
        habit()


def test_the_shuffles_limit_is_exactly_the_generators_period():
    assert shuffle_refusal(2**31) is None
    huge = Dataset.of_source(range(2**31 + 1))
    assert (
        DataLoader(huge, 1, shuffle=True)
        .epoch()
        .message.startswith("epoch: cannot shuffle 2147483649")
    )
    assert DataLoader(huge, 0, shuffle=True).epoch() == Err(
        "epoch: batchSize must be > 0"
    )


def test_the_constructors_ignore_the_dataset_that_they_are_called_on():
    assert DS.of_list([1]) == DS.of_arrays([1]) == DS.of_source([1]) == Dataset([1])


def test_a_loader_is_true_although_it_has_no_len():
    assert bool(LOADER) is True


@pytest.mark.parametrize(
    "indices",
    [[10], [-1], np.array([0, 10]), [2**70], np.array([2**63], "u8"), range(11)],
)
def test_take_refuses_an_index_out_of_range(indices):
    with pytest.raises(IndexError, match=r"^indices holds.*out of range"):
        DS.take(indices)


@pytest.mark.parametrize(
    "indices",
    [[True], [1, True], np.ones(10, bool), [1.0], [[1]], np.eye(2, dtype=int), 3],
)
def test_take_refuses_what_is_not_a_run_of_indices(indices):
    with pytest.raises(TypeError, match=r"^indices must be a.* sequence of ints"):
        DS.take(indices)


def test_take_keeps_its_own_indices():
    indices = np.array([3, 3, 1])
    taken = DS.take(indices)
    indices[0] = 0
    assert taken.to_list() == DS.take(iter([np.uint8(3), 3, 1])).to_list() == [3, 3, 1]


def test_indexing_is_a_tuples():
    assert (DS[-1], DS[np.int64(2)], list(reversed(DS[:2])), 3 in DS) == (
        9,
        2,
        [1, 0],
        True,
    )
    for index in (10, -11):
        with pytest.raises(IndexError, match="out of range for 10 samples"):
            DS[index]


@pytest.mark.parametrize("kind", [ZeroDivisionError, ResultError])
def test_a_users_exception_passes_through_with_its_place(kind):
    def fail_on_six(value):
        if value == 6 or value == [4, 5, 6, 7]:
            raise kind("mine")

    lazy = LOADER.batches(fail_on_six).unwrap()[1]
    for call, place in [
        (lambda: DS.map(fail_on_six), "sample 6"),
        (lambda: LOADER.epoch_collate(fail_on_six), "batch 1"),
        (lambda: list(lazy), "batch 1"),
        (lambda: lazy[1:][0], "batch 1"),
    ]:
        with pytest.raises(kind, match="mine") as raised:
            call()
        assert place in notes(raised)


def stop(_):
    raise StopIteration


@pytest.mark.parametrize(
    "read",
    [
        lambda: DS.map(stop),
        lambda: LOADER.epoch_collate(stop),
        lambda: LOADER.batches(stop).unwrap()[1][0],
        lambda: list(LOADER.batches(stop).unwrap()[1]),
        lambda: LOADER.batches(stop).unwrap()[1].collect(),
    ],
)
def test_stop_iteration_in_a_users_function_ends_no_loop_around_it(read):
    with pytest.raises(RuntimeError, match=r"StopIteration was raised while .* 0"):
        list(map(lambda _: read(), range(3)))  # noqa: C417 (which it would end)


def test_a_lazy_batch_raises_its_collates_error_only_when_read():
    _, batches = LOADER.batches(lambda xs: Err("short") if len(xs) < 4 else xs).unwrap()
    assert batches[0] == [0, 1, 2, 3]
    with pytest.raises(ResultError, match="short"):
        batches[2]
