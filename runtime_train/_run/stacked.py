"""`Run.stacked`: many steps' batches along a new first axis."""

from collections.abc import Iterable
from functools import cache

import numpy as np

from .._arrays.frameworks import framework_of, operations
from .._arrays.numpy_arrays import Array
from .._arrays.trees import Tree, flatten
from .._base.indices import Order, as_indices, as_ints, compose
from .._collate.pad_rows import mask_like, resized
from .._collate.stack import stack
from .._order.epoch import Computed
from .._storage.batches import CollateError, gathers, reader
from .._storage.samples import view_of
from ..result import Err, Ok, Result, tag_error
from .plan import Plan
from .step import Step


def stack_steps(
    plan: Plan, epochs: Iterable[tuple[int, Order]]
) -> Result[tuple[Tree, Array]]:
    """The batches at these places of these epochs, padded alike, and their mask."""
    recipe = plan.recipe
    rows = len(recipe.rows(plan.schedule.first_cuts.largest)) or 1
    plain = plan.reads_cuts and recipe.batch_transform is None
    samples = view_of(plan.schedule.loader.dataset)
    apart = getattr(recipe.collate, "keeps_rows_apart", False)
    if plain and apart and gathers(samples, recipe.collate):
        return Ok(_gathered(plan, epochs, rows))
    padded = []
    for number, places in epochs:
        stage = plan.streamed_stage(number)
        for index in as_ints(places):
            step: Step[Tree] = Step(stage, index)
            try:
                result = resized(step.batch, rows, step.mask)
            except CollateError as error:
                return Err(str(error))
            if isinstance(result, Err):
                return result
            padded.append(result.value)
    whole = stack(padded)
    if isinstance(whole, Err):
        advice = "the steps' batches differ, so fix their width with pad(length=...)"
        cause = f"with each step as a sample, {whole.message}"
        return Err(tag_error("stacked", f"{advice}; {cause}"))
    return whole


def _gathered(
    plan: Plan, epochs: Iterable[tuple[int, Order]], rows: int
) -> tuple[Tree, Array]:
    """The same for columns, in one gather."""
    picks, counts = [], []
    own_rows = cache(plan.recipe.rows)
    for number, places in epochs:
        order, cuts = plan.schedule.epoch(number)
        spans: list[int] = []
        for cut in map(cuts.cut, as_ints(places)):
            own = own_rows(cut.stop - cut.start)
            spans += cut.start, cut.stop, cut.start + own.start, cut.start + own.stop
        start, stop, first, end = np.array(spans).reshape(-1, 4, 1).swapaxes(0, 1)
        positions = np.minimum(first + np.arange(rows), end - 1)  # as `pad_rows` does
        is_real = (first <= positions) & (positions < stop)
        positions = np.where(is_real, positions, start).ravel()  # a filler is the first
        if isinstance(order, Computed):
            picks.append(order.at(positions))
        else:
            picks.append(as_indices(compose(order, positions)))
        counts.append(np.minimum(end, stop) - first)
    samples = view_of(plan.schedule.loader.dataset).pick(np.concatenate(picks))
    leaves, assemble = flatten(reader(samples, plan.recipe.collate)(slice(None)))
    fields = [_in_steps(leaf, rows) for leaf in leaves.values()]
    mask = np.arange(rows) < np.concatenate(counts)
    return assemble(fields), mask_like(mask, fields)


def _in_steps(field: Tree, rows: int) -> Tree:
    if framework_of(field):
        shape = len(field) // rows, rows, *field.shape[1:]
        return operations(field).reshape(field, shape)
    size = len(field) if isinstance(field, list) else field.shape[0]  # or it is sparse
    return [field[at : at + rows] for at in range(0, size, rows)]
