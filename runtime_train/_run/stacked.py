"""`Run.stacked`: many steps' batches along a new first axis."""

from collections.abc import Iterable

import numpy as np

from .._arrays.frameworks import framework_of, operations
from .._arrays.nodes import Tree
from .._arrays.numpy_arrays import Array
from .._arrays.trees import flatten
from .._base.indices import Order, as_indices, as_ints
from .._collate.pad_rows import mask_like, resized
from .._collate.stack import stack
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
    for number, places in epochs:
        order, cuts = plan.schedule.epoch(number)
        for cut in map(cuts.cut, as_ints(places)):
            indices = order[cut]
            own = plan.recipe.rows(len(indices))
            real = as_indices(indices[own.start : own.stop])
            picks.append(real)
            counts.append(len(real))
            if len(real) < rows:
                last = real[-1] if len(real) == len(own) > 0 else indices[0]
                picks.append(np.full(rows - len(real), last))
    samples = view_of(plan.schedule.loader.dataset).pick(np.concatenate(picks))
    leaves, assemble = flatten(reader(samples, plan.recipe.collate)(slice(None)))
    fields = [_in_steps(leaf, rows) for leaf in leaves.values()]
    mask = np.arange(rows) < np.array(counts)[:, None]
    return assemble(fields), mask_like(mask, fields)


def _in_steps(field: Tree, rows: int) -> Tree:
    if framework_of(field):
        shape = len(field) // rows, rows, *field.shape[1:]
        return operations(field).reshape(field, shape)
    size = len(field) if isinstance(field, list) else field.shape[0]  # or it is sparse
    return [field[at : at + rows] for at in range(0, size, rows)]
