"""`check_replay`: whether a run with a user's code in it is still a value."""

import json
import pickle
from collections import deque
from collections.abc import Iterator
from copy import deepcopy
from typing import TypeAlias

import attrs

from .._arrays.equality import equal
from .._arrays.frameworks import framework_of
from .._arrays.trees import Tree, children, copy_leaf, is_node_type
from .._base.attributes import attributes
from .._base.indices import as_ints, evenly_spaced
from .._base.refusal import Path, deeper, field_name
from .._run.run import Run
from .._run.step import Step
from .._storage.batches import CollateError
from ..result import Err, Ok, Result, tag_error

Snapshot: TypeAlias = dict[Path, Tree]  # a copy of each leaf, by its path

_RESTARTS = 3
_CAUSES = (
    "draw only from the rng that is passed in, keep no state between calls, "
    "and edit no sample in place"
)


def check_replay(run: Run[object]) -> Result[None]:
    """`Ok(None)`, or an `Err` that names the first step and field that do not replay.

    The run is read again, backwards, after restarts and, if it pickles, after that.
    Every batch is kept meanwhile, so slice a run that is too large for memory. An `Err`
    of the collate's is returned as it is.

    >>> import random
    >>> from runtime_train import DataLoader, Dataset, stack
    >>> loader = DataLoader(Dataset.of_list([1.0, 2.0]), 2)
    >>> def noisy(x, rng):
    ...     return {"x": x + random.random()}
    >>> check_replay(Run(loader, stack, transform=noisy)).message[:70]
    "check_replay: step 0 differs in batch['x'] when the run is read again;"
    """
    if not isinstance(run, Run):
        raise TypeError(f"check_replay takes a Run, not a {type(run).__name__}")
    try:
        problem = next(_problems(run), None)
    except CollateError as error:
        return Err(str(error))
    if problem is None:
        return Ok(None)
    return Err(tag_error("check_replay", f"{problem}; {_CAUSES}"))


def _problems(run: Run[object]) -> Iterator[str]:
    pickled = _pickled(run)  # before reading, which may change what its code holds
    first: dict[int, Snapshot] = {}
    for step in run:
        samples = run.dataset_at(step.number).take(step.indices)
        before = _snapshot(samples.to_list())
        first[step.number] = _step_snapshot(step)
        for row, *field in _differences(before, _snapshot(samples.to_list())):
            sample = f"sample {step.indices[int(str(row))]}{field_name(tuple(field))}"
            yield f"at step {step.number}, {sample} is not the same once it is read"
    for how, steps in _other_readings(run, pickled):
        for step in steps:
            for name, *field in _differences(first[step.number], _step_snapshot(step)):
                where = f"{name}{field_name(tuple(field))}"
                yield f"step {step.number} differs in {where} when the run is {how}"


def _pickled(run: Run[object]) -> bytes | None:
    try:
        return pickle.dumps(run)
    except (pickle.PicklingError, AttributeError, TypeError):  # a lambda, or the like
        return None


def _other_readings(
    run: Run[object], pickled: bytes | None
) -> Iterator[tuple[str, Run[object]]]:
    yield "read again", _restarted(run)
    yield "read backwards", _restarted(run)[::-1]
    if pickled is not None:
        yield "unpickled", pickle.loads(pickled)
    for at in as_ints(evenly_spaced(len(run), _RESTARTS + 1))[:-1]:
        saved = json.loads(json.dumps(run[at].checkpoint()))
        fresh = _restarted(run) if pickled is None else pickle.loads(pickled)
        resumed = fresh.resume(saved, same_data=False).unwrap()
        yield f"resumed after step {run[at].number}", resumed


def _restarted(run: Run[object]) -> Run[object]:
    """The same run with nothing cached, so that its sampler is asked again."""
    return attrs.evolve(run, _checkpoints=None)


def _step_snapshot(step: Step[object]) -> Snapshot:
    return {("indices",): step.indices} | _snapshot(step.batch, ("batch",))


def _snapshot(value: Tree, path: Path = ()) -> Snapshot:
    """Objects that compare by identity are taken apart, so that their copies agree."""
    deeper(len(path))
    cls = type(value)
    if is_node_type(cls):
        parts = children(value)
    elif isinstance(value, list | deque):
        parts = dict(enumerate(value))
    elif framework_of(value):
        return {path: (str(value.dtype), copy_leaf(value))}
    elif _compares_by_identity(cls) and not callable(value):
        parts = dict(attributes(value).items())
    else:
        return {path: deepcopy(value)}
    snapshot: Snapshot = {}
    for key, part in parts.items():
        snapshot |= _snapshot(part, (*path, key))
    return snapshot or {path: cls}


def _compares_by_identity(cls: type) -> bool:
    return not any("__eq__" in vars(base) for base in cls.__mro__[:-1])


def _differences(a: Snapshot, b: Snapshot) -> Iterator[Path]:
    for path in a | b:
        if path not in a or path not in b or not equal(a[path], b[path]):
            yield path
