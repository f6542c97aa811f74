"""Memory, limits and threads. Times are in `benchmarks/scale.py`."""

import gc
import sys
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from proofs_as_tests import model
from runtime_train import DataLoader, Dataset, Run, stack
from runtime_train._storage import shuffle

from .support import script

CAPPED = """
        import resource, sys, numpy as np
        from runtime_train import *
        resource.setrlimit(resource.RLIMIT_DATA, (2**28, 2**28))
"""


@pytest.fixture
def traced():
    tracemalloc.start()
    yield tracemalloc.get_traced_memory
    tracemalloc.stop()


@pytest.mark.parametrize("sort", [shuffle.packed_sort, shuffle.radix_sort])
def test_an_epoch_needs_under_40_bytes_a_sample(sort, monkeypatch, traced):
    monkeypatch.setattr(shuffle, "_faster_sort", lambda: sort)
    size = 2**20 + 1  # the worst case for the radix sort's table
    loader = DataLoader(
        Dataset.of_arrays(np.broadcast_to(np.float32(0), (size, 16)), copy=False),
        4096,
        True,
    )
    run = Run(loader, stack, epochs=4)
    for _ in range(3):
        loader, batches = loader.batches(stack).unwrap()
        assert sum(map(len, batches)) == size
    del loader, batches
    assert sum(len(step.batch) for step in run if step.checkpoint()) == 4 * size
    assert traced()[1] < 40 * size


def test_ten_thousand_epochs_leak_nothing(traced):
    dataset = Dataset.of_arrays(np.arange(20)).append(Dataset.of_source(range(20)))
    loader, used = DataLoader(dataset, 64, shuffle=True), []
    for step in Run(loader, stack, epochs=10_000):
        loader, batches = loader.batches(stack).unwrap()
        assert np.array_equal(batches[0], step.batch)
        left, right = loader.dataset.split_at(7)
        loader = DataLoader(left.append(right), 64, True, loader.seed)
        if step.number in (
            3_000,
            9_999,
        ):  # by then the interpreter's own caches are full
            gc.collect()
            used.append(traced()[0])
    assert used[1] - used[0] < 20_000


def test_a_map_larger_than_the_heap_trains_through(tmp_path):
    x = np.lib.format.open_memmap(
        tmp_path / "x.npy", "w+", np.float32, (2**15, 2**12)
    )  # 512 MiB
    x[::1024, 0] = 1
    x.flush()
    code = """
        x = np.load(sys.argv[1], mmap_mode="r")
        try:
            np.array(x)
        except MemoryError:
            loader = DataLoader(Dataset.of_arrays(x), 256, shuffle=True)
            print(sum(step.batch.sum() for step in Run(loader, stack)))
    """
    assert (
        script(CAPPED + code, tmp_path / "x.npy", OPENBLAS_NUM_THREADS="1") == "32.0\n"
    )


def test_more_than_2_to_the_31_samples_batch_in_order_but_are_refused_a_shuffle():
    code = """
        huge = Dataset.of_source(range(2**31)).append(Dataset.of_list([-1]))
        print(DataLoader(huge, 3).batches().unwrap()[1][-1])
        print(DataLoader(huge, 3, shuffle=True).epoch().message)
        print(DataLoader(huge, 0, shuffle=True).epoch().message)
        shuffled = DataLoader(huge, 3, shuffle=True)
        for call in (lambda: huge.shuffle(0), lambda: Run(shuffled, list)):
            try:
                call()
            except ValueError as error:
                print(error)
    """
    refusal = (
        "cannot shuffle 2147483649 samples, as the limit is 2**31; "
        "use a Run with sampler=reshuffled()"
    )
    assert script(CAPPED + code, OPENBLAS_NUM_THREADS="1").splitlines() == [
        "[2147483646, 2147483647, -1]",
        f"epoch: {refusal}",
        "epoch: batchSize must be > 0",
        refusal,
        refusal,
    ]


def test_threads_that_share_a_loader_and_a_run_each_get_the_right_batches():
    loader = DataLoader(Dataset.of_arrays(np.arange(600)), 50, shuffle=True)
    run, batches, expected = (
        Run(loader, stack, epochs=8),
        loader.batches(stack).unwrap()[1],
        model.epochs(loader, 8),
    )

    def read(seed):
        order = np.random.default_rng(seed).permutation(len(run))
        picked = {number: run[number].batch.tolist() for number in order}
        lists = [
            [step.batch for step in run],
            batches,
            loader.epoch_collate(stack).unwrap()[1],
        ]
        return [picked[number] for number in range(len(run))], *(
            [b.tolist() for b in xs] for xs in lists
        )

    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-6)
    try:
        with ThreadPoolExecutor(8) as pool:
            assert (
                list(pool.map(read, range(16)))
                == [(expected, expected, expected[:12], expected[:12])] * 16
            )
    finally:
        sys.setswitchinterval(interval)


def test_any_step_of_a_trillion_samples_and_a_resume_there_need_little_memory():
    code = """
        import tracemalloc
        tracemalloc.start()
        whole = Dataset.of_source(range(10**12))
        parts = [whole[: 10**11], whole[10**11 + 5 :], Dataset([-1, -2])]
        sizes = [part.size for part in parts]
        for sampler in (reshuffled(), mixture(sizes, [3, 6, 1])):
            def launch(rank, ranks):
                loader, shard = DataLoader(concat(parts), 4096), Shard(rank, ranks)
                options = {"sampler": sampler, "shard": shard, "idle": "fill"}
                return Run(loader, list, steps=10**10, **options)
            alone = launch(0, 1)
            saved = alone[-2].checkpoint()
            rests = [launch(r, 1024).resume(saved).unwrap() for r in (0, 1, 1023)]
            got = [x for rest in rests for step in rest for x in step.batch]
            print(got == alone[-1].batch[:8] + alone[-1].batch[-4:])
        print(tracemalloc.get_traced_memory()[1] < 20e6)
    """
    assert script(CAPPED + code, OPENBLAS_NUM_THREADS="1").split() == ["True"] * 3


def test_ten_billion_windows_on_disk_join_stream_compare_and_pickle(tmp_path):
    np.lib.format.open_memmap(tmp_path / "x.npy", "w+", np.uint8, (10**10,)).flush()
    code = """
        import pickle
        a, b = (windows(np.load(sys.argv[1], mmap_mode="r"), 64, 1) for _ in range(2))
        for both in (concat([a[: 9 * 10**9], b[9:]]), a[: 10**9].append(b[: 10**9])):
            loader = DataLoader(both, 4)
            print(next(iter(Run(loader, stack))).batch.shape == (4, 64))
            print(next(iter(loader.batches(stack).unwrap()[1])).shape == (4, 64))
        print(concat([a, a]) == concat([a, a]), len(pickle.dumps(a[: 10**9])) < 2000)
    """
    done = script(CAPPED + code, tmp_path / "x.npy", OPENBLAS_NUM_THREADS="1")
    assert done.split() == ["True"] * 6
