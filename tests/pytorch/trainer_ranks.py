"""The jobs for `test_trainers_on_ranks.py`, which one `torchrun` starts on 2 ranks."""

import copy
import gc
import os
import sys
import warnings
from functools import partial
from itertools import islice
from pathlib import Path
from types import SimpleNamespace

import lightning
import torch
from accelerate import Accelerator, DistributedType, PartialState
from accelerate.state import AcceleratorState, GradientState
from lightning.fabric.strategies import ModelParallelStrategy as FabricModelParallel
from lightning.pytorch.strategies import ModelParallelStrategy
from torch import distributed
from torch.distributed.device_mesh import init_device_mesh
from torch.utils import data

from runtime_train import DataLoader, Dataset, ResultError
from runtime_train.pytorch import ReplayDataLoader, TorchLoader, build_dataloader
from runtime_train.pytorch.trainers.internals import default_store

from . import gatle_task, hugging_face, test_ignite, test_lightning
from .jobs import WAYS, Noisy, launch, lists, passes, torch_loader

KINDS = "causal", "supervised", "labelled"


def rank():
    return distributed.get_rank()


def error_of(f):
    try:
        f()
    except (ValueError, ResultError) as error:
        return str(error)
    return ""


def from_rank_0(value):
    holder = [value]
    distributed.broadcast_object_list(holder)
    return holder[0]


def sharded(way, seed):
    """Each rank seeds PyTorch in its own way."""
    torch.manual_seed(10 * seed + rank())
    if way == "replay":
        return ReplayDataLoader(Noisy(), 2, sampler=data.DistributedSampler(range(10)))
    return WAYS[way](Noisy(), 4, True)


def by_hand(folder, way):
    loader = sharded(way, 0)
    if rank() == 1:
        next(iter(loader))
    if rank() == 0:
        next(iter(copy.deepcopy(loader)))
    steps = []
    for _, batches in loader.epochs(3):
        for batch in batches:
            steps.append((batch.tolist(), from_rank_0(loader.state_dict())))
            if rank() == 0:
                list(loader)
    resumed = {}
    for done, (_, state) in enumerate(steps, 1):
        again = sharded(way, 1)
        again.load_state_dict(state)
        resumed[done] = [b.tolist() for _, batches in again.epochs(3) for b in batches]
    later = sharded(way, 2).state_dict()["seed"]
    assert later == from_rank_0(later)
    return [batch for batch, _ in steps], resumed


def disagreements(folder):
    def trained(loader):
        """The rank that is told goes on, so that its peer is not left waiting."""
        batches, errors = iter(loader), []
        for _ in range(len(loader)):
            errors.append(error_of(lambda: next(batches)))
            distributed.barrier()
        if any(errors):
            raise ValueError("".join(errors))

    def with_seed():
        trained(TorchLoader(DataLoader(Dataset(range(8)), 2, True, 42 + rank())))

    def with_data():
        own = list(range(rank(), rank() + 8))
        trained(build_dataloader(own, {"bs": 2, "shuffle": True}))

    def with_samplers_seed():
        sampler = data.DistributedSampler(range(8), seed=42 + rank())
        trained(ReplayDataLoader(range(8), sampler=sampler))

    def with_epochs():
        loader = torch_loader(range(8), 2, True)
        if rank() == 0:
            list(loader)
        trained(loader)

    def with_own_orders():
        torch.manual_seed(rank())
        loader = ReplayDataLoader(range(8), shuffle=True)
        loader.load_state_dict(from_rank_0(loader.state_dict()))

    errors = {}
    for job in with_seed, with_data, with_samplers_seed, with_epochs, with_own_orders:
        errors[job.__name__] = error_of(job)
        distributed.barrier()
    return errors


def no_false_errors(folder):
    """Programs that are right, in which the ranks do not read alike."""
    group = distributed.new_group([0, 1])

    def with_an_extra_pass(group):
        sampler = data.DistributedSampler(range(8))
        loader, seen = ReplayDataLoader(range(8), sampler=sampler), []
        for epoch in range(3):
            sampler.set_epoch(epoch)
            seen.append([(int(b), distributed.barrier(group))[0] for b in loader])
            assert seen[-1] == list(sampler)
            if rank() == 0:
                list(loader)
        return seen

    def with_own_loaders():
        """Each rank would draw the same seed, so one state serves them all."""
        torch.manual_seed(0)
        first, again = (ReplayDataLoader(Noisy(), 4, True) for _ in range(2))
        state = from_rank_0((list(first), first.state_dict())[1])
        again.load_state_dict(state)
        return lists(again) == lists(first)

    keys = default_store().num_keys
    distributed.barrier()
    before = keys()
    sampler = data.DistributedSampler(range(8), shuffle=False)
    (
        list(ReplayDataLoader(Noisy(), sampler=sampler)),
        list(launch("config", shuffle=False)),
    )
    if rank() == 1:
        list(next(ReplayDataLoader(Noisy(), sampler=sampler).epochs(1))[1])
    asked = keys() - before
    distributed.barrier(group)
    orders = with_an_extra_pass(group), with_an_extra_pass(None)
    return asked, orders, with_own_loaders()


def under_lightning(folder, way):
    def fit(*arguments, seed):
        options = {"max_epochs": 3, "devices": 2, "strategy": "ddp"}
        size = 2 if way == "replay" else 4

        def loaders(way, seed):
            return launch(way, 10, size, seed=10 * seed + rank())

        return test_lightning.fit(
            way, *arguments, seed=seed, loaders=loaders, **options
        )

    whole = fit(None, folder, test_lightning.EVERY_STEP, seed=0).trained
    starts = {done: folder / f"{done}.ckpt" for done in range(1, 9)}
    return whole, {done: fit(path, seed=1).trained for done, path in starts.items()}


class Mean(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.w = torch.nn.Parameter(torch.zeros((), dtype=torch.float64))

    def training_step(self, batch):
        weight = self.trainer.train_dataloader.last_step.weight
        return ((self.w - batch) ** 2).mean() * weight

    def validation_step(self, batch):
        mean = batch.float().mean()
        self.log("mean", mean, sync_dist=True, batch_size=float(len(batch)))

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), 0.1)


def weighted_lightning(folder, devices=2):
    options = {"enable_checkpointing": False, **test_lightning.QUIET}
    trainer, module = lightning.Trainer(devices=devices, max_steps=8, **options), Mean()
    validation = build_dataloader(range(9), {"bs": 4, "exact_sharding": True})
    trainer.fit(module, torch_loader(range(10), 3, True), validation)
    return module.w.item(), trainer.callback_metrics["mean"].item()


class Parallel(test_lightning.Recorder):
    def configure_model(self):
        pass


def tensor_parallel(folder, way):
    strategy = ModelParallelStrategy(data_parallel_size=1, tensor_parallel_size=2)
    options = {"max_epochs": 2, "devices": 2, "strategy": strategy, "module": Parallel}
    return test_lightning.fit(way, seed=rank(), **options).trained


def tensor_parallel_fabric(folder, way):
    strategy = FabricModelParallel(
        lambda model, mesh: model, data_parallel_size=1, tensor_parallel_size=2
    )
    fabric = lightning.Fabric(accelerator="cpu", devices=2, strategy=strategy)
    fabric.launch()
    loader = launch(way, seed=rank())
    return passes(fabric.setup_dataloaders(loader) if way == "replay" else loader, 2)


def in_jobs_of_two_steps(start, save):
    """The batches of four jobs, each of which goes on from the one before."""
    seen = []
    for job in range(4):
        handle, loader = start(job)
        distributed.barrier()  # or rank 0 could overwrite what rank 1 is loading
        seen += lists(islice((b for _ in range(2) for b in loader), 2))
        save(handle, loader)
        distributed.barrier()
    return seen


def under_fabric(folder, way):
    def start(job):
        fabric = lightning.Fabric(accelerator="cpu", devices=2, strategy="ddp")
        fabric.launch()
        loader = launch(way, 10, 2 if way == "replay" else 4, seed=10 * job + rank())
        if way == "replay":
            loader = fabric.setup_dataloaders(loader)
        if job:
            fabric.load(folder / "saved", {"loader": loader})
        return fabric, loader

    def save(fabric, loader):
        fabric.save(folder / "saved", {"loader": loader})

    return passes(start(0)[1], 3), in_jobs_of_two_steps(start, save)


def under_accelerate(folder, way):
    def start(job):
        accelerator = Accelerator(cpu=True)
        loader = launch(way, 10, 2 if way == "replay" else 4, seed=10 * job + rank())
        loader = accelerator.prepare(loader)
        if way != "replay":
            accelerator.register_for_checkpointing(loader)
        if job:
            accelerator.load_state(folder)
        return accelerator, loader

    def save(accelerator, loader):
        accelerator.save_state(folder)

    return passes(start(0)[1], 3), in_jobs_of_two_steps(start, save)


def gathered(folder):
    accelerator, results = Accelerator(cpu=True), {}
    for size in (7, 9, 11):
        dataset = Dataset.of_list(range(size))
        loaders = {
            "replay": accelerator.prepare(ReplayDataLoader(range(size), 2)),
            "padded": TorchLoader(DataLoader(dataset, 4), idle="pad"),
            "padded throughout": TorchLoader(DataLoader(dataset, 3), idle="pad"),
        }
        if size == 9:  # the last batch is one sample and one filler
            loaders["filled"] = TorchLoader(DataLoader(dataset, 4), idle="fill")
        for name, loader in loaders.items():
            batches = [accelerator.gather_for_metrics(batch) for batch in loader]
            results[name, size] = torch.cat(batches).tolist()
    return results


def tensor_parallel_accelerate(folder, way):
    accelerator = Accelerator(cpu=True)
    # As `parallelism_config` would set it, and before that `torch_tp_plugin`.
    mesh = init_device_mesh("cpu", (1, 2), mesh_dim_names=("dp_shard", "tp"))
    accelerator.state.device_mesh = mesh
    accelerator.state.torch_tp_plugin = SimpleNamespace(torch_device_mesh=mesh)
    return passes(accelerator.prepare(launch(way, seed=rank())), 2)


def tensor_parallel_deepspeed(folder, way):
    """Accelerate runs DeepSpeed on no CPU, so this is the state that it would set."""
    accelerator, loader = Accelerator(cpu=True), launch(way, seed=rank())
    assert len(loader) == 3  # as a scheduler asks, before `prepare` makes the mesh
    for state in accelerator.state, PartialState():
        state.distributed_type = DistributedType.DEEPSPEED
    mesh = init_device_mesh("cpu", (2,), mesh_dim_names=("tp",))
    accelerator.state.ds_device_mesh = mesh
    if way == "replay":
        loader = accelerator.prepare_data_loader(loader)
    return passes(loader, 2)


def under_ignite(folder, way):
    options = {"max_epochs": 4, "epoch_length": 2, "sets_epoch": True}
    whole, saved = test_ignite.train(sharded(way, 0), **options)
    resumed = {}
    for done, state in from_rank_0(saved[:-2]):
        resumed[done] = test_ignite.train(sharded(way, 1), state, **options)[0]
    return whole, resumed


def under_gatle_ignite(folder):
    whole, validated = gatle_task.fit(folder / "whole", max_epochs=2)
    jobs = []
    for epochs in (1, 2):
        jobs += gatle_task.fit(folder / "jobs", max_epochs=epochs, resume=True)[0]
        distributed.barrier()
    params = {"size": 9, "bs": 4}
    unshuffled = gatle_task.fit(folder / "plain", train_ds_params=params)[0]
    return whole, jobs, validated, unshuffled


def under_hugging_face(folder, kind):
    def job(name):
        return hugging_face.trainer(kind, folder / name, 2, ddp_backend="gloo")

    first, alone = job("whole"), folder.parent / f"alone-{kind}"
    results = {
        "whole": hugging_face.trained(first),
        "resumed": hugging_face.trained(
            job("again"), folder / "whole" / "checkpoint-3"
        ),
        "taken over": hugging_face.trained(job("again"), alone / "checkpoint-3"),
    }
    if kind == "labelled":
        first.compute_metrics = lambda seen: {"count": len(seen.label_ids)}
        results["evaluated"] = first.evaluate(first.train_dataset)["eval_count"]
        results["predicted"] = first.predict(first.train_dataset).label_ids.tolist()
    return results


def with_own_batch_sampler(folder):
    def job(name):
        options = {"ddp_backend": "gloo", "batch_sampler": "no_duplicates"}
        return hugging_face.trainer("sentences", folder / name, 2, **options)

    whole = hugging_face.trained(job("whole"))
    resumed = hugging_face.trained(job("again"), folder / "whole" / "checkpoint-3")
    loader = job("again").get_train_dataloader()
    return whole, resumed, [at for _ in loader for at in loader.last_step.indices]


def main(folder):
    warnings.simplefilter("ignore")
    distributed.init_process_group("gloo")
    jobs = {
        job.__name__: job
        for job in (disagreements, no_false_errors, weighted_lightning)
    }
    lightnings = under_lightning, tensor_parallel, tensor_parallel_fabric, under_fabric
    for job in by_hand, under_ignite, *lightnings:
        jobs |= {f"{job.__name__} {way}": partial(job, way=way) for way in WAYS}
    jobs |= {job.__name__: job for job in (under_gatle_ignite, gathered)}
    for job in under_accelerate, tensor_parallel_accelerate, tensor_parallel_deepspeed:
        jobs |= {f"{job.__name__} {way}": partial(job, way=way) for way in WAYS}
    jobs |= {kind: partial(under_hugging_face, kind=kind) for kind in KINDS}
    jobs["with_own_batch_sampler"] = with_own_batch_sampler
    results = {}
    for name, job in jobs.items():
        results[name] = job(folder / name)
        AcceleratorState._reset_state(reset_partial_state=True)
        GradientState._reset_state()
        gc.collect()  # a `Fabric` that is left would speak for the next job
        distributed.barrier()
    torch.save(results, folder / f"{rank()}.pt")
    distributed.barrier()
    distributed.destroy_process_group()
    os._exit(0)  # gloo's threads can abort an interpreter that is shutting down


if __name__ == "__main__":
    main(Path(sys.argv[1]))
