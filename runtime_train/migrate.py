"""Opens what earlier releases stored.

Checkpoints need no help. The pickles of 0.1.0, and those of loaders that a trainer had
prepared under 0.2.0, name modules that are gone. Open them with `load`, or with
`torch.load(pickle_module=migrate)`.
"""

import os
import pickle
from collections.abc import Callable
from types import SimpleNamespace
from typing import IO, Any, TypeAlias

import attrs

from ._arrays.trees import Tree, flatten
from ._base.indices import Order, as_slice
from ._base.stored import restore
from ._collate.pad import Pad
from ._collate.pad_rows import pad_rows
from ._collate.stack import stack
from ._order.samplers import ByLength, InOrder, Weighted
from ._order.shard import Shard
from ._run.run import Run
from ._run.step import Step
from ._storage.batches import Batches
from ._storage.chain import Chain
from ._storage.columns import Columns, lent_column
from ._storage.source import Source
from ._storage.store import Items, Store
from ._storage.view import Samples, View

__all__ = ["Unpickler", "load", "restore"]

Old: TypeAlias = Any  # the attributes that an object of 0.1.0 had


def load(file: str | os.PathLike[str] | IO[bytes], **options: Old) -> Tree:
    """`pickle.load` for a pickle of any release, from a path or an open file.

    As with any pickle, it runs the code that the file names: open only your own.
    """
    if isinstance(file, str | os.PathLike):
        with open(file, "rb") as opened:
            return load(opened, **options)
    return Unpickler(file, **options).load()


class Unpickler(pickle.Unpickler):
    """Makes today's objects of those that 0.1.0 named."""

    def find_class(self, module: str, name: str) -> Old:
        package, _, path = f"{module}.{name}".partition(".")
        if package == "runtime_train" and path in _RENAMED:
            return _RENAMED[path]
        if package == "runtime_train" and module.startswith("runtime_train.pytorch."):
            stand_in = _pytorch_class(path.removeprefix("pytorch."))
            if stand_in is not None:
                return stand_in
        return super().find_class(_MOVED.get(module, module), name)


def _stand_in(cls: type, become: Callable[[Old, dict[str, Old]], None]) -> type:
    """A class whose objects `become` a `cls`, given the attributes that they had.

    A pickle creates an object before it gives it its state, and others may refer to
    it by then. So the stand-in is a kind of `cls`, which can change class in place.
    """
    return type(cls.__name__, (cls,), {"__slots__": (), "__setstate__": become})


def _remade(cls: type, make: Callable[[Old], object]) -> type:
    """A stand-in that turns into `make` of its old attributes."""

    def become(self: object, state: dict[str, Old]) -> None:
        made = make(SimpleNamespace(**state))
        object.__setattr__(self, "__class__", type(made))
        slots = attrs.fields_dict(cls) if attrs.has(cls) else {}
        for name in (*slots, *getattr(made, "__dict__", ())):
            object.__setattr__(self, name, getattr(made, name))

    return _stand_in(cls, become)


def _samples(store: Store[Tree], order: Order) -> Samples[Tree]:
    return Samples(View(store, order))


def _columns(tree: Tree) -> Columns:
    arrays, assemble = flatten(tree)
    return Columns(assemble([lent_column(array) for array in arrays.values()]))


def _region(*where: Old) -> object:
    names = "path", "shape", "dtype", "offset", "strides"
    return restore("mapped region", dict(zip(names, where, strict=True)))


def _batches(old: Old) -> object:
    arguments = {"batch_size": old._batch_size, "collate": old._collate}
    view = old._samples._view
    return restore(
        "batches",
        {**arguments, "view": view, "drop_last": False, "numbers": old._numbers},
    )


def _run_of(plan: Old, epochs: int, shard: Shard | None) -> Run[Tree]:
    return Run(
        plan.schedule.loader,
        plan.collate,
        epochs=epochs,
        sampler=plan.schedule.sampler,
        transform=plan.transform,
        shard=shard,
        idle=plan.idle,
    )


def _run(old: Old) -> Run[Tree]:
    run = _run_of(old._plan, old.epochs, old.shard)
    if old._window == range(len(run)):
        return run
    return run[as_slice(old._window)]


def _epoch(plan: Old, order: Old) -> Run[Tree]:
    return _run_of(plan, order.epoch + 1, plan.shard)


def _step(run: Run[Tree], index: int) -> Step[Tree]:
    numbers = run._phases.epoch_steps(run[-1].epoch)
    return next(run._steps(numbers[index:]))


def _pytorch_class(name: str) -> type | None:
    """The stand-ins that need PyTorch, which is imported only for a pickle with one."""
    from .pytorch import config, loader, sampling, seeded
    from .pytorch.engine import engine_of
    from .pytorch.position import Place

    def go_on(self: Old, state: dict[str, Old], *first: object) -> None:
        self.__class__ = type(self).__base__
        if "_cursor" not in state:  # later releases store a loader under the same name
            self.__setstate__(state)
            return
        old = SimpleNamespace(**state)
        plan = old._given
        self.__init__(
            *first,
            plan.schedule.loader,
            plan.collate,
            sampler=plan.schedule.sampler,
            transform=plan.transform,
            shard=None if old._by_group else plan.shard,
            idle=plan.idle,
            num_workers=old._num_workers,
            pin_memory=old.pin_memory,
        )
        engine = engine_of(self)
        move = engine.wait_at if old._cursor._loaded else engine.jump
        move(Place(*old._cursor.start))

    def go_on_configured(self: Old, state: dict[str, Old]) -> None:
        if "_cursor" in state:
            go_on(self, state, state["_given"].schedule.loader.dataset, False)
        else:
            go_on(self, state)

    return {
        "config._Configured": _stand_in(config._Configured, go_on_configured),
        "cursor.Cursor": SimpleNamespace,
        "loader.TorchLoader": _stand_in(loader.TorchLoader, go_on),
        "sampling._Replayed": sampling._Replayed,
        "seeding._Seeded": _remade(type(seeded(str)), lambda old: seeded(old.f)),
    }.get(name)


# A loader of 0.2.0 names these if a trainer had prepared or built it.
_MOVED = {
    f"runtime_train.pytorch.{name}": f"runtime_train.pytorch.trainers.{name}"
    for name in ("accelerate", "transformers")
}
_chain = _remade(Chain, lambda old: Chain(old._parts))
_RENAMED: dict[str, object] = {
    "batches.Batches": _remade(Batches, _batches),
    "collate.stack": stack,
    "columns.ColumnChain": _chain,
    "columns.Columns": _columns,
    "memmaps._reopen": _region,
    "padding.Pad": _remade(Pad, lambda old: Pad(**vars(old))),
    "padding.pad_rows": pad_rows,
    "plan.Epoch": _epoch,
    "plan.Plan": SimpleNamespace,
    "run.Run": _remade(Run, _run),
    "samplers._ByLength": _remade(ByLength, lambda old: ByLength(old.ranks)),
    "samplers._InOrder": InOrder,
    "samplers._Weighted": Weighted,
    "samples.Samples": _samples,
    "schedule.EpochOrder": SimpleNamespace,
    "schedule.Schedule": SimpleNamespace,
    "shard.Shard": Shard,
    "step.Step": _step,
    "stores.Chain": _chain,
    "stores.Items": _remade(Items, lambda old: Items(old.items)),
    "stores.Source": _remade(Source, lambda old: Source(old.source, old.size, None)),
}
