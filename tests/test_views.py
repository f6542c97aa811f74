"""The views on real data, on bad input and at scale."""

import pickle
import tracemalloc
import weakref
from pathlib import Path

import datasets
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
import torch
import transformers

from proofs_as_tests.model import exact
from runtime_train import (
    DataLoader,
    Dataset,
    Run,
    concat,
    lazy_map,
    mixture,
    origins,
    pack,
    random_split,
    stack,
    windows,
)
from runtime_train.pytorch import TorchLoader

from .support import Counting, is_gathered, notes, whole

DS = Dataset(range(10))
TEXTS = Dataset([{"ids": [1, 2], "y": [1]}, {"ids": [3, 4, 5], "y": [1, 1, 1]}])


@pytest.mark.parametrize(
    ("make", "kind", "message"),
    [
        (
            lambda: concat([datasets.Dataset.from_dict({})]),
            TypeError,
            "a datasets.Dataset",
        ),
        (
            lambda: Dataset.of_arrays(datasets.DatasetDict(a=None)),
            ValueError,
            "one split",
        ),
        (
            lambda: Dataset.of_arrays(pd.DataFrame({"a": [[1], [2, 3]]})),
            ValueError,
            r"dict\(frame",
        ),
        (lambda: concat(DS), TypeError, r"concat\(\[a, b\]\)"),
        (lambda: concat([DS, [1]]), TypeError, "each of datasets must be a Dataset"),
        (lambda: lazy_map(DS, str), TypeError, "f must be a function"),
        (lambda: origins(DS, 10), IndexError, "out of range for 10"),
        (lambda: random_split(DS, [0.8, 0.1], seed=0), ValueError, "add up to 0.9"),
        (lambda: random_split(DS, [80, 20], seed=0), ValueError, "the 10 samples"),
        (lambda: random_split(DS, [2, -1], seed=0), ValueError, "-1 at part 1"),
        (lambda: random_split(DS, 0.8, seed=0), ValueError, "pass a list"),
        (lambda: random_split(DS, [1], seed=0, stratify=[1]), ValueError, "1 labels"),
        (
            lambda: random_split(DS, [1], seed=0, stratify=[np.nan] * 10),
            ValueError,
            "missing",
        ),
        (lambda: windows(np.ones(3), 0), ValueError, "length must be 1 or more"),
        (lambda: windows(np.ones(3), 1, 0), ValueError, "stride must be 1 or more"),
        (lambda: windows([[1], [2, 3]], 1), ValueError, "np.concatenate"),
        (lambda: pack(TEXTS, 2, {"ids": 0}), ValueError, "sample 1 has length 3, more"),
        (lambda: pack(TEXTS, 2, {"ids": 0}), ValueError, "overflow='split'"),
        (lambda: pack(TEXTS, 4, 0, overflow="cut"), ValueError, "'refuse' or 'split'"),
        (lambda: pack(TEXTS, 4, {"id": 0}), ValueError, "no field 'id', only"),
        (lambda: pack(TEXTS, 4, 0), ValueError, "name the fields"),
        (lambda: pack(TEXTS, 4, {}), ValueError, "must name some fields"),
        (lambda: pack(TEXTS, 4, {"position_ids": 0}), ValueError, "which pack adds"),
        (lambda: pack(TEXTS, 4, {"ids": 0, "y": 0}), ValueError, "equally long"),
        (lambda: pack(Dataset(["text"]), 4, 0), ValueError, "tokenize it first"),
        (lambda: pack(DS, 4, 0), ValueError, "not a sequence"),
        (
            lambda: pack(Dataset.of_arrays([np.uint8([1]), np.uint8([1, 2])]), 4, -100),
            ValueError,
            "cannot hold the fill -100",
        ),
        (lambda: pack(Dataset([[1, 2], [0.5]]), 2, 0)[1], ValueError, "one dtype"),
    ],
)
def test_bad_input_is_refused_with_its_cause(make, kind, message):
    with pytest.raises(kind, match=message):
        make()


def test_no_view_reads_a_sample_but_pack_which_reads_each_once_and_one_more():
    source = Counting(10)
    mapped = lazy_map(lambda n: [n] * 3, Dataset.of_source(source))
    both = concat(random_split(mapped, [0.5, 0.5], seed=0))
    assert source.reads == []
    packed = pack(both, 6, 0)
    assert (len(source.reads), len(set(source.reads))) == (11, 10)
    source.reads.clear()
    Run(DataLoader(packed, 2), stack)[0].checkpoint()
    assert source.reads == []
    assert len(DataLoader(packed, 2).batches(stack).unwrap()[1][0]["input_ids"]) == 2
    assert len(source.reads) == 4


def test_a_packed_sample_that_changes_its_length_is_an_error():
    documents = [[1], [2]]
    packed = pack(Dataset.of_source(documents), 4, 0)
    documents[1] = [2, 2]
    with pytest.raises(ValueError, match="sample 1 has length 2, but had 1"):
        packed[0]


def test_lazy_map_edits_a_copy_and_names_a_failing_sample():
    ds = lazy_map(lambda xs: 1 / xs.pop(), Dataset([[1], [0]])[::-1])
    assert ds[1] == ds[1] == 1
    with pytest.raises(ZeroDivisionError) as raised:
        ds[0]
    assert "sample 1 of the original data" in notes(raised)


@pytest.mark.parametrize("array", [np.array, torch.tensor, jnp.array])
def test_windows_and_packed_rows_stay_in_their_framework(array):
    _, (batch,) = (
        DataLoader(windows(array([1, 2, 3, 4]), 2, 1)[::-2], 2).batches(stack).value
    )
    assert exact(batch) == exact(array([[3, 4], [1, 2]]))
    row = pack(Dataset([array([[1, 2]]), array([[3, 4]])]), 3, 0)[0]
    assert exact(row["input_ids"]) == exact(array([[1, 2], [3, 4], [0, 0]]))
    assert exact(row["segment_ids"]) == exact(array([1, 2, 0]))


@pytest.mark.parametrize("on_disk", [False, True])
def test_overlapping_windows_take_no_more_memory_than_their_data(tmp_path, on_disk):
    np.save(tmp_path / "tokens.npy", np.arange(75_000, dtype=np.int32))
    tokens = np.load(tmp_path / "tokens.npy", mmap_mode="r" if on_disk else None)
    tracemalloc.start()
    ds = windows(tokens, 1024, 1)
    ds = pickle.loads(pickle.dumps(ds[:9000].append(windows(tokens, 1024, 1)[:9000])))
    step = Run(DataLoader(ds, 4, shuffle=True), stack)[0]
    assert (step.batch[:, 0] == np.array(step.indices) % 9000).all()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 3e6


def test_a_thousand_shards_join_uncopied_and_are_still_gathered():
    shards = [Dataset.of_arrays(np.full((1000, 16), n)) for n in range(1000)]  # 128 MB
    tracemalloc.start()
    joined = concat(shards)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    step = Run(DataLoader(joined, 64, shuffle=True), stack)[9]
    assert peak < 1e6
    assert is_gathered(joined)
    assert (step.batch[:, 0] == np.array(step.indices) // 1000).all()


def test_packed_rows_are_nearly_full():
    lengths = np.random.default_rng(0).lognormal(5.5, 1, 5000).clip(1, 2048).astype(int)
    packed = pack(Dataset.of_arrays([np.ones(n, np.int8) for n in lengths]), 2048, 0)
    assert lengths.sum() / (packed.size * 2048) > 0.995


@pytest.mark.parametrize("attention", ["eager", "sdpa"])
def test_a_real_models_loss_on_a_packed_batch_is_its_loss_on_the_documents(attention):
    torch.manual_seed(0)
    sizes = {"hidden_size": 16, "intermediate_size": 16, "num_attention_heads": 2}
    config = transformers.LlamaConfig(
        vocab_size=50, num_hidden_layers=2, initializer_range=0.5, **sizes
    )
    model = transformers.AutoModelForCausalLM.from_config(
        config, attn_implementation=attention
    )
    documents = [torch.randint(1, 50, (n,)) for n in (9, 2, 5, 12, 3, 7, 1, 4)]
    batch = stack(pack(Dataset(documents), 16, 0).to_list()).unwrap()
    ids, positions = batch["input_ids"], batch["position_ids"]
    labels = ids.masked_fill(positions == 0, -100)
    packed = model(ids, position_ids=positions, labels=labels, use_cache=False).loss
    alone = [
        model(x[None], labels=x[None]).loss * (len(x) - 1)
        for x in documents
        if len(x) > 1
    ]
    torch.testing.assert_close(packed, sum(alone) / sum(len(x) - 1 for x in documents))
    assert not torch.isclose(model(ids, labels=labels).loss, packed, rtol=1e-3)


def stops_at_3(n):
    return [next(iter([n] * (n != 3)))]


class Stopping(Counting):
    def __getitem__(self, index):
        return stops_at_3(index)


@pytest.mark.parametrize(
    "ds", [lazy_map(stops_at_3, DS), Dataset.of_source(Stopping(9))]
)
@pytest.mark.parametrize(
    "read", [list, Dataset, lambda ds: ds.map(str), lambda ds: pack(ds, 4, 0)]
)
def test_stop_iteration_in_a_users_code_cuts_no_dataset_short(ds, read):
    with pytest.raises(RuntimeError, match=r"StopIteration was raised .* sample 3"):
        read(ds)


def test_origins_keep_their_parts_through_a_pickle():
    a, b = (Dataset([[n] for n in range(40)]) for _ in range(2))
    few = concat([pack(a[:20], 1, 0), pack(a[20:], 1, 0), pack(b, 1, 0)]).take([25, 45])
    for _ in range(2):
        assert [origins(few, at)[0].part for at in range(2)] == [0, 1]
        assert [origins(few, at)[0].row for at in range(2)] == [
            x["input_ids"] for x in few
        ]
        few = pickle.loads(pickle.dumps(few))


def test_one_packed_step_pickles_at_about_its_own_size():
    documents = Dataset.of_arrays(np.ones((200_000, 8), np.int8)).shuffle(1)[1]
    step = Run(DataLoader(pack(documents, 64, 0), 4, shuffle=True), stack)[7]
    assert len(pickle.dumps(step)) < 5000
    assert pickle.loads(pickle.dumps(step)) == step


@pytest.mark.parametrize("count", [3, 100])
def test_few_or_many_shards_gather_as_one_array_does(count):
    x = np.arange(600, dtype=">i4").reshape(300, 2)
    shards = np.split(x, count)
    joined = concat(Dataset.of_arrays((s, s[:, 0] / 2), copy=False) for s in shards)
    one = Dataset.of_arrays((x, x[:, 0] / 2))
    ours, expected = (
        Run(DataLoader(ds, 7, shuffle=True), stack) for ds in (joined, one)
    )
    assert exact([s.batch for s in ours]) == exact([s.batch for s in expected])


def test_several_labels_stratify_together():
    labels = list(zip("aabb" * 2, [0, 1] * 4, strict=True))
    half, _ = random_split(Dataset(labels), [0.5, 0.5], seed=0, stratify=labels)
    assert sorted(half) == sorted(set(labels))


def test_a_mixture_refuses_a_concat_that_is_shuffled_or_joined_the_other_way():
    web, books = Dataset(["web"] * 90), Dataset(["book"] * 10)

    def drawn(dataset):
        run = Run(DataLoader(dataset, 100), list, sampler=mixture([90, 10], [1, 1]))
        return run[0].batch.count("book")

    assert drawn(concat([web, books])) == drawn(concat([books, web])[::-1]) == 50
    for dataset in (concat([web, books]).shuffle(1)[1], concat([books, web])):
        with pytest.raises(ValueError, match="the shares would be wrong"):
            drawn(dataset)


def test_shards_of_tensors_are_gathered():
    x = torch.arange(40).reshape(20, 2)
    joined = concat(map(Dataset.of_arrays, x.chunk(3))).shuffle(1)[1]
    assert is_gathered(joined)
    assert exact(whole(joined)) == exact(x[list(Dataset(range(20)).shuffle(1)[1])])


PEOPLE = pd.DataFrame({"age": range(20, 40), "income": range(1000, 1020)})
JOINS = [Dataset.append, lambda a, b: concat([a, b])]
OF_FRAMES = [
    Dataset.of_arrays,
    lambda frame: Dataset.of_arrays({"x": (frame, frame.index)}),
    lambda frame: Dataset.of_arrays(frame).shuffle(1)[1][:9],
    lambda frame: pickle.loads(pickle.dumps(Dataset.of_arrays(frame)[:2])),
    lambda frame: Dataset.of_arrays(frame.to_numpy()).append(Dataset.of_arrays(frame)),
    lambda frame: concat([Dataset.of_arrays(frame), Dataset.of_arrays(frame)]),
    lambda frame: windows(frame, 2),
]


@pytest.mark.parametrize("join", JOINS)
@pytest.mark.parametrize("make", OF_FRAMES)
def test_frames_are_joined_only_with_the_same_columns_in_one_order(make, join):
    swapped, renamed = PEOPLE[["income", "age"]], PEOPLE.rename(columns={"age": "iq"})
    for other in (swapped, renamed):
        with pytest.raises(ValueError, match=r"\['age', 'income'\] .* frame\[columns"):
            join(make(PEOPLE), make(other))
    repaired = join(make(PEOPLE), make(swapped[PEOPLE.columns]))
    assert repaired == Dataset([*make(PEOPLE)] * 2)


@pytest.mark.parametrize("join", JOINS)
def test_columns_with_no_names_are_joined_by_position(join):
    for other in (PEOPLE.to_numpy(), pd.DataFrame(PEOPLE.to_numpy())):
        assert join(Dataset.of_arrays(PEOPLE), Dataset.of_arrays(other)).size == 40


def test_origins_name_the_documents_after_a_split_a_map_and_a_pack():
    texts = Dataset([str(n) * 2 for n in range(8)]).take([0, 3, 6, 7]).split_at(1)[1]
    packed = pack(texts.map(lambda text: [*map(int, text)]), 6, 0)
    assert origins(packed, 0) == ((0, 3), (0, 6), (0, 7))
    assert origins(packed.map(len).append(Dataset([1])), 0) == origins(packed, 0)


def test_a_mapped_dataset_and_its_original_are_one_part_also_in_a_pickle():
    ds = Dataset.of_arrays(np.arange(40))
    joined = concat([Dataset("ab"), ds[30:].map(str), ds[:30]])
    for each in (joined, pickle.loads(pickle.dumps(joined))):
        assert [origins(each, at) for at in (2, 12)] == [((1, 30),), ((1, 0),)]


def test_a_map_keeps_the_origins_but_not_the_data():
    source = Counting(3)
    alive = weakref.ref(source)
    ds = Dataset.of_source(source)[1:].map(str)
    del source
    assert alive() is None
    assert origins(ds, 0) == ((0, 1),)


def test_origins_of_a_few_rows_that_an_earlier_release_pickled():
    stored = Path(__file__).parent / "pickles/0.2.0/few_rows.pickle"
    assert origins(pickle.loads(stored.read_bytes()), 0) == ((0, 5),)


@pytest.mark.parametrize(
    "target",
    [
        np.random.default_rng(0).normal(size=200),
        np.random.default_rng(0).normal(size=200).round(2),
        np.random.default_rng(0).normal(size=200).clip(0),
        np.random.default_rng(0).integers(10**6, size=200),
    ],
    ids=["floats", "rounded", "half zeros", "prices"],
)
def test_a_continuous_target_stratifies_only_once_it_is_binned(target):
    ds = Dataset.of_arrays(target)
    with pytest.raises(ValueError, match="bin a continuous target"):
        random_split(ds, [0.8, 0.2], seed=0, stratify=target)
    bins = np.digitize(target, np.quantile(target, [0.2, 0.4, 0.6, 0.8]))
    _, held = random_split(Dataset(bins), [0.8, 0.2], seed=0, stratify=bins)
    assert abs(np.bincount(held) - np.bincount(bins) / 5).max() < 1


@pytest.mark.parametrize(
    "labels", [np.arange(200) % 10 / 2, np.random.default_rng(0).zipf(1.5, 2000)]
)
def test_float_classes_and_a_long_tail_of_rare_ones_stratify(labels):
    halves = random_split(Dataset(labels), [0.5, 0.5], seed=0, stratify=labels)
    assert [half.size for half in halves] == [len(labels) // 2] * 2


@pytest.mark.parametrize("rest", [[], [np.ones(3, np.int8)]], ids=["dense", "ragged"])
def test_a_piece_of_a_long_document_costs_only_its_own_length(rest):
    documents = Dataset.of_arrays([np.ones(10**7, np.int8), *rest])
    packed = pack(documents, 1000, 0, overflow="split")
    tracemalloc.start()
    assert whole(packed[5000:5004])["input_ids"].sum() == 4000
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1e6


def test_a_split_document_that_changes_its_length_is_an_error():
    documents = [[1] * 4]
    packed = pack(Dataset.of_source(documents), 2, 0, overflow="split")
    documents[0] = [1] * 6
    with pytest.raises(ValueError, match="sample 0 has length 6, but had 4"):
        packed[0]


class Noisy(Counting):
    def __init__(self, size):
        self.size, self.rng = size, np.random.default_rng(0)

    def __getitem__(self, index):
        return [int(self.rng.integers(1000))] * 2


def test_a_generator_that_a_source_holds_is_seeded_through_any_view_as_in_0_2():
    def first(ds):
        batch = next(iter(TorchLoader(DataLoader(ds, 2, seed=7))))
        return (batch["input_ids"] if isinstance(batch, dict) else batch)[:, 0].tolist()

    a, b, vast = (Dataset.of_source(Noisy(size)) for size in (8, 8, 2**25))
    assert first(pack(a, 2, 0)) == [706, 9]
    assert first(concat([vast[1:], b])) == [284, 985]
    assert first(lazy_map(list, concat([a, b]))) == [649, 278]
