"""The oracles: Lean's definitions on plain lists, sharing no code with the library."""

from collections.abc import Mapping

import numpy as np
from toolz import partition_all


def shuffle(seed, xs):
    keyed = []
    for position in range(len(xs)):
        seed = (1103515245 * seed + 12345) % 2147483648
        keyed.append((seed, position))
    return seed, [xs[position] for _, position in sorted(keyed)]


def chunks(xs, size, drop_last=False):
    cut = map(list, partition_all(min(size, len(xs)), xs))
    return [batch for batch in cut if len(batch) == size or not drop_last]


def epochs(loader, count):
    """The batches of indices in `count` epochs of a loader, end to end."""
    order, seed, batches = list(range(loader.dataset.size)), loader.seed, []
    for _ in range(count):
        if loader.shuffle:
            seed, order = shuffle(seed, order)
        batches += chunks(order, loader.batch_size, loader.drop_last)
    return batches


def exact(value):
    """A plain value, equal only for the same types, structure, dtypes and bits."""
    if isinstance(value, str | bytes):
        return value
    if isinstance(value, np.ndarray | np.generic):
        return "numpy", value.dtype.str, value.shape, value.tobytes()
    if hasattr(value, "toarray"):
        return "sparse", type(value).__name__, exact(value.toarray())
    if hasattr(value, "batch_dims"):
        return "tensordict", tuple(value.batch_size), exact(dict(value))
    if hasattr(value, "dtype"):
        return type(value).__name__, exact(np.asarray(value))
    if isinstance(value, Mapping):
        return type(value), [(key, exact(child)) for key, child in value.items()]
    if isinstance(value, list | tuple):
        return type(value), [exact(child) for child in value]
    return repr(value)


def tree_map(f, tree, *rest):
    """`f` over the leaves of tuples, named tuples and dicts."""
    if isinstance(tree, dict):
        return {
            key: tree_map(f, tree[key], *(other[key] for other in rest)) for key in tree
        }
    if isinstance(tree, tuple):
        mapped = [tree_map(f, *group) for group in zip(tree, *rest, strict=True)]
        return type(tree)(*mapped) if hasattr(tree, "_fields") else tuple(mapped)
    return f(tree, *rest)


def rows(tree, count):
    """The samples that columns, or a batch, hold."""
    return [tree_map(lambda column, at=at: column[at], tree) for at in range(count)]


def scribble(value):
    """Overwrite every array in a sample or batch that allows it."""
    if isinstance(value, dict | list | tuple):
        for child in value.values() if isinstance(value, dict) else value:
            scribble(child)
    elif isinstance(value, np.ndarray):
        value.reshape(-1).view(np.uint8)[:] ^= 1
    elif hasattr(value, "numpy"):
        scribble(value.numpy())
