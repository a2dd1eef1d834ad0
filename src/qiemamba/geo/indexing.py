"""Grouping the indices of arrays: by a key, or by the links between them."""

import numpy as np


def indices_by_key(keys: np.ndarray) -> list[np.ndarray]:
    """A group-by: the indices of each distinct key, in key order."""
    order = np.argsort(keys, kind="stable")
    return np.split(order, np.flatnonzero(np.diff(keys[order])) + 1) if len(keys) else []


def connected_components(count: int, first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """A number for each of `count` nodes, equal where edges (`first`, `second`) join them."""
    from scipy.sparse import coo_array, csgraph  # slow to import, and mapping does without it

    graph = coo_array((np.ones(len(first), bool), (first, second)), shape=(count, count))
    return csgraph.connected_components(graph, directed=False)[1]
