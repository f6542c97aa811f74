"""PyTorch and JAX arrays obey the storage laws, and keep framework and device."""

import pickle

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from tensordict import TensorDict
from torch.utils._python_dispatch import TorchDispatchMode

from proofs_as_tests import model
from proofs_as_tests.storage_laws import (
    check_indistinguishable,
    check_writes_stay_in_the_batch,
    programs,
)
from proofs_as_tests.strategies import seeds, tables
from runtime_train import DataLoader, Dataset, Run, pad, stack
from runtime_train.pytorch import TorchLoader

from .support import script

numeric_tables = tables(st.sampled_from(["?", "u1", "i4", "f2", "f4"]), text=False)


def committed(array):
    """A JAX array that is gathered on its device, as one on a GPU is."""
    return jax.device_put(array, jax.devices()[0])


def check_laws(to_framework, table, program, seed):
    size, tree = table
    reverse = model.tree_map(lambda column: to_framework(column[::-1].copy()), tree)
    tree = model.tree_map(to_framework, tree)
    dataset = Dataset.of_arrays(tree)
    check_writes_stay_in_the_batch(dataset, shuffle=seed % 2 == 0)
    check_indistinguishable(
        dataset, Dataset.of_arrays(reverse), model.rows(tree, size), program, seed
    )


@given(numeric_tables, programs, seeds)
def test_tensors_obey_the_storage_laws(table, program, seed):
    check_laws(torch.tensor, table, program, seed)


@settings(max_examples=15)  # each new shape compiles
@given(st.sampled_from([jnp.asarray, committed]), numeric_tables, programs, seeds)
def test_jax_arrays_obey_the_storage_laws(to_jax, table, program, seed):
    check_laws(to_jax, table, program, seed)


def test_frameworks_mix_in_one_structure():
    x = np.arange(10)
    tree = (
        torch.tensor(x),
        x,
        jnp.asarray(x),
        torch.tensor(x).bfloat16(),
        committed(x),
        x * 2,
        torch.tensor(x * 3),
    )
    batch = (
        DataLoader(Dataset.of_arrays(tree), 3, shuffle=True)
        .batches(stack)
        .unwrap()[1][0]
    )
    assert [(type(a), a.dtype) for a in batch] == [(type(a), a.dtype) for a in tree]
    assert [a.tolist() for a in batch] == [[0, 4, 9]] * 5 + [[0, 8, 18], [0, 12, 27]]


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_a_tensor_is_copied_and_detached(dtype):
    x = torch.zeros(3, dtype=dtype, requires_grad=True)
    dataset = Dataset.of_arrays(x)
    x.data += 1
    dataset[0].add_(1)
    assert (dataset[0].item(), dataset[0].requires_grad) == (0, False)


def test_jax_random_keys_are_data_too():
    keys = jax.random.split(jax.random.key(0), 4)
    dataset = Dataset.of_arrays(keys[:3]).append(Dataset.of_arrays(keys[3:]))
    assert (DataLoader(dataset, 2).batches(stack).unwrap()[1][1] == keys[2:]).all()
    run = Run(DataLoader(dataset, 2), stack, transform=lambda key, rng: key)
    assert run.resume(run[0].checkpoint()).unwrap()[0] == run[1]


def test_a_torch_loader_copies_jax_arrays_into_tensors():
    x = jnp.ones(2)
    (tensor,) = TorchLoader(DataLoader(Dataset([None]), 1), lambda _: x)
    assert (tensor.add_(1).tolist(), x.tolist()) == ([2, 2], [1, 1])


class Transfers(TorchDispatchMode):
    count = 0

    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        self.count += function is torch.ops.aten._to_copy.default
        return function(*args, **(kwargs or {}))


def test_the_order_goes_to_a_device_once_an_epoch():
    columns = torch.ones(100, 2, device="meta"), torch.ones(100, device="meta")
    loader = DataLoader(Dataset.of_arrays(columns), 8, shuffle=True)
    with Transfers() as transfers:
        batches = [
            *loader.batches(stack).unwrap()[1],
            *(step.batch for step in Run(loader, stack, epochs=2)),
        ]
    assert transfers.count == 3
    assert {column.device.type for batch in batches for column in batch} == {"meta"}


def test_jax_batches_stay_on_their_devices():
    code = """
        import jax, numpy as np
        from jax.sharding import AxisType, NamedSharding, PartitionSpec
        from runtime_train import *
        host = np.arange(12).reshape(6, 2)
        with jax.default_device(jax.devices()[1]):
            columns = [jax.numpy.asarray(host)]
        columns.append(jax.device_put(host, jax.devices()[1]))
        for kind in (AxisType.Explicit, AxisType.Auto):
            mesh = jax.make_mesh((2,), ("d",), (kind,), devices=jax.devices()[1:])
            for spec in (PartitionSpec("d"), PartitionSpec(None, "d")):
                columns.append(jax.device_put(host, NamedSharding(mesh, spec)))

        def arrays(x):
            dataset = Dataset.of_arrays(x).append(Dataset.of_arrays(x)[:1])
            for each in (dataset, Dataset.of_arrays(x)):
                loader = DataLoader(each, 5, shuffle=True)
                run = Run(loader, stack, transform=lambda row, rng: row)
                run[0].checkpoint()
                yield from [each[0], run[0].batch, *run[1].padded()]
                yield from Run(loader, stack).stacked().unwrap()
                yield from (loader.batches(f).unwrap()[1][0] for f in (stack, pad(0)))

        for x in columns:
            assert Dataset.of_arrays(x) == Dataset.of_arrays(host)
            assert [a.tolist() for a in arrays(x)] == [a.tolist() for a in arrays(host)]
            print(*{str(sorted(d.id for d in a.devices())) for a in arrays(x)})
    """
    printed = script(code, XLA_FLAGS="--xla_force_host_platform_device_count=3")
    assert printed == "[1]\n" * 2 + "[1, 2]\n" * 4


@pytest.mark.parametrize("to_jax", [jnp.asarray, committed])
def test_a_64_bit_jax_array_is_exact_when_that_mode_is_off(to_jax):
    big = 2**40 + 4
    with jax.enable_x64(True):
        x, other = to_jax(np.full((3, 1), big)), to_jax(np.full((3, 1), 4))
    dataset = Dataset.of_arrays(x)
    both = dataset.append(Dataset.of_arrays(x))
    for each in (dataset, both, pickle.loads(pickle.dumps(dataset)), Dataset(dataset)):
        loader = DataLoader(each, 2, shuffle=True)
        arrays = [
            each[0],
            *(loader.batches(f).unwrap()[1][0] for f in (stack, pad(big, length=2))),
            Run(loader, stack, transform=lambda row, rng: row)[1].padded()[0],
            Run(loader, stack).stacked().unwrap()[0],
        ]
        assert {n for a in arrays for n in np.asarray(a).ravel().tolist()} == {big}
    assert dataset != Dataset.of_arrays(other)


@pytest.mark.parametrize("to_jax", [jnp.asarray, committed])
def test_jax_compiles_nothing_after_the_first_epoch_and_little_in_it(to_jax, caplog):
    def compilations(steps):
        caplog.clear()
        with jax.log_compiles():
            assert all(len(step.batch) for step in steps)
        return caplog.text.count("Finished XLA compilation")

    run = Run(
        DataLoader(Dataset.of_arrays(to_jax(np.ones((103, 7)))), 5, shuffle=True),
        stack,
        epochs=3,
    )
    assert compilations(run[:21]) == 2  # a full batch and the short one
    assert compilations(run[21:]) == 0
    assert (
        compilations(
            Run(
                DataLoader(Dataset([to_jax(np.ones(n)) for n in range(1, 30)]), 3),
                pad(0),
            )
        )
        == 0
    )


def test_the_core_imports_no_framework():
    code = """
        import sys, runtime_train
        print({"torch", "jax", "pandas", "pyarrow", "scipy"} & sys.modules.keys())
    """
    assert script(code) == "set()\n"


@pytest.mark.parametrize(
    "wrap", [torch.Tensor.bfloat16, lambda x: TensorDict(x=x, batch_size=len(x))]
)
def test_a_shuffled_dataset_of_tensors_reads_backwards(wrap):
    shuffled = Dataset.of_arrays(wrap(torch.arange(5.0))).shuffle(0)[1]
    assert Dataset(shuffled[::-1].to_list()) == Dataset(shuffled.to_list()[::-1])
