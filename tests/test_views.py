"""The views on real data, on bad input and at scale."""

import pickle
import tracemalloc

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

from .support import Counting, is_gathered, notes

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
    whole = concat(shards)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    step = Run(DataLoader(whole, 64, shuffle=True), stack)[9]
    assert peak < 1e6
    assert is_gathered(whole)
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
    whole = Dataset.of_arrays((x, x[:, 0] / 2))
    ours, expected = (
        Run(DataLoader(ds, 7, shuffle=True), stack) for ds in (joined, whole)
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
