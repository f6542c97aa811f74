"""`ReplayDataLoader` against PyTorch's loader, which is the oracle."""

import collections
import inspect
import itertools
import random
from itertools import islice

import numpy as np
import pytest
import torch
from hypothesis import example, given, settings
from hypothesis import strategies as st
from torch.utils import data

from proofs_as_tests.model import exact
from runtime_train import ResultError
from runtime_train.pytorch import ReplayDataLoader

from .jobs import Noisy, indices, lists, passes

Pair = collections.namedtuple("Pair", "left right")

# Each makes a field of sample `i`.
LEAVES = st.sampled_from(
    [
        int,
        float,
        bool,
        str,
        np.float32,
        lambda i: np.full((2, 1), i, np.int16),
        lambda i: torch.full((3,), i, dtype=torch.float16),
    ]
)


def nested(parts):
    several = st.lists(parts, min_size=1, max_size=3)
    return st.one_of(
        several.map(lambda fs: lambda i: [f(i) for f in fs]),
        several.map(lambda fs: lambda i: tuple(f(i) for f in fs)),
        several.map(lambda fs: lambda i: {str(k): f(i) for k, f in enumerate(fs)}),
        several.map(lambda fs: lambda i: Pair(fs[0](i), fs[-1](i))),
    )


class Together(list):
    def __getitems__(self, keys):
        assert type(keys) is list
        return [self[key] for key in reversed(keys)]


@st.composite
def datasets(draw):
    size = draw(st.integers(1, 9))
    make = draw(st.recursive(LEAVES, nested, max_leaves=4))
    samples = [make(i) for i in range(size)]
    tensors = data.TensorDataset(
        torch.arange(size),
        torch.arange(6.0 * size).reshape(2, 3, size).permute(2, 1, 0),
    )
    base = draw(st.sampled_from([samples, Together(samples), tensors]))
    picks = draw(st.lists(st.integers(-size, size - 1), min_size=1, max_size=9))
    views = base, data.Subset(base, picks), data.ConcatDataset([base, base])
    return draw(st.sampled_from(views))


@st.composite
def arguments(draw, size):
    """Those of a loader whose order is fixed."""
    keys = st.lists(st.integers(-size, size - 1), max_size=9)
    batching = {"batch_size": draw(st.integers(1, 5)), "drop_last": draw(st.booleans())}
    sharded = data.DistributedSampler(range(size), 2, 1, shuffle=False)
    chosen = draw(
        st.sampled_from(
            [
                {},
                batching,
                {"batch_size": None},
                {"batch_size": None, "sampler": draw(keys)},
                {**batching, "sampler": draw(keys)},
                {**batching, "sampler": sharded},
                {"batch_sampler": draw(st.lists(keys.filter(bool), max_size=4))},
            ]
        )
    )
    chosen |= draw(st.sampled_from([{}, {}, {"collate_fn": lambda samples: [samples]}]))
    if draw(st.integers(0, 7)) == 0:
        chosen["num_workers"] = draw(st.integers(1, 2))
        chosen["prefetch_factor"] = draw(st.integers(1, 3))
        chosen["persistent_workers"] = draw(st.booleans())
        chosen["timeout"] = draw(st.sampled_from([0, 60]))
    return chosen


CASES = datasets().flatmap(lambda each: st.tuples(st.just(each), arguments(len(each))))


@settings(max_examples=200)
@given(CASES)
@example(([], {}))
@example(({"a": 1, "b": 2}, {"sampler": ["b", "a"], "batch_size": 2}))
@example((np.eye(3), {"sampler": [(0, 0), (1, 2)], "batch_size": 2}))
@example((torch.arange(5), {"sampler": [[4, 0], slice(1, 3)], "batch_size": None}))
@example((data.Subset({"a": 1, "b": 2}, ["b", "a"]), {"batch_size": 2}))
def test_a_fixed_order_gives_pytorchs_batches(case):
    dataset, options = case
    ours, theirs = (
        ReplayDataLoader(dataset, **options),
        data.DataLoader(dataset, **options),
    )
    assert len(ours) == len(theirs)
    assert exact([*ours, *ours]) == exact([*theirs, *theirs])


SAMPLERS = [
    lambda size: data.RandomSampler(range(size)),
    lambda size: data.RandomSampler(range(size), True, 7, torch.Generator()),
    lambda size: data.RandomSampler(range(size), num_samples=2 * size),
    lambda size: data.SubsetRandomSampler(range(size)),
    lambda size: data.WeightedRandomSampler([1] * size, size, replacement=False),
    lambda size: data.DistributedSampler(range(size), 2, 0),
]


@given(
    datasets(),
    st.sampled_from(SAMPLERS),
    st.integers(1, 4),
    st.booleans(),
    st.integers(0, 9),
)
def test_a_random_order_gives_pytorchs_batches_of_it_and_resumes(
    dataset, make_sampler, batch_size, drop_last, cut
):
    def build(cls, seed):
        torch.manual_seed(seed)
        sampler = make_sampler(len(dataset))
        return cls(dataset, batch_size, sampler=sampler, drop_last=drop_last)

    ours, again = build(ReplayDataLoader, 0), build(ReplayDataLoader, 1)
    steps = [
        (batch, ours.last_step.indices, ours.state_dict())
        for _, batches in ours.epochs(2)
        for batch in batches
    ]
    keys = [list(held) for _, held, _ in steps]
    theirs = list(data.DataLoader(dataset, batch_sampler=keys))
    sizes = list(map(len, build(data.DataLoader, 0).batch_sampler))
    assert exact([batch for batch, _, _ in steps]) == exact(theirs)
    assert list(map(len, keys)) == 2 * sizes
    if cut < len(steps):
        again.load_state_dict(steps[cut][2])
        rest = [batch for _, batches in again.epochs(2) for batch in batches]
        assert exact(rest) == exact(theirs[cut + 1 :])


def test_the_constructor_and_attributes_are_pytorchs():
    def parameters(cls):
        found = inspect.signature(cls.__init__).parameters.values()
        return [(each.name, each.kind, each.default) for each in found]

    def public(loader):
        return {k: v for k, v in vars(loader).items() if not k.startswith("_")}

    seed = "seed", inspect.Parameter.KEYWORD_ONLY, None
    given = {"batch_sampler": [[0]], "generator": torch.Generator()}
    ours, theirs = ReplayDataLoader([1], **given), data.DataLoader([1], **given)
    assert parameters(ReplayDataLoader) == [*parameters(data.DataLoader), seed]
    assert public(ours) | {"sampler": 0} == public(theirs) | {"sampler": 0}
    assert isinstance(ReplayDataLoader[int]([1]), data.DataLoader)


def test_an_iterable_dataset_is_refused_by_name():
    class Tweets(data.IterableDataset):
        def __iter__(self):
            return iter(())

    with pytest.raises(TypeError, match="Tweets is an IterableDataset"):
        ReplayDataLoader(Tweets())


def test_the_generator_fixes_the_order_and_pytorchs_is_then_not_drawn_from():
    def order(seed, **options):
        generator = torch.Generator().manual_seed(seed)
        if options:
            return lists(ReplayDataLoader(range(9), 9, generator=generator, **options))
        sampler = data.RandomSampler(range(9), generator=generator)
        return lists(ReplayDataLoader(range(9), 9, sampler=sampler))

    before = torch.get_rng_state()
    assert order(1, shuffle=True) == order(1, shuffle=True) != order(2, shuffle=True)
    assert order(1) == order(1) != order(2)
    assert torch.equal(torch.get_rng_state(), before)


@pytest.mark.parametrize("told", [None, [1, 2, 3], [7, 4, 5]])
def test_a_distributed_sampler_gives_its_own_orders_with_or_without_set_epoch(told):
    def build(cls):
        return cls(range(9), 2, sampler=data.DistributedSampler(range(9), 2, 1, seed=3))

    ours, theirs = build(ReplayDataLoader), build(data.DataLoader)
    for epoch in told or range(3):
        theirs.sampler.set_epoch(epoch)
        if told:
            ours.sampler.set_epoch(epoch)
        assert lists(ours) == lists(theirs)


def test_a_state_from_another_number_of_ranks_is_refused_in_mid_epoch():
    def build(ranks):
        sampler = data.DistributedSampler(range(12), ranks, 0)
        return ReplayDataLoader(range(12), 2, sampler=sampler)

    first = build(2)
    states = [first.state_dict() for _ in first]
    build(3).load_state_dict(states[-1])
    with pytest.raises(ResultError, match="number of ranks"):
        build(3).load_state_dict(states[0])


class Offset:
    """Each epoch goes on where the last one stopped."""

    offset = 0

    def __len__(self):
        return 4

    def __iter__(self):
        for _ in range(4):
            self.offset += 1
            yield self.offset % 10


class InPlace(data.Sampler):
    def __init__(self):
        self.order = list(range(7))

    def __iter__(self):
        random.shuffle(self.order)
        return iter(self.order)


class Lazy(data.Sampler):
    """It draws as it goes, from a generator of its own and from two global ones."""

    def __init__(self):
        self.rng = np.random.default_rng()

    def __len__(self):
        return 6

    def __iter__(self):
        for _ in range(6):
            yield int(
                self.rng.integers(4) + np.random.randint(4) + torch.randint(3, ())
            )


class Curriculum(data.Sampler):
    """Its epochs grow, and it keeps the number under a name of its own."""

    def set_epoch(self, epoch):
        self._stage = epoch

    def __iter__(self):
        return iter(range(3 + 2 * self._stage))


class Buckets(data.Sampler):
    """A batch sampler that refills one list, and whose length is only a guess."""

    def __len__(self):
        return 2

    def __iter__(self):
        batch = []
        for index in torch.randperm(10).tolist():
            batch.append(index)
            if len(batch) == 3 or random.random() < 0.3:
                yield batch
                batch.clear()


@pytest.mark.parametrize("kind", [Offset, InPlace, Lazy, Curriculum, Buckets])
@pytest.mark.parametrize("num_workers", [0, 1])
def test_a_users_sampler_resumes_from_every_step(kind, num_workers):
    def build(seed, **options):
        torch.manual_seed(seed)
        random.seed(seed)
        if kind is Buckets:
            return ReplayDataLoader(Noisy(), batch_sampler=kind(), **options)
        return ReplayDataLoader(Noisy(), 2, sampler=kind(), **options)

    first = build(0, num_workers=num_workers)
    steps = [
        (batch.tolist(), first.state_dict())
        for _, batches in first.epochs(3)
        for batch in batches
    ]
    for done, (_, state) in enumerate(steps, 1):
        again = build(1)
        again.load_state_dict(state)
        rest = [b.tolist() for _, batches in again.epochs(3) for b in batches]
        assert rest == [batch for batch, _ in steps[done:]], done


def test_a_sampler_that_keeps_an_offset_does_as_it_does_in_pytorch():
    ours = ReplayDataLoader(range(10), 2, sampler=Offset())
    seen = [(b.tolist(), list(ours))[0] for _, bs in ours.epochs(3) for b in bs]
    assert seen == passes(data.DataLoader(range(10), 2, sampler=Offset()), 3)


def test_a_samplers_state_that_cannot_be_caught_up_with_is_an_error():
    first = ReplayDataLoader(range(10), sampler=Offset())
    for _ in range(2):
        list(islice(first, 2))
    again = ReplayDataLoader(range(10), sampler=Offset())
    with pytest.raises(ResultError, match=r"set_epoch\(epoch\)"):
        again.load_state_dict(first.state_dict())


def test_a_users_set_epoch_is_not_overruled():
    loader = ReplayDataLoader(range(99), 99, sampler=Curriculum())
    loader.sampler.set_epoch(10)
    assert [len(batch) for _ in range(2) for batch in loader] == [23, 25]


def test_a_sampler_sees_what_the_loop_has_just_done():
    queue = [0]

    class Following(data.Sampler):
        def __iter__(self):
            while queue:
                yield queue.pop()

    seen = []
    for batch in ReplayDataLoader(range(9), sampler=Following()):
        seen.append(int(batch))
        queue += [seen[-1] + 2] * (len(seen) < 4)
    assert seen == [0, 2, 4, 6]


class Endless(data.Sampler):
    def __iter__(self):
        while True:
            yield random.randrange(10)


@pytest.mark.parametrize(
    "make",
    [
        Endless,
        lambda: itertools.cycle(range(7)),
        lambda: data.RandomSampler(range(10), True, 10**15),
    ],
)
def test_a_sampler_with_no_end_resumes(make):
    first, again = (ReplayDataLoader(Noisy(), 3, sampler=make()) for _ in range(2))
    batches = iter(first)
    list(islice(batches, 5))
    again.load_state_dict(first.state_dict())
    assert lists(islice(again, 4)) == lists(islice(batches, 4))


def test_a_dataset_that_grows_is_followed_and_resumes():
    dataset, sizes, states = Noisy(4), [], []
    loader = ReplayDataLoader(dataset, 4, shuffle=True)
    for _, batches in loader.epochs(3):
        sizes.append(sorted(sum(indices(batches), [])))  # noqa: RUF017
        dataset.size += 3
        states.append(loader.state_dict())
    assert sizes == [list(range(size)) for size in (4, 7, 10)]
    again = ReplayDataLoader(Noisy(13), 4, shuffle=True)
    again.load_state_dict(states[-1])
    assert (states[-1]["epoch"], lists(again)) == (3, lists(loader))


def test_a_tensor_dataset_is_gathered_with_no_sample_read(monkeypatch):
    dataset = data.Subset(data.TensorDataset(torch.arange(6)), [5, 1, 3])
    monkeypatch.setattr(data.TensorDataset, "__getitem__", None)
    assert [x.tolist() for (x,) in ReplayDataLoader(dataset, 2)] == [[5, 1], [3]]


def test_joined_tensor_datasets_are_gathered_unless_they_differ(monkeypatch):
    ints, floats = (data.TensorDataset(torch.arange(n)) for n in (3, 2.0))
    mixed = data.ConcatDataset([ints, floats])
    assert exact([*ReplayDataLoader(mixed, 2)]) == exact([*data.DataLoader(mixed, 2)])
    monkeypatch.setattr(data.TensorDataset, "__getitem__", None)
    loader = ReplayDataLoader(ints + data.Subset(ints, [2]), 4, sampler=[3, 0, -2])
    assert [x.tolist() for (x,) in loader] == [[2, 0, 2]]


def test_an_index_out_of_range_is_pytorchs_error():
    loader = ReplayDataLoader(data.TensorDataset(torch.arange(3)), sampler=[3])
    with pytest.raises(IndexError):
        list(loader)


def test_a_dataset_that_refuses_to_give_a_length_resumes():
    class Keyed(Noisy):
        def __len__(self):
            raise NotImplementedError

    first, again = (
        ReplayDataLoader(Keyed(), sampler=[5, 6, 7], seed=1) for _ in range(2)
    )
    batches = iter(first)
    next(batches)
    again.load_state_dict(first.state_dict())
    assert lists(again) == lists(batches)
