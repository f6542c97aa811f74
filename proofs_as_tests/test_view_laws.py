"""`concat`, `random_split`, `lazy_map`, `windows` and `pack`, against plain lists."""

import itertools
import pickle
from collections import Counter

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from runtime_train import (
    DataLoader,
    Dataset,
    concat,
    lazy_map,
    origins,
    pack,
    random_split,
    stack,
    windows,
)
from runtime_train._storage import view

from . import model
from .storage_laws import check_indistinguishable, programs, unpickled
from .strategies import datasets, seeds, tables


@pytest.fixture(params=[0, 2**24], ids=["as if vast", "small"], scope="module")
def _either_size(request):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(view, "MOST_INDEXED", request.param)
        yield


@pytest.mark.usefixtures("_either_size")
@given(st.lists(st.tuples(datasets, st.slices(30)), max_size=4), st.integers(1, 2))
def test_concat_is_the_lists_end_to_end(parts, times):
    parts = [ds[cut] for ds, cut in parts] * times
    expected = [x for part in parts for x in part]
    assert concat(parts).to_list() == expected
    assert concat(parts).append(concat(parts[::-1])[:0]) == Dataset(expected)
    assert concat([concat(parts)] * 2).to_list() == expected * 2


@pytest.mark.usefixtures("_either_size")
@given(tables(), st.integers(0, 9), programs, seeds)
def test_concatenated_columns_are_indistinguishable_from_a_list(
    table, at, program, seed
):
    size, tree = table
    ds = concat([Dataset.of_arrays(tree)[:at], Dataset.of_arrays(tree)[at:]])
    check_indistinguishable(ds, ds[::-1], model.rows(tree, size), program, seed)


def boxed(sample):
    return {"box": sample}


@given(tables(), programs, seeds)
def test_lazy_map_is_indistinguishable_from_map(table, program, seed):
    plain = Dataset.of_arrays(table[1]).shuffle(seed)[1]
    ds = lazy_map(boxed, plain)
    check_indistinguishable(ds, ds[::-1], plain.map(boxed).to_list(), program, seed)


@given(
    tables(text=False),
    st.integers(1, 5),
    st.none() | st.integers(1, 4),
    programs,
    seeds,
)
def test_windows_are_indistinguishable_from_slices(
    table, length, stride, program, seed
):
    size, tree = table
    starts = range(0, size - length + 1, stride or length)
    samples = [
        model.tree_map(lambda c, at=at: c[at : at + length], tree) for at in starts
    ]
    ds = windows(tree, length, stride)
    check_indistinguishable(ds, ds[::-1], samples, program, seed)


weights = st.lists(st.integers(0, 9), min_size=1, max_size=5).filter(any)


@given(st.integers(0, 60), weights, seeds)
def test_a_split_covers_the_dataset_once_in_the_fractions_asked(size, weights, seed):
    fractions = [weight / sum(weights) for weight in weights]
    parts = random_split(Dataset(range(size)), fractions, seed=seed)
    assert sorted(x for part in parts for x in part) == list(range(size))
    assert all(
        abs(p.size - size * f) < 1 for p, f in zip(parts, fractions, strict=True)
    )


@given(st.lists(st.sampled_from("abcdefgh"), min_size=1, max_size=60), weights, seeds)
@example(list("abcdefgh"), [3, 1], 0)
def test_a_stratified_split_divides_each_label_and_the_whole(labels, weights, seed):
    fractions = [weight / sum(weights) for weight in weights]
    ds = Dataset(range(len(labels)))
    parts = random_split(ds, fractions, seed=seed, stratify=labels)
    assert sorted(x for part in parts for x in part) == ds.to_list()
    for part, fraction in zip(parts, fractions, strict=True):
        held = Counter(labels[x] for x in part)
        assert all(abs(held[y] - n * fraction) < 1 for y, n in Counter(labels).items())
        assert abs(part.size - ds.size * fraction) < (1 if len(parts) < 3 else 2)


def held_out(seed, how):
    ds, mask = Dataset.of_arrays(np.arange(50_000)), np.zeros(50_000, bool)
    if how == "shuffle":
        part = ds.shuffle(seed)[1].split_at(45_000)[1]
    else:
        labels = np.arange(50_000) % 7 if how == "stratified" else None
        part = random_split(ds, [0.9, 0.1], seed=seed, stratify=labels)[1]
    mask[part.to_list()] = True
    return mask


@pytest.mark.parametrize("how", ["plain", "stratified"])
@pytest.mark.parametrize("first", [0, 42, 2**31 - 1])
def test_neighbouring_seeds_split_independently_in_pairs_and_triples(first, how):
    masks = [held_out(seed, how) for seed in range(first, first + 4)]
    for count in (2, 3):
        for group in itertools.combinations(masks, count):
            expected = 50_000 * 0.1**count
            assert abs(np.all(group, 0).sum() - expected) < 4 * expected**0.5


def test_leans_shuffle_has_the_flaw_that_the_docs_state():
    a, b, c = (held_out(seed, "shuffle") for seed in (42, 43, 44))
    assert c[a & b].mean() == pytest.approx(0.52, abs=0.01)


def test_seeds_half_a_period_apart_swap_the_halves_of_leans_order():
    order, other = (Dataset(range(999)).shuffle(s)[1].to_list() for s in (7, 7 + 2**30))
    middle = order.index(other[0])
    assert other == order[middle:] + order[:middle]
    assert middle == pytest.approx(500, abs=50)


def test_a_split_is_pinned():
    ds = Dataset(range(8))
    assert [*map(list, random_split(ds, [5, 3], seed=7))] == [
        [3, 5, 0, 6, 2],
        [1, 7, 4],
    ]
    assert [
        *map(list, random_split(ds, [0.5, 0.5], seed=7, stratify=[*"aabbbccd"]))
    ] == [[3, 5, 0, 2], [6, 1, 7, 4]]


documents = st.lists(st.lists(st.integers(1, 99), max_size=9), min_size=1, max_size=30)
HOLDERS = [
    lambda xs: Dataset.of_list([{"ids": x, "more": [-n for n in x]} for x in xs]),
    lambda xs: Dataset.of_source(
        [{"ids": np.int64(x), "more": -np.int64(x)} for x in xs]
    ),
    lambda xs: Dataset.of_arrays({"ids": xs, "more": [[-n for n in x] for x in xs]}),
]
holders = st.sampled_from(HOLDERS)
FILL = {"ids": 0, "more": 100}


def one_by_one(lengths, width):
    """Best fit, longest first: how full each row ends up."""
    rows = []
    for length in sorted(filter(None, lengths), reverse=True):
        fitting = [at for at, used in enumerate(rows) if used + length <= width]
        if not fitting:
            rows.append(0)
        rows[max(fitting, key=rows.__getitem__, default=-1)] += length
    return sorted(rows)


@given(documents, holders, st.integers(9, 25), seeds)
@example([[1] * 9] * 3 + [[2]] * 20 + [[]], HOLDERS[2], 10, 0)
def test_unpacking_gives_every_document_once_and_whole(xs, hold, width, seed):
    packed = pack(hold(xs).shuffle(seed)[1], width, FILL)
    found = []
    for index, row in enumerate(packed):
        sources = origins(packed, index)
        used = sum(len(xs[source.row]) for source in sources)
        assert (row["ids"][used:].tolist(), row["more"][used:].tolist()) == (
            [0] * (width - used),
            [100] * (width - used),
        )
        assert not row["segment_ids"][used:].any()
        for segment, (_, source) in enumerate(sources, 1):
            (own,) = (row["segment_ids"] == segment).nonzero()
            assert (
                row["ids"][own].tolist() == (-row["more"][own]).tolist() == xs[source]
            )
            assert row["position_ids"][own].tolist() == (own - own[0]).tolist()
            found.append(source)
    assert sorted(found) == [at for at, x in enumerate(xs) if x]


@given(st.lists(st.integers(0, 30), min_size=1, max_size=80), st.integers(30, 70))
def test_pack_fills_rows_as_best_fit_does_one_document_at_a_time(lengths, width):
    packed = pack(Dataset([[1] * length for length in lengths]), width, 0)
    assert sorted(row["input_ids"].sum() for row in packed) == one_by_one(
        lengths, width
    )


@given(documents, holders, holders, programs, seeds)
def test_packed_rows_are_indistinguishable_from_a_list(xs, hold, other, program, seed):
    ds, twin = pack(hold(xs), 12, FILL), pack(other(xs), 12, FILL)
    check_indistinguishable(ds, twin[::-1], twin.to_list(), program, seed)


def in_two_chunks(xs):
    columns = {"ids": xs, "more": [[-n for n in x] for x in xs]}
    kind = pa.list_(pa.int64())
    halves = {k: pa.chunked_array([c[:2], c[2:]], kind) for k, c in columns.items()}
    return Dataset.of_arrays(pa.table(halves))


@given(documents, holders | st.just(in_two_chunks), st.integers(1, 10), seeds)
@example([[1] * 8, [2] * 8], HOLDERS[2], 3, 0)
@example([[1] * 8, [], [2] * 4, [3] * 5], in_two_chunks, 4, 0)
def test_split_documents_join_back_to_the_originals(xs, hold, width, seed):
    ends = itertools.accumulate(map(len, xs), initial=1)
    xs = [list(range(*span)) for span in itertools.pairwise(ends)]  # no token twice
    packed = pack(hold(xs).shuffle(seed)[1], width, FILL, overflow="split")
    pieces = [[] for _ in xs]
    for index, row in enumerate(packed):
        for segment, (_, source) in enumerate(origins(packed, index), 1):
            own = row["segment_ids"] == segment
            assert (row["ids"][own] == -row["more"][own]).all()
            assert row["position_ids"][own].tolist() == list(range(own.sum()))
            pieces[source].append(row["ids"][own].tolist())
    assert list(map(sorted, pieces)) == [model.chunks(x, width) for x in xs]


@given(documents, holders, st.integers(1, 10), programs, seeds)
def test_split_documents_are_packed_as_their_pieces_are(xs, hold, width, program, seed):
    pieces = [piece for x in xs for piece in model.chunks(x, width)]
    expected = pack(HOLDERS[0](pieces), width, FILL)
    ds = pack(hold(xs), width, FILL, overflow="split")
    check_indistinguishable(ds, expected[::-1], expected.to_list(), program, seed)


def test_a_packing_is_pinned():
    lengths = [3, 7, 2, 5, 5, 1, 3, 4, 3, 2]
    packed = pack(Dataset([[1] * length for length in lengths]), 8, 0)
    rows = [[source.row for source in origins(packed, at)] for at in range(packed.size)]
    assert rows == [[1], [3, 0], [4, 6], [7, 8, 5], [2, 9]]


@pytest.mark.usefixtures("_either_size")
@given(st.lists(documents, min_size=1, max_size=3), seeds, st.booleans())
def test_origins_lead_back_through_every_view_and_a_pickle(corpora, seed, pickled):
    corpora = [[[7], *xs] for xs in corpora]
    halves = [random_split(Dataset(xs), [0.7, 0.3], seed=seed)[0] for xs in corpora]
    parts = [pack(concat([half, half[:0]]), 9, 0) for half in halves]
    ds = lazy_map(boxed, concat(parts)).shuffle(seed)[1][:2]
    if pickled:
        ds = pickle.loads(pickle.dumps(ds))
    if all(parts):
        for index, sample in enumerate(ds):
            tokens = [n for part, row in origins(ds, index) for n in corpora[part][row]]
            assert np.trim_zeros(sample["box"]["input_ids"]).tolist() == tokens


@pytest.mark.parametrize("hold", [Dataset, Dataset.of_arrays, Dataset.of_source])
@given(st.integers(1, 30), programs)
def test_origins_lead_back_through_any_operations(hold, size, program):
    ds, other = hold(list(range(size))), hold(list(range(100, 109)))
    if unpickled in program:  # which makes a copy of `other` another original
        program = [*(each for each in program if each is not unpickled), unpickled]
    for operation in program:
        ds = operation(ds, other)
    found = [origins(ds, index) for index in range(ds.size)]
    assert [row for ((_, row),) in found] == [sample % 100 for sample in ds]
    parts = {(part, x // 100) for ((part, _),), x in zip(found, ds, strict=True)}
    assert len(parts) == len(dict(parts)) == len({x // 100 for x in ds})


@given(documents, st.integers(1, 5), seeds)
def test_gathering_packed_corpora_equals_stacking_their_rows(xs, batch_size, seed):
    ds = concat([pack(hold([[1], *xs]), 12, FILL) for hold in HOLDERS])
    loader = DataLoader(ds, batch_size, True, seed)
    stacked = [stack(batch).value for batch in loader.epoch().value[1]]
    assert model.exact(loader.epoch_collate(stack).value[1]) == model.exact(stacked)
