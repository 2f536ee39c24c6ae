"""How a workload repeats itself over time: repeats, reuse distance and drift.

These describe what a cache would meet, so a request only ever repeats one in its own scope.
"""

from itertools import combinations

import numpy as np
import pandas as pd
from numba import njit
from numpy.typing import ArrayLike
from sklearn.metrics import euclidean_distances

from ..errors import SemcacheError, whole_number
from ..units import resolve_distance
from ..workloads.trace import Trace
from .closeness import cliques_of

NEVER = -1  # the reuse distance of a key's first request


def reuse_distances(keys: ArrayLike) -> np.ndarray:
    """For each request, how many other keys were seen since its own key last was; NEVER if it is new.

    An LRU cache of these keys hits exactly when this is at least 0 and below its capacity.
    """
    return _reuse_distances(pd.factorize(pd.Series(keys), use_na_sentinel=False)[0])


def reuse_curves(trace: Trace, *, distance: float, steps: int = 60) -> pd.DataFrame:
    """The share of requests whose reuse distance is below each capacity, for each notion of "the same".

    Columns: same (text, cluster at `distance`, and label if there are labels), capacity, share.
    """
    keys = {"text" if "text" in trace.requests else "vector": trace.exact_ids}
    distance = resolve_distance(distance, None, trace.normalized)
    keys["cluster"] = cliques_of(trace, distance)
    if trace.labels is not None:
        labels = pd.factorize(trace.labels)[0]
        labels = np.where(labels < 0, len(trace) + trace.exact_ids, labels)  # unlabelled: go by the text
        keys["label"] = labels * len(trace) + trace.points.partitions[trace.point_ids]
    capacities = np.unique(np.geomspace(1, len(trace), whole_number("steps", steps)).round().astype(int))
    curves = []
    for same, ids in keys.items():
        reuses = reuse_distances(ids)
        hits = np.searchsorted(np.sort(reuses[reuses != NEVER]), capacities)
        curves.append(pd.DataFrame({"same": same, "capacity": capacities, "share": hits / len(trace)}))
    return pd.concat(curves, ignore_index=True)


def drift_curves(trace: Trace, *, distance: float, windows: int = 8, size: int = 1_000) -> pd.DataFrame:
    """How well a window of requests covers a later one, by the number of requests between their starts.

    The windows are evenly spaced runs of `size` requests (fewer in a short trace), so a long trace is
    sampled. Columns: order (as given, or shuffled as a control with no drift), window (its size), lag,
    and share: the later window's requests that have one within `distance` in the earlier.
    """
    distance = resolve_distance(distance, None, trace.normalized)
    stride = len(trace) // whole_number("windows", windows, least=2)
    window = min(whole_number("size", size), stride)
    if not window:
        raise SemcacheError(f"{trace.name} has fewer requests than the {windows} windows. Load more.")
    rows = []
    for order, ids in {"as given": trace.point_ids, "shuffled": trace.shuffled().point_ids}.items():
        runs = [ids[index * stride :][:window] for index in range(windows)]
        for earlier, later in combinations(range(windows), 2):
            share = _covered_share(trace, runs[earlier], runs[later], distance)
            rows.append((order, window, (later - earlier) * stride, share))
    table = pd.DataFrame(rows, columns=["order", "window", "lag", "share"])
    return table.groupby(["order", "window", "lag"], as_index=False).mean()


def _covered_share(trace: Trace, earlier: np.ndarray, later: np.ndarray, distance: float) -> float:
    vectors, partitions = trace.points.vectors, trace.points.partitions
    close = euclidean_distances(vectors[later].astype(float), vectors[earlier].astype(float)) < distance
    return (close & (partitions[later, None] == partitions[earlier])).any(axis=1).mean()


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
