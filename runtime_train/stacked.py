"""`Run.stacked`: many steps' batches along a new first axis."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from .collate import stack
from .frameworks import framework_of
from .orders import compose
from .padding import pad_rows, row_mask
from .plan import Epoch, Plan
from .result import Err, Ok, Result, tag_error
from .trees import flatten


def stack_steps(plan: Plan, steps: Iterable[tuple[Epoch, range]]) -> Result[tuple[Any, Any]]:
    """The batches at these places of these epochs, each padded to full size, and their mask."""
    rows, data = len(plan.shard.part(plan.schedule.global_size(0))) or 1, plan.schedule.loader.dataset.data
    if plan.collate is stack and plan.transform is None and data[:0].stacker():
        return Ok(_gathered(plan, steps, rows))
    padded = []
    for epoch, indices in steps:
        epoch.streamed()
        for index in indices:
            batch = epoch.build(index, raising=False)
            result = batch if isinstance(batch, Err) else pad_rows(batch, rows)
            if isinstance(result, Err):
                return result
            (batch, mask), cut = result.value, epoch.cut(index)
            padded.append((batch, mask & (cut.start < cut.stop)))
    if isinstance(whole := stack(padded), Err):
        advice = "the steps' batches differ, so fix their width with pad(length=...)"
        return Err(tag_error("stacked", f"{advice}; with each step as a sample, {whole.message}"))
    return whole


def _gathered(plan: Plan, steps: Iterable[tuple[Epoch, range]], rows: int) -> tuple[Any, Any]:
    """The same for columns, in one gather."""
    picks, counts = [], []
    for epoch, indices in steps:
        starts, stops = np.array([(cut.start, cut.stop) for cut in map(epoch.fed, indices)]).T[..., None]
        picks.append(compose(epoch.order.indices, np.minimum(starts + np.arange(rows), stops - 1).ravel()))
        counts += [cut.stop - cut.start for cut in map(epoch.cut, indices)]
    read: Any = plan.schedule.loader.dataset.data.pick(np.concatenate(picks)).stacker()
    leaves, assemble = flatten(read(slice(None)))
    fields = [
        leaf.reshape(len(counts), rows, *leaf.shape[1:])
        if framework_of(leaf)
        else [leaf[at : at + rows] for at in range(0, len(leaf), rows)]
        for leaf in leaves.values()
    ]
    return assemble(fields), row_mask(np.array(counts)[:, None], rows, fields)
