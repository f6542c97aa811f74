"""`stack`, and the field-by-field walk that it shares with `pad`."""

from collections.abc import Callable, Hashable, Sequence
from typing import Any

from .conversion import convert
from .display import brief
from .refusal import Refusal, deeper, require_alike
from .result import Err, Ok, Result, tag_error
from .trees import builder, children, is_node_type

_ONE_STRUCTURE = "give every sample the same structure"


def stack(samples: Sequence[Any]) -> Result[Any]:
    """Collate by adding a batch axis to each field, keeping the samples' structure.

    Numbers, lists of numbers and arrays become one array; anything else becomes a list.

    >>> stack([{"x": [1, 2], "name": "a"}, {"x": [3, 4], "name": "b"}])
    Ok({'name': ['a', 'b'], 'x': int64[2, 2]})
    >>> stack([[1, 2, 3], [4, 5]]).message[:54]
    'stack: sample 0 has length 3 but sample 1 has length 2'
    """
    return collated("stack", stack_field, samples)


def collated(tag: str, combine: Callable[[Sequence[Any]], Any], samples: Sequence[Any]) -> Result[Any]:
    """`combine(samples)`, with a refusal as an `Err`."""
    if type(samples) is not list and not isinstance(samples, Sequence):
        raise TypeError(f"{tag} takes a list of samples, not {brief(samples)}")
    if not samples:
        return Err(tag_error(tag, "no samples to collate; pass at least one"))
    try:
        return Ok(combine(samples))
    except Refusal as refusal:
        return Err(tag_error(tag, str(refusal)))


def stack_field(values: Sequence[Any], depth: int = 0) -> Any:
    """One field's values, one for each sample, as that field of the batch."""
    types = set(map(type, values))
    if not any(map(is_node_type, types)):
        array = convert(values, types)
        return list(values) if array is None else array
    depth = deeper(depth, 0)
    fields = {}
    for key, column in split(values, types).items():
        try:
            fields[key] = stack_field(column, depth)
        except Refusal as refusal:
            raise refusal.inside(key) from None
    return builder(values[0], tuple(fields))(list(fields.values()))


def split(nodes: Sequence[Any], types: set[type]) -> dict[Hashable, Sequence[Any]]:
    """Each key's values across `nodes`, which must have one type and the same keys."""
    if len(types) > 1:
        require_alike(nodes, lambda node: f"type {type(node).__name__}", _ONE_STRUCTURE)
        require_alike(nodes, lambda node: f"{type(node)} at {id(type(node)):#x}", _ONE_STRUCTURE)
    first = nodes[0]
    if isinstance(first, tuple):
        if len(set(map(len, nodes))) > 1:
            require_alike(nodes, lambda node: f"a tuple of {len(node)}", "use a list, and pad(...)")
        # Not `zip(*nodes)`, whose iterator for each sample sets the garbage collector off.
        return {key: [node[at] for node in nodes] for at, key in enumerate(children(first))}
    fields = nodes if type(first) is dict else [children(node) for node in nodes]
    try:
        if sum(map(len, fields)) == len(fields[0]) * len(fields):
            return {key: [field[key] for field in fields] for key in fields[0]}
    except KeyError:
        pass
    at = next(at for at, field in enumerate(fields) if field.keys() != fields[0].keys())
    key = next(key for key in (*fields[0], *fields[at]) if (key in fields[0]) != (key in fields[at]))
    facts = [(i, f"{'the' if key in fields[i] else 'no'} key {brief(key)}") for i in (0, at)]
    raise Refusal([*facts], "give every sample the same keys")
