"""The laws that every kind of storage obeys, as checks for other test modules."""

import pickle

from hypothesis import strategies as st

from runtime_train import DataLoader, Dataset, pad, stack

from . import model
from .strategies import seeds

# A program is a chain of operations, each from `(dataset, other)` to a dataset.
programs = st.lists(
    st.one_of(
        seeds.map(lambda seed: lambda ds, _: ds.shuffle(seed)[1]),
        st.builds(
            lambda n, side: lambda ds, _: ds.split_at(n)[side],
            st.integers(0, 9),
            st.integers(0, 1),
        ),
        st.slices(9).map(lambda cut: lambda ds, _: ds[cut]),
        st.lists(st.integers(0, 99)).map(
            lambda xs: lambda ds, _: ds.take([x % len(ds) for x in xs if ds])
        ),
        st.sampled_from(
            [
                lambda ds, other: ds.append(other),
                lambda ds, other: other.append(ds),
                lambda ds, other: other[::-2].append(ds).append(other[1:]),
                lambda ds, _: ds.append(ds),
                lambda ds, _: ds.split_at(2)[1].append(ds.split_at(2)[0]),
                lambda ds, _: ds.map(lambda sample: sample),
                lambda ds, _: pickle.loads(pickle.dumps(ds)),
            ]
        ),
    ),
    max_size=4,
)

# Collates for samples that have a sequence in the field "x".
pads = st.builds(
    lambda fill, width, masks, side: pad({"x": fill}, **width, masks=masks, side=side),
    st.sampled_from([1, 1, 0, -1, 0.5]),
    st.sampled_from([{}, {"multiple_of": 4}, {"length": 3}, {"length": 7}]),
    st.sampled_from([None, {"x": "real"}]),
    st.sampled_from(["left", "right"]),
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
    return model.exact(
        [ds.size, ds.is_empty, ds.to_list(), list(ds), ds.get(1), ds.get(99), outcomes]
    )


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
    assert model.exact(ds.to_list()) == before
    assert model.exact(others) == untouched


def check_pads_as_its_rows(ds, collate, seed):
    def outcome(dataset, batch_size):
        result = DataLoader(dataset, batch_size, True, seed).epoch_collate(collate)
        return getattr(result, "message", None) or model.exact(result.value[1])

    plain = Dataset.of_list(ds.to_list())
    for batch_size in (1, 3):
        assert outcome(ds, batch_size) == outcome(plain, batch_size)
