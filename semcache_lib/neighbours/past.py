"""The latest requests that lie near each new one, judged by their sketches alone.

Both searches fill rows of ages (0 after the last) and distances: nearest first, and youngest among equals.
A request hides earlier ones that have the same sketch.
"""

import numpy as np
from numba import njit

from ..workloads.trace import Points, Trace
from .choice import graph_pays
from .graph import graph_of
from .pairs import Sketches
from .sketches import DISTANCES, WORDS, bits_within, count_differences, sketch

_VACANT = -1  # in place of a partition
_PARTITION_BITS = 2**31 - 1  # all of a trace's; a clash of two hashes would sway evictions, never hits
_LONG_AGO = -(2**62)


class Ring:
    """The sketches of the latest `history` requests, searched one by one: what a live cache holds."""

    BYTES_PER_REQUEST = 8 * WORDS + 4  # a sketch and a partition

    def __init__(self, history: int, radius: float) -> None:
        self._columns = np.zeros((WORDS, history), np.int64)
        self._partitions = np.full(history, _VACANT, np.int32)
        self._bits = bits_within(radius)

    def recall(
        self,
        first: int,
        sketches: np.ndarray,
        partitions: np.ndarray,
        ages: np.ndarray,
        distances: np.ndarray,
    ) -> None:
        """Search for each request from number `first` on, and then add it."""
        _search_ring(
            self._columns, self._partitions, self._bits, first, sketches, partitions, ages, distances
        )


class Past:
    """Recalls a trace's requests in order: through a graph of their sketches if that pays, or else a Ring."""

    def __init__(self, trace: Trace, history: int, radius: float, scan: bool) -> None:
        self._points, of_point = _sketches_of(trace.points)
        self._ids, self._history, self._radius = of_point[trace.point_ids], history, np.float32(radius)
        use_graph = not scan and graph_pays(self._points, len(trace), radius, 1, history)
        self._source = graph_of(self._points, radius) if use_graph else Ring(history, radius)
        self._latest = np.full(len(self._points), _LONG_AGO)

    def recall(self, first: int, ages: np.ndarray, distances: np.ndarray) -> None:
        ids, points = self._ids[first : first + len(ages)], self._points
        if isinstance(self._source, Ring):
            self._source.recall(first, points.vectors[ids], points.partitions[ids], ages, distances)
        else:
            _search_graph(
                *self._source, self._latest, self._history, self._radius, first, ids, ages, distances
            )


def _sketches_of(points: Points) -> tuple[Sketches, np.ndarray]:
    """The distinct sketches, and each point's row among them."""
    if "sketches" not in points.derived:
        rows = np.column_stack([sketch(points.vectors), points.partitions])
        whole_rows = rows.view(f"V{rows.strides[0]}").ravel()
        _, kept, ids = np.unique(whole_rows, return_index=True, return_inverse=True)
        made = Sketches(np.ascontiguousarray(rows[kept, :WORDS]), points.partitions[kept])
        points.derived.setdefault("sketches", (made, ids))  # another thread's may have a graph by now
    return points.derived["sketches"]


@njit(cache=True, nogil=True, inline="always")
def _insert(ages: np.ndarray, distances: np.ndarray, row: int, size: int, age: int, distance: float) -> int:
    """Put a request in its place in a row that holds `size`, dropping the last of a full one."""
    place, limit = size, ages.shape[1]
    while place and (distances[row, place - 1], ages[row, place - 1]) > (distance, age):
        if place < limit:
            ages[row, place], distances[row, place] = ages[row, place - 1], distances[row, place - 1]
        place -= 1
    if place < limit:
        ages[row, place], distances[row, place] = age, distance
    return min(size + 1, limit)


@njit(cache=True, nogil=True)
def _search_ring(
    columns: np.ndarray,
    held_partitions: np.ndarray,
    bits: int,
    first: int,
    sketches: np.ndarray,
    partitions: np.ndarray,
    ages: np.ndarray,
    distances: np.ndarray,
) -> None:
    history = len(held_partitions)
    counts = np.empty(min(history, first + len(sketches)), np.int32)
    ages[:] = 0
    for row in range(len(sketches)):
        own, partition, size = (first + row) % history, partitions[row] & _PARTITION_BITS, 0
        held_partitions[own] = _VACANT
        count_differences(sketches[row], columns, counts)
        reach = bits
        for at in range(len(counts)):
            if counts[at] < reach and held_partitions[at] == partition:
                size = _insert(ages, distances, row, size, (own - at) % history, DISTANCES[counts[at]])
                while size == ages.shape[1] and DISTANCES[reach - 1] > distances[row, size - 1]:
                    reach -= 1  # the row is full, so nothing beyond its last can enter
                if counts[at] == 0:
                    held_partitions[at] = _VACANT
        columns[:, own], held_partitions[own] = sketches[row], partition


@njit(cache=True, nogil=True)
def _search_graph(
    starts: np.ndarray,
    points: np.ndarray,
    lengths: np.ndarray,
    latest: np.ndarray,
    history: int,
    radius: np.float32,
    first: int,
    ids: np.ndarray,
    ages: np.ndarray,
    distances: np.ndarray,
) -> None:
    limit = ages.shape[1]
    ages[:] = 0
    for row, point in enumerate(ids):
        size = 0
        for edge in range(starts[point], starts[point + 1]):
            if lengths[edge] >= radius or (size == limit and lengths[edge] > distances[row, limit - 1]):
                break
            age = first + row - latest[points[edge]]
            if age < history:
                size = _insert(ages, distances, row, size, age, lengths[edge])
        latest[point] = first + row
