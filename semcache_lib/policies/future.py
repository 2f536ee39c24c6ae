"""What a clairvoyant policy knows: the whole trace, and which of its requests are within range."""

from __future__ import annotations

import threading
from functools import cached_property
from typing import TYPE_CHECKING
from weakref import WeakKeyDictionary

import numpy as np
from numba import njit

from ..memory import within_memory
from ..neighbours.graph import graph_of
from .foresight import require_room

if TYPE_CHECKING:
    from ..workloads.trace import Points, Trace

_futures: WeakKeyDictionary[Trace, dict[float, Future]] = WeakKeyDictionary()  # the latest two of each
_making = threading.Lock()  # or each core would make, and hold, its own


class Future:
    """Indexed by point, since identical requests have the same neighbours. Shared between runs: read only."""

    mirrored = False  # a compiled policy takes the arrays that it needs from here

    def __init__(self, points: Points, point_ids: np.ndarray, distance: float) -> None:
        self.point_ids = point_ids
        self.graph = graph_of(points, distance).within(distance)  # every point is its own neighbour
        self.counts = np.bincount(point_ids, minlength=len(points))

    @staticmethod
    def of(trace: Trace, distance: float, covers: bool = False) -> Future:
        """Refused before any slow work if it would not fit, with its `covers` if those will be read."""
        with _making, within_memory():
            recent = _futures.setdefault(trace, {})
            if distance not in recent or (covers and "covers" not in vars(recent[distance])):
                for old in [other for other in recent if other != distance][:-1]:
                    del recent[old]
                require_room(trace, distance, covers)
            future = recent.pop(distance, None) or Future(trace.points, trace.point_ids, distance)
            recent[distance] = future
            if covers:
                _ = future.covers
            return future

    @cached_property
    def degrees(self) -> np.ndarray:
        """The requests in range of each point, its own included."""
        return self._over_neighbours(np.add, self.counts)

    @cached_property
    def last_cover(self) -> np.ndarray:
        """The last request in range of each point."""
        last = np.zeros(len(self.counts), np.int64)
        np.maximum.at(last, self.point_ids, np.arange(len(self.point_ids)))
        return self._over_neighbours(np.maximum, last)

    @cached_property
    def previous_cover(self) -> np.ndarray:
        """For each request, the latest earlier one in range, or -1."""
        return _previous_covers(self.point_ids, self.graph.starts, self.graph.points)

    @cached_property
    def covers(self) -> tuple[np.ndarray, np.ndarray]:
        """(starts, requests): those in range of point p are `requests[starts[p]:starts[p + 1]]`, in order."""
        starts = np.append(0, np.cumsum(self.degrees))
        return starts, _list_covers(self.point_ids, self.graph.starts, self.graph.points, starts)

    @cached_property
    def cliques(self) -> np.ndarray:
        """Each point's clique in CRVB's greedy partition: lowest degree first, then earliest."""
        first_request = np.unique(self.point_ids, return_index=True)[1]
        order = np.lexsort((first_request, self.degrees))
        return _greedy_cliques(self.graph.starts, self.graph.points, order, np.argsort(order))

    def _over_neighbours(self, combine: np.ufunc, values: np.ndarray) -> np.ndarray:
        return combine.reduceat(values[self.graph.points], self.graph.starts[:-1])


def next_occurrences(ids: np.ndarray) -> np.ndarray:
    """For each position, the next one with the same id, or `len(ids)`."""
    order = np.argsort(ids, kind="stable")
    following = np.full(len(ids), len(ids))
    repeats = ids[order[1:]] == ids[order[:-1]]
    following[order[:-1][repeats]] = order[1:][repeats]
    return following


@njit(cache=True, nogil=True)
def _previous_covers(point_ids: np.ndarray, starts: np.ndarray, neighbours: np.ndarray) -> np.ndarray:
    previous = np.empty(len(point_ids), np.int64)
    latest = np.full(len(starts), -1)
    for request, point in enumerate(point_ids):
        previous[request] = latest[point]
        for other in neighbours[starts[point] : starts[point + 1]]:
            latest[other] = request
    return previous


@njit(cache=True, nogil=True)
def _list_covers(
    point_ids: np.ndarray, starts: np.ndarray, neighbours: np.ndarray, cover_starts: np.ndarray
) -> np.ndarray:
    covers = np.empty(cover_starts[-1], np.int32)
    filled = cover_starts.copy()
    for request, point in enumerate(point_ids):
        for other in neighbours[starts[point] : starts[point + 1]]:
            covers[filled[other]] = request
            filled[other] += 1
    return covers


@njit(cache=True, nogil=True)
def _greedy_cliques(
    starts: np.ndarray, neighbours: np.ndarray, order: np.ndarray, ranks: np.ndarray
) -> np.ndarray:
    cliques = np.full(len(order), -1)
    last_linked = np.full(len(order), -1)
    candidates = np.empty(len(order), np.int64)
    clique = 0
    for seed in order:
        if cliques[seed] >= 0:
            continue
        count = 0
        for other in neighbours[starts[seed] : starts[seed + 1]]:
            if cliques[other] < 0:
                candidates[count] = other
                count += 1
        member = seed
        while member >= 0:
            cliques[member] = clique
            for other in neighbours[starts[member] : starts[member + 1]]:
                last_linked[other] = member
            best, kept = -1, 0
            for other in candidates[:count]:
                if other != member and last_linked[other] == member:
                    candidates[kept] = other
                    kept += 1
                    if best < 0 or ranks[other] < ranks[best]:
                        best = other
            member, count = best, kept
        clique += 1
    return cliques
