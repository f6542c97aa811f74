"""`Run.stacked`: many steps' batches along a new first axis."""

from collections.abc import Iterable, Sequence

import numpy as np

from .._arrays.frameworks import Array, framework_of, operations
from .._arrays.trees import Tree, flatten
from .._base.indices import as_indices
from .._collate.pad_rows import mask_like, resized
from .._collate.stack import stack
from .._storage.batches import CollateError, gathers, reader
from .._storage.view import View, view_of
from ..result import Err, Ok, Result, tag_error
from .phases import Phase
from .pipeline import Pipeline
from .step import Step, StepPart, rows_of


def stack_steps(
    pipeline: Pipeline, phases: Sequence[Phase], steps: Iterable[Step[Tree]]
) -> Result[tuple[Tree, Array]]:
    """The batches of these steps of these phases, padded alike, and their mask."""
    rows = len(pipeline.rows(max(phase.largest for phase in phases))) or 1
    fitted = (step._fitted(rows) for step in steps)
    dataset, collate = phases[0].loader.dataset, pipeline.collate
    plain = all(phase.loader.dataset is dataset for phase in phases)
    plain = plain and pipeline.transform is None and pipeline.batch_transform is None
    apart = getattr(collate, "keeps_rows_apart", False)
    if plain and apart and gathers(view_of(dataset), collate):
        return Ok(_gathered(view_of(dataset), collate, fitted, rows))
    padded = []
    for step in fitted:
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
    dataset: View[Tree], collate: Tree, steps: Iterable[StepPart[Tree]], rows: int
) -> tuple[Tree, Array]:
    """The same for columns, in one gather. As in `pad_rows`, the last row repeats."""
    places, picks, counts = np.arange(rows), [], []
    for step in steps:
        picks.append(as_indices(rows_of(step).indices).take(places, mode="clip"))
        counts.append([len(step._own().real)])
    samples = dataset.pick(np.concatenate(picks))
    leaves, assemble = flatten(reader(samples, collate)(slice(None)))
    fields = [_in_steps(leaf, rows) for leaf in leaves.values()]
    return assemble(fields), mask_like(places < counts, fields)


def _in_steps(field: Tree, rows: int) -> Tree:
    if framework_of(field):
        shape = len(field) // rows, rows, *field.shape[1:]
        return operations(field).reshape(field, shape)
    size = len(field) if isinstance(field, list) else field.shape[0]  # or it is sparse
    return [field[at : at + rows] for at in range(0, size, rows)]
