"""The latest requests that lie near each new one, judged by their sketches alone.

Both searches fill rows of ages (0 after the last) and distances: nearest first, and youngest among equals.
A request hides earlier ones that have the same sketch.
"""

import numpy as np

from ..workloads.trace import Points, Trace
from .choice import graph_pays
from .graph import graph_of
from .pairs import Sketches
from .sketches import VACANT, WORDS, bits_within, search_graph, search_ring, sketch

_LONG_AGO = -(2**62)


class Ring:
    """The sketches of the latest `history` requests, searched one by one: what a live cache holds."""

    BYTES_PER_REQUEST = 8 * WORDS + 4  # a sketch and a partition

    def __init__(self, history: int, radius: float) -> None:
        self._columns = np.zeros((WORDS, history), np.int64)
        self._partitions = np.full(history, VACANT, np.int32)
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
        search_ring(self._columns, self._partitions, self._bits, first, sketches, partitions, ages, distances)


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
            search_graph(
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
