"""Reuse distances, from which one pass gives an exact LRU cache's hits at every capacity."""

import numpy as np
import pandas as pd
from numba import njit
from numpy.typing import ArrayLike

NEVER = -1  # the reuse distance of a key's first request


def reuse_distances(keys: ArrayLike) -> np.ndarray:
    """For each request, how many other keys were seen since its own key last was; NEVER if it is new.

    An LRU cache of these keys hits exactly when this is at least 0 and below its capacity.
    """
    return _reuse_distances(pd.factorize(pd.Series(keys), use_na_sentinel=False)[0])


@njit(cache=True)
def _reuse_distances(keys: np.ndarray) -> np.ndarray:
    """Mark each key's latest request in a Fenwick tree, and count the marks after this key's."""
    distances = np.full(len(keys), NEVER)
    latest = np.zeros(len(keys), np.int64)  # positions count from 1, and 0 is never
    marks = np.zeros(len(keys) + 1, np.int64)
    seen = 0
    for position, key in enumerate(keys, 1):
        if latest[key]:
            distances[position - 1] = seen - _marks_up_to(marks, latest[key])
            _add_mark(marks, latest[key], -1)
        else:
            seen += 1
        _add_mark(marks, position, 1)
        latest[key] = position
    return distances


@njit(cache=True)
def _add_mark(marks: np.ndarray, position: int, change: int) -> None:
    while position < len(marks):
        marks[position] += change
        position += position & -position


@njit(cache=True)
def _marks_up_to(marks: np.ndarray, position: int) -> int:
    total = 0
    while position:
        total += marks[position]
        position -= position & -position
    return total
