"""`TensorDict`: a mapping of tensors with a batch size; and the tensorclass."""

import sys
from collections.abc import Hashable, Sequence

from .._arrays.equality import comparable
from .._arrays.trees import NOT_NODES, Assemble, copy_object, custom_assembler, flatten
from .._base.indices import Order, as_indices
from .._base.libraries import Foreign, any_of, refuse
from .._base.stored import stored
from .._checkpoint.fingerprint import plain_data
from .._collate.pad_rows import take_rows
from .._collate.protocol import Column
from .._collate.stack import stack_objects
from .._storage.columns import columns_of, row_count
from .._storage.source import reads_together, require_map_style
from .._storage.view import items_of

_is_tensordict = any_of("tensordict", "TensorDictBase")


def _is_tensorclass(cls: type) -> bool:
    return "tensordict" in sys.modules and sys.modules["tensordict"].is_tensorclass(cls)


# It is a mapping, but is iterated and indexed by row. `__getitems__` gives a batch.
items_of.register(_is_tensordict)(tuple)
require_map_style.register(_is_tensordict)(lambda source: None)
reads_together.register(_is_tensordict)(lambda source: False)
plain_data.register(_is_tensordict)(lambda value: dict(value.items()))

NOT_NODES.append(_is_tensorclass)  # a dataclass whose fields are not all that it holds
reads_together.register(_is_tensorclass)(lambda source: False)
copy_object.register(_is_tensorclass)(lambda value: value.clone())
comparable.register(_is_tensorclass)(lambda value: value.to_dict())
stack_objects.register(_is_tensorclass)(lambda _, xs: sys.modules["torch"].stack([*xs]))
take_rows.register(_is_tensorclass)(lambda batch, rows: batch[rows.tolist()])
refuse(_is_tensorclass, "is a tensorclass; pass its .to_tensordict()", columns_of)


@columns_of.register(_is_tensordict)
def _column(data: Foreign, copy: bool) -> Column:
    """Detached, and copied if `copy` is set, unless it is mapped from files."""
    if data.is_memmap():
        return TensorDictColumn(data)
    return TensorDictColumn(data.detach().clone() if copy else data.detach())


@stored("tensordict")
class TensorDictColumn(Column):
    """Its samples and its batches are `TensorDict`s too."""

    has_objects = True

    def __init__(self, data: Foreign) -> None:
        self.data = data
        self.size = row_count(data)
        fields, _ = flatten(data)
        total = sum(getattr(field, "nbytes", 0) for field in fields.values())
        self.row_bytes = total // max(self.size, 1)
        self.in_memory = not data.is_memmap()
        self.layout = TensorDictColumn, id(data)
        self.gather_key = TensorDictColumn

    def batch(self, order: Order) -> Foreign:
        indices = as_indices(order).copy()  # as PyTorch takes no negative stride
        return self.data[sys.modules["torch"].from_numpy(indices)]

    def rows(self, order: Order) -> list[Foreign]:
        return list(self.batch(order).unbind(0)) if len(order) else []

    def excerpt(self, order: Order) -> Column | None:
        return TensorDictColumn(self.batch(order)) if self.in_memory else None


@custom_assembler.register(_is_tensordict)
def _assembler(node: Foreign, keys: Sequence[Hashable]) -> Assemble:
    """The batch size gains as many axes as the fields do, and takes their extents."""
    cls = sys.modules["tensordict"].TensorDict
    old = dict(node)
    shaped = [at for at, key in enumerate(keys) if hasattr(old.get(key), "shape")]
    device, batch_size = node.device, tuple(node.batch_size)
    own_axes = {at: old[keys[at]].ndim - len(batch_size) for at in shaped[:1]}

    def assemble(values: Sequence[Foreign]) -> Foreign:
        size = batch_size
        for at, axes in own_axes.items():
            size = values[at].shape[: values[at].ndim - axes]
        if not own_axes and values and isinstance(values[0], list):  # text alone
            size = (len(values[0]),)
        return cls(dict(zip(keys, values, strict=True)), batch_size=size, device=device)

    return assemble
