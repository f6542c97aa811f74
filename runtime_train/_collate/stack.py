"""`stack`, and the field-by-field walk that it shares with `pad`."""

from abc import abstractmethod
from collections.abc import Hashable, Iterator, Mapping, Sequence
from typing import Any, ClassVar, Protocol, TypeAlias, TypeVar, final, overload

import numpy as np

from .._arrays.conversion import convert
from .._arrays.frameworks import Host, Tensor
from .._arrays.trees import Tree, by_field, children, is_node_type, rebuilt
from .._base.display import brief
from .._base.indices import Order
from .._base.libraries import Extensible
from .._base.refusal import Refusal, deeper, require_alike
from .._base.stored import Reduced, reduced, stored
from ..result import Err, Ok, Result, tag_error
from .protocol import Reader, Table

K = TypeVar("K")
T_co = TypeVar("T_co", covariant=True)
# The samples whose batch has their own type.
Arrays = TypeVar("Arrays", bound=Tensor | tuple[Tensor, ...] | Mapping[Any, Tensor])
# What becomes one NumPy array. Its dtype goes by the values, as an int is a `float`.
Numbers: TypeAlias = "complex | np.number[Any] | np.bool_ | Host | _List[Numbers]"
Fields: TypeAlias = dict[Hashable, Sequence[Tree]]

_ONE_STRUCTURE = "give every sample the same structure"


class _List(Protocol[T_co]):
    """A list, which unlike `list` is covariant, and unlike `Sequence` no tuple."""

    def __iter__(self) -> Iterator[T_co]: ...
    def reverse(self) -> None: ...


class Stacking:
    """What `stack` and `pad` share: their types, and a refusal given as an `Err`."""

    __slots__ = ()

    tag: ClassVar[str]

    @overload
    def __call__(self, samples: Sequence[Arrays]) -> Result[Arrays]: ...  # type: ignore[overload-overlap]
    @overload
    def __call__(self, samples: Sequence[Numbers]) -> Result[Host]: ...
    @overload
    def __call__(self, samples: Sequence[str]) -> Result[list[str]]: ...
    @overload
    def __call__(
        self, samples: Sequence[Mapping[K, Numbers]]
    ) -> Result[dict[K, Host]]: ...
    @overload
    def __call__(self, samples: Sequence[object]) -> Result[Tree]: ...
    def __call__(self, samples: Sequence[object]) -> Result[Tree]:
        if type(samples) is not list and not isinstance(samples, Sequence):
            raise TypeError(f"{self.tag} takes a list of samples, not {brief(samples)}")
        if not samples:
            return Err(tag_error(self.tag, "no samples to collate; pass at least one"))
        try:
            if samples[0] is None and all(sample is None for sample in samples):
                repair = "return the sample from the source or the transform"
                raise Refusal([(0, "no value, only None, as every sample has")], repair)
            return Ok(self._batch(samples))
        except Refusal as refusal:
            return Err(tag_error(self.tag, str(refusal)))

    @abstractmethod
    def _batch(self, samples: Sequence[Tree]) -> Tree: ...


@final
class Stack(Stacking):
    """Collate by adding a batch axis to each field, keeping the samples' structure.

    Numbers, lists of numbers and arrays become one array; anything else, a list.

    >>> stack([{"x": [1, 2], "name": "a"}, {"x": [3, 4], "name": "b"}])
    Ok({'name': ['a', 'b'], 'x': int64[2, 2]})
    >>> stack([[1, 2, 3], [4, 5]]).message[:54]
    'stack: sample 0 has length 3 but sample 1 has length 2'
    """

    __slots__ = ()

    tag = "stack"
    keeps_rows_apart = True  # a row is the same whatever rows share its batch

    def _batch(self, samples: Sequence[Tree]) -> Tree:
        return stack_field(samples)

    def gatherer(self, table: Table, order: Order) -> Reader | None:
        """One gather for each column."""
        is_one_list = getattr(table.tree, "batch_type", None) is list  # may be of None
        if is_one_list or not table.group.can_gather:
            return None
        gather = table.group.gatherer(order)
        assemble = table.assemble
        return lambda cut: assemble(gather(cut))

    def __reduce__(self) -> Reduced:
        return reduced("stack")

    def __repr__(self) -> str:
        return "stack"


stack = Stack()
stored("stack")(lambda: stack)


def stack_field(values: Sequence[Tree], depth: int = 0) -> Tree:
    """One field's values, one for each sample, as that field of the batch."""
    types = set(map(type, values))
    if not any(map(is_node_type, types)):
        array = convert(values, types)
        return stack_objects(values[0], values) if array is None else array
    depth, fields = deeper(depth, 0), split_fields(values, types)
    return rebuilt(values[0], by_field(lambda each: stack_field(each, depth), fields))


@Extensible
def stack_objects(first: object, values: Sequence[object]) -> Tree:
    """The batch of values that are neither numbers nor nodes, by the first's type."""
    return list(values)


def split_fields(nodes: Sequence[Tree], types: set[type]) -> Fields:
    """Each key's values across `nodes`, which must have one type and the same keys."""
    if len(types) > 1:
        require_alike(nodes, lambda node: f"type {type(node).__name__}", _ONE_STRUCTURE)
        require_alike(nodes, _exact_type, _ONE_STRUCTURE)
    if isinstance(nodes[0], tuple):
        return _split_tuples(nodes)
    if type(nodes[0]) is dict:
        return _split_mappings(nodes)
    return _split_mappings([children(node) for node in nodes])


def _exact_type(node: Tree) -> str:
    return f"{type(node)} at {id(type(node)):#x}"


def _split_tuples(nodes: Sequence[tuple[Tree, ...]]) -> Fields:
    if len(set(map(len, nodes))) > 1:
        repair = "use a list, and pad(...)"
        require_alike(nodes, lambda node: f"a tuple of {len(node)}", repair)
    # Not `zip(*nodes)`, whose iterator for each sample sets the garbage collector off.
    keys = children(nodes[0])
    return {key: [node[at] for node in nodes] for at, key in enumerate(keys)}


def _split_mappings(nodes: Sequence[Mapping[Hashable, Tree]]) -> Fields:
    first = nodes[0]
    try:
        if sum(map(len, nodes)) == len(first) * len(nodes):
            return {key: [node[key] for node in nodes] for key in first}
    except KeyError:
        pass
    at = next(at for at, node in enumerate(nodes) if node.keys() != first.keys())
    other = nodes[at]
    key = next(key for key in (*first, *other) if (key in first) != (key in other))
    has, lacks = f"the key {brief(key)}", f"no key {brief(key)}"
    facts = [(0, has), (at, lacks)] if key in first else [(0, lacks), (at, has)]
    raise Refusal(facts, "give every sample the same keys")
