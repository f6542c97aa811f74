"""The generated programs find a fault that is planted on either side."""

import shutil

import attrs
import pytest
from hypothesis import Phase

import runtime_train
from runtime_train import DataLoader, Dataset, Err, Ok, Run, Shard

from ..theorems import PROJECT
from .process import running_model
from .programs import Disagreement, check_programs

# The text in the model, and what takes its place.
LEAN_FAULTS = {
    "another increment": ("* s + 12345", "* s + 12347"),
    "get reads the next sample": ("ds.data[i]?", "ds.data[i + 1]?"),
    "append swaps its sides": ("ds.data ++ other.data", "other.data ++ ds.data"),
    "an empty shuffle reduces the seed": ("(seed, #[])", "(seed % 2 ^ 31, #[])"),
    "keys descend": ("p.1 ≤ q.1", "q.1 ≤ p.1"),
    "the errors swap": ("if batchSize = 0 then", "if batchSize = 0 ∧ !ds.isEmpty then"),
    "orders do not compose": (
        "return (next, if",
        "return ({ dl with seed := next.seed }, if",
    ),
    "a full last batch is dropped": (
        "batches.filter (·.length = dl.batchSize)",
        "batches.dropLast",
    ),
    "the last error wins": (
        "← batches.mapM collate",
        "(← batches.reverse.mapM collate).reverse",
    ),
    "the jump loses bits": ("(1103515244 * 2 ^ 31)", "2 ^ 31"),
    "parts overlap": ("min shard.rank extra", "0"),
    "a resume restarts its epoch": ("step % dl.numBatches", "0"),
}


def reduces_the_seed(shuffle, ds, seed):
    return shuffle(ds, seed % 2**31)


def keys_by_the_state_before(shuffle_pairs, seed, xs):
    last, pairs = shuffle_pairs(seed, xs)
    return last, tuple(zip([seed, *(key for key, _ in pairs)], xs, strict=False))


def wraps_around(get, ds, i):
    return get(ds, i % max(ds.size, 1))


def leaves_a_sample(split_at, ds, n):
    return split_at(ds, min(n, max(ds.size - 1, 0)))


def checks_for_samples_first(batches, ds, batch_size, tag):
    return batches(ds, 1 if ds.is_empty else batch_size, tag=tag)


def keeps_the_first_order(epoch, loader, tag):
    return epoch(loader, tag=tag).map(
        lambda pair: (attrs.evolve(pair[0], dataset=loader.dataset), pair[1])
    )


def loses_dropped_samples(epoch, loader, tag):
    def lose(pair):
        kept = Dataset.of_list(x for batch in pair[1] for x in batch)
        return attrs.evolve(pair[0], dataset=kept), pair[1]

    return epoch(loader, tag=tag).map(lose)


def tags_the_collates_error(epoch_collate, loader, collate, tag):
    def tagging(batch):
        result = collate(batch)
        return result if isinstance(result, Ok) else Err(f"{tag}: {result.message}")

    return epoch_collate(loader, tagging, tag=tag)


def never_drops(batches, loader, *collate, tag):
    return batches(attrs.evolve(loader, drop_last=False), *collate, tag=tag).map(
        lambda pair: (attrs.evolve(pair[0], drop_last=loader.drop_last), pair[1])
    )


def favours_the_last_ranks(part, shard, size):
    ranks = shard.world_size
    return range(shard.rank * size // ranks, (shard.rank + 1) * size // ranks)


def skips_a_step(resume, run, saved):
    return resume(run, saved).map(lambda rest: rest[1:] if saved else rest)


# What is replaced, and by what. The fault is given the real function first.
PYTHON_FAULTS = [
    (runtime_train, "shuffle_pairs", keys_by_the_state_before),
    (Dataset, "get", wraps_around),
    (Dataset, "split_at", leaves_a_sample),
    (Dataset, "shuffle", reduces_the_seed),
    (Dataset, "batches", checks_for_samples_first),
    (DataLoader, "epoch", keeps_the_first_order),
    (DataLoader, "epoch", loses_dropped_samples),
    (DataLoader, "epoch_collate", tags_the_collates_error),
    (DataLoader, "batches", never_drops),
    (Shard, "part", favours_the_last_ranks),
    (Run, "resume", skips_a_step),
]


@pytest.mark.parametrize("fault", LEAN_FAULTS)
def test_a_fault_in_the_model_is_found(fault, tmp_path):
    right, wrong = LEAN_FAULTS[fault]
    project = shutil.copytree(
        PROJECT, tmp_path / "lean", ignore=shutil.ignore_patterns(".lake")
    )
    texts = {path: path.read_text("utf-8") for path in project.glob("Model/*.lean")}
    (path,) = [path for path, text in texts.items() if text.count(right) == 1]
    path.write_text(texts[path].replace(right, wrong), "utf-8")
    with running_model(project) as faulty, pytest.raises(Disagreement):
        check_programs(faulty, phases=[Phase.generate])


@pytest.mark.parametrize(("owner", "name", "fault"), PYTHON_FAULTS)
def test_a_fault_in_the_python_is_found(owner, name, fault, lean, monkeypatch):
    real = getattr(owner, name)
    monkeypatch.setattr(owner, name, lambda *args, **named: fault(real, *args, **named))
    with pytest.raises(Disagreement):
        check_programs(lean, phases=[Phase.generate])
