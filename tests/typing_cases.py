"""For mypy and pyright, which also fail on a needless ignore. Nothing here is run."""

from typing import Any, NamedTuple, TypeAlias, assert_type

import attrs
import jax
import numpy as np
import torch
from numpy.typing import NDArray
from torch.utils import data

from runtime_train import (
    Batches,
    Checkpoint,
    Collate,
    DataLoader,
    Dataset,
    Err,
    Idle,
    MapStyle,
    MicroStep,
    Ok,
    Result,
    Run,
    Shard,
    Step,
    Transform,
    balanced,
    mixture,
    pad,
    pad_rows,
    shuffle_pairs,
    stack,
)
from runtime_train.pytorch import (
    ReplayDataLoader,
    TorchLoader,
    build_dataloader,
    seeded,
)


def total(xs: list[int]) -> float:
    return sum(xs)


def checked(xs: list[int]) -> Result[str]:
    return Ok(str(xs)) if xs else Err("empty")


def joined(xs: list[str]) -> bytes:
    return "".join(xs).encode()


def spell(sample: int, rng: np.random.Generator) -> str:
    return str(sample)


def samples_flow_through(ds: Dataset[int], source: data.TensorDataset) -> None:
    assert_type(Dataset.of_list([1]), Dataset[int])
    assert_type(Dataset("ab"), Dataset[str])
    assert_type(Dataset.of_source(["a"]), Dataset[str])
    assert_type(Dataset.of_arrays([1]), Dataset[Any])
    assert_type(ds.map(str), Dataset[str])
    assert_type(
        (ds.get(0), ds[0], ds[1:], list(ds)),
        tuple[int | None, int, Dataset[int], list[int]],
    )
    assert_type(
        ds.take(np.arange(2)).append(ds).split_at(1)[0].shuffle(np.int64(1)),
        tuple[int, Dataset[int]],
    )
    assert_type(ds.batches(2), Ok[list[list[int]]] | Err)
    assert_type(ds.batches_array(2).unwrap(), list[tuple[int, ...]])
    assert_type(shuffle_pairs(0, "ab"), tuple[int, tuple[tuple[int, str], ...]])
    assert_type(DataLoader(ds, 2), DataLoader[int])
    Dataset.of_source(source)


def batches_flow_through(loader: DataLoader[int]) -> None:
    assert_type(loader.epoch().unwrap(), tuple[DataLoader[int], list[list[int]]])
    assert_type(loader.epoch_array().unwrap()[1], list[tuple[int, ...]])
    assert_type(loader.epoch_collate(total).unwrap()[1], list[float])
    assert_type(loader.epoch_collate(checked).unwrap()[1], list[str])
    assert_type(loader.batches().unwrap()[1], Batches[list[int]])
    assert_type(loader.batches(checked).unwrap()[1][1:][0], str)
    assert_type(loader.batches(stack).unwrap()[1], Batches[NDArray[Any]])
    unknown = DataLoader(Dataset.of_arrays([1]), 2)
    assert_type(unknown.batches(stack).unwrap()[1][0]["x"], Any)
    assert_type(
        unknown.batches(pad({"a": {"b": 0}, "c": 0.5})).unwrap()[1][0]["x"], Any
    )
    assert_type(pad_rows({"a": ["b"]}, 2).unwrap()[0], dict[str, list[str]])
    assert_type(Run(loader, total), Run[float])
    assert_type(
        Run(loader, checked, sampler=balanced([1]))[1:].resume(None).unwrap()[0],
        Step[str],
    )
    assert_type(Run(loader, joined, transform=spell, shard=Shard(0, 2))[0].batch, bytes)
    assert_type(Run(loader, joined, transform=seeded(hex)), Run[bytes])
    assert_type(TorchLoader(loader, sampler=data.RandomSampler([1])), TorchLoader)
    assert_type(
        build_dataloader(data.TensorDataset(torch.ones(1)), {"bs": 2}, [0]), TorchLoader
    )


Floats: TypeAlias = NDArray[np.float32]
Ints: TypeAlias = NDArray[np.int64]


class Pair(NamedTuple):
    x: Floats
    y: Ints


def arrays_flow_through(x: Floats, y: Ints, t: torch.Tensor, j: jax.Array) -> None:
    assert_type(Run(DataLoader(Dataset.of_arrays(x), 2), stack)[0].batch, Floats)
    assert_type(Run(DataLoader(Dataset.of_arrays(j), 2), stack)[0].batch, jax.Array)
    pairs = DataLoader(Dataset.of_arrays((x, y)), 2)
    step = Run(pairs, stack, epochs=2)[0]
    assert_type(step.batch, tuple[Floats, Ints])
    assert_type(step.padded(), tuple[tuple[Floats, Ints], NDArray[np.bool_]])
    assert_type(step.split(2)[0], MicroStep[tuple[Floats, Ints]])
    assert_type(pairs.batches(stack).unwrap()[1][0], tuple[Floats, Ints])
    assert_type(pairs.epoch_collate(stack).unwrap()[1], list[tuple[Floats, Ints]])
    four = DataLoader(Dataset.of_arrays((x, y, t, j)), 2)
    assert_type(Run(four, stack)[0].batch, tuple[Floats, Ints, torch.Tensor, jax.Array])
    named = DataLoader(Dataset.of_arrays(Pair(x, y)), 2)
    assert_type(Run(named, stack)[0].batch, Pair)
    fields = DataLoader(Dataset.of_arrays({"x": t, "y": t}), 2)
    assert_type(Run(fields, stack)[0].batch, dict[str, torch.Tensor])
    Dataset.of_arrays({"x": x, "name": ["a"]})[0]["name"].upper()
    assert_type(stack([(t, j)]).unwrap(), tuple[torch.Tensor, jax.Array])
    _, _, _ = step.batch  # type: ignore[misc]


Some: TypeAlias = NDArray[Any]
Bools: TypeAlias = NDArray[np.bool_]


def lists_collate_to_known_types(
    ids: list[list[int]], records: list[dict[str, list[int]]], t: torch.Tensor
) -> None:
    assert_type(stack([1, 2]).unwrap(), Some)
    assert_type(stack(ids).unwrap(), Some)
    assert_type(stack(["a"]).unwrap(), list[str])
    assert_type(stack(records).unwrap(), dict[str, Some])
    assert_type(pad(0)(ids).unwrap(), Some)
    assert_type(pad(0)([t]).unwrap(), torch.Tensor)
    assert_type(pad({"ids": 0})(records).unwrap(), dict[str, Some])
    assert_type(pad({"ids": 0})([{"ids": t}]).unwrap(), dict[str, torch.Tensor])
    assert_type(DataLoader(Dataset(ids), 2).batches(stack).unwrap()[1][0], Some)
    assert_type(DataLoader(Dataset(ids), 2).batches(pad(0)).unwrap()[1][0], Some)
    loader = DataLoader(Dataset(records), 2)
    assert_type(loader.epoch_collate(pad({"a": 0})).unwrap()[1][0], dict[str, Some])
    assert_type(Run(loader, pad({"a": 0}))[0].batch, dict[str, Some])
    assert_type(Run(loader, stack)[0].batch, dict[str, Some])
    assert_type(stack([(1, "a")]).unwrap(), Any)


def a_mask_is_an_array_of_bools(x: Floats, y: Ints, t: torch.Tensor) -> None:
    assert_type(pad_rows(x, 2).unwrap(), tuple[Floats, Bools])
    assert_type(pad_rows((x, y), 2).unwrap(), tuple[tuple[Floats, Ints], Bools])
    assert_type(pad_rows({"x": x}, 2).unwrap(), tuple[dict[str, Floats], Bools])
    assert_type(pad_rows(t, 2).unwrap()[1], torch.Tensor)
    assert_type(pad_rows((t, ["a"]), 2).unwrap()[1], torch.Tensor)
    assert_type(pad_rows({"x": t}, 2).unwrap()[1], torch.Tensor)


def lambdas_are_transforms(
    loader: DataLoader[int],
    pairs: DataLoader[tuple[Floats, Ints]],
    tensors: DataLoader[torch.Tensor],
) -> None:
    assert_type(Run(loader, joined, transform=lambda n, rng: hex(n)), Run[bytes])
    x, y = Run(pairs, stack, transform=lambda xy, rng: (-xy[0], xy[1]))[0].batch
    assert_type(Run(pairs, stack, transform=flip)[0].batch, tuple[Floats, Ints])
    Run(pairs, stack, batch_transform=lambda xy, rng: (xy[0] + x, xy[1] + y))
    assert_type(Run(tensors, stack, batch_transform=mirror)[0].batch, torch.Tensor)
    assert_type(Run(loader, total, batch_transform=lambda b, rng: str(b)), Run[str])
    assert_type(Run(loader, joined, transform=by_keyword), Run[bytes])
    Run(loader, joined, transform=lambda n: hex(n))  # type: ignore[arg-type]


def flip(xy: tuple[Floats, Ints], rng: np.random.Generator) -> tuple[Floats, Ints]:
    return xy


def mirror(x: torch.Tensor, rng: np.random.Generator) -> torch.Tensor:
    return x


def by_keyword(sample: int, *, rng: np.random.Generator) -> str:
    return str(sample)


def the_type_names_are_public(
    source: MapStyle[int],
    collate: Collate[str, bytes],
    transform: Transform[int, str],
    idle: Idle,
    saved: Checkpoint,
) -> Checkpoint:
    loader = DataLoader(Dataset.of_source(source), 2)
    run: Run[bytes] = Run(loader, collate, transform=transform, idle=idle)
    assert_type(attrs.evolve(run, shard=Shard(0, 2)), Run[bytes])
    assert_type(saved["steps_done"], int)
    assert_type(run.then(1, batch_size=4, skip=1, without=[0]), Run[bytes])
    run.then(1, sampler=lambda loader, rng: [[0, 1], []])
    run.then(1, sampler=mixture([loader.dataset], [1]))
    return run.resume(saved).unwrap()[0].checkpoint()


def a_replay_loader_is_one_of_pytorchs(dataset: data.Dataset[int]) -> None:
    loader: data.DataLoader[int] = ReplayDataLoader(dataset, 2, shuffle=True)
    for epoch, _ in ReplayDataLoader(loader.dataset).epochs(2):
        assert_type(epoch, int)


def a_loop_needs_no_check_for_none(loader: TorchLoader) -> float:
    return sum(loader.last_step.weight for _ in loader)


def records_are_covariant(
    records: tuple[Ok[bool], Dataset[bool], DataLoader[bool], Batches[bool], Run[bool]],
) -> tuple[Ok[int], Dataset[int], DataLoader[int], Batches[int], Run[int]]:
    return records


def results_narrow(result: Result[int]) -> None:
    assert_type(result.map(str), Ok[str] | Err)
    assert_type(result.and_then(lambda n: checked([n])).unwrap(), str)
    match result:
        case Ok(value):
            assert_type(value, int)
        case _:
            assert_type(result, Err)


def wrong_use_is_rejected(
    ds: Dataset[int], loader: DataLoader[int], step: Step[int]
) -> None:
    ds.map(joined)  # type: ignore[arg-type]
    ds.append(Dataset(["a"]))  # type: ignore[list-item]
    ds.batches(2.0)  # type: ignore[arg-type]
    ds.batches(2, "tag")  # type: ignore[call-arg]
    _ = ds.get(0) + 1  # type: ignore[operator]
    _ = ds.batches(2).value  # type: ignore[union-attr]
    _, _ = loader.epoch()  # type: ignore[misc]
    iter(loader)  # type: ignore[call-overload]
    loader.seed = 1  # type: ignore[misc]
    step.number = 1  # type: ignore[misc]
    loader.epoch_collate(joined)  # type: ignore[arg-type]
    DataLoader([1], 2)  # type: ignore[arg-type]
    DataLoader(ds, 2, shuffle="false")  # type: ignore[arg-type]
    Run(loader, joined)  # type: ignore[arg-type]
    Run(loader, total, transform=spell)  # type: ignore[arg-type]
    Run(loader, total, idle="drop")  # type: ignore[call-overload]
