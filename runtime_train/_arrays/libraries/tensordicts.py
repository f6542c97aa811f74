"""A `TensorDict` made anew, with the batch size that its new fields call for."""

import sys
from collections.abc import Callable, Hashable, Sequence

from . import Foreign


def tensordict_assembler(
    node: Foreign, keys: Sequence[Hashable]
) -> Callable[[Sequence[Foreign]], Foreign]:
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
