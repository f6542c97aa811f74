"""The laws that every kind of storage obeys, as checks for other test modules."""

import pickle
from functools import partial

from hypothesis import strategies as st

from runtime_train import DataLoader, Dataset, lazy_map, pad, stack

from . import model
from .strategies import seeds


def shuffled(ds, other, seed):
    return ds.shuffle(seed)[1]


def split(ds, other, n, side):
    return ds.split_at(n)[side]


def sliced(ds, other, cut):
    return ds[cut]


def taken(ds, other, picks):
    return ds.take([pick % ds.size for pick in picks if ds.size])


def appended(ds, other):
    return ds.append(other)


def prepended(ds, other):
    return other.append(ds)


def surrounded(ds, other):
    return other[::-2].append(ds).append(other[1:])


def doubled(ds, other):
    return ds.append(ds)


def rotated(ds, other):
    head, rest = ds.split_at(2)
    return rest.append(head)


def mapped(ds, other):
    return ds.map(lambda sample: sample)


def unpickled(ds, other):
    return pickle.loads(pickle.dumps(ds))


def given_arguments(operation, **arguments):
    return st.builds(partial, st.just(operation), **arguments)


# A program is a list of operations, each from `(dataset, other)` to a dataset.
operations = st.one_of(
    given_arguments(shuffled, seed=seeds),
    given_arguments(split, n=st.integers(0, 9), side=st.integers(0, 1)),
    given_arguments(sliced, cut=st.slices(9)),
    given_arguments(taken, picks=st.lists(st.integers(0, 99))),
    st.sampled_from(
        [appended, prepended, surrounded, doubled, rotated, mapped, unpickled]
    ),
)
programs = st.lists(operations, max_size=4)


@st.composite
def pads(draw):
    """Collates for samples that have a sequence in the field "x"."""
    widths = [{}, {"multiple_of": 4}, {"length": 3}, {"length": 7}]
    return pad(
        {"x": draw(st.sampled_from([1, 1, 0, -1, 0.5]))},
        **draw(st.sampled_from(widths)),
        masks=draw(st.sampled_from([None, {"x": "real"}])),
        side=draw(st.sampled_from(["left", "right"])),
    )


def observe(ds, seed):
    """Everything that Lean's operations can tell about a dataset."""
    loader = DataLoader(ds, 3, shuffle=True, seed=seed)
    epochs = [loader.epoch(), loader.epoch_array(), loader.epoch_collate(stack)]
    results = [
        ds.batches(2),
        ds.batches_array(4),
        *(epoch.map(lambda pair: pair[1]) for epoch in epochs),
    ]
    outcomes = [getattr(result, "message", None) or result.value for result in results]
    samples = ds.to_list(), list(ds), [ds.get(at) for at in (0, 1, ds.size - 1, 99)]
    return model.exact([ds.size, ds.is_empty, samples, outcomes])


def check_indistinguishable(ds, other, samples, program, seed):
    """`ds` holds `samples` and `other` holds them in reverse, in any storage."""
    plain, plain_other = Dataset.of_list(samples), Dataset.of_list(samples[::-1])
    for operation in program:
        ds, plain = operation(ds, other), operation(plain, plain_other)
    assert observe(ds, seed) == observe(plain, seed)
    assert ds == plain


def check_writes_stay_in_the_batch(ds, shuffle):
    before, loader = model.exact(ds.to_list()), DataLoader(ds, 2, shuffle)
    first, *others = loader.epoch_collate(stack).value[1]
    untouched = model.exact(others)
    model.scribble([first, ds[0], ds.to_list(), list(ds), loader.epoch().value[1]])
    scribbled = lazy_map(model.scribble, ds)
    assert scribbled.to_list() == list(scribbled)
    assert model.exact(ds.to_list()) == before
    assert model.exact(others) == untouched


def check_pads_as_its_rows(ds, collate, seed):
    def outcome(dataset, batch_size):
        result = DataLoader(dataset, batch_size, True, seed).epoch_collate(collate)
        return getattr(result, "message", None) or model.exact(result.value[1])

    plain = Dataset.of_list(ds.to_list())
    for batch_size in (1, 3):
        assert outcome(ds, batch_size) == outcome(plain, batch_size)
