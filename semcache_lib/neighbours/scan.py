"""The scan: a block of requests against what the cache holds, for traces too large for a graph.

Where few pairs are close, it lists them all. Among near-copies nearly all are, and a policy wants only the
nearest. There it gives a floor under each distance, and the replay measures only those that could matter.
"""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np

from ..machine import checkpoint, parallel_map
from ..memory import require_memory
from ..workloads.trace import Points
from .floors import floors_between
from .graph import BYTES_PER_PAIR
from .pairs import TILE_ROWS, PairFinder, estimate_pairs
from .rows import Rows

SCAN_BLOCK = 2 * TILE_ROWS
FLOORS_PER_PAIR = 12  # as many floors take as long as measuring and sorting one pair
_FEW_PAIRS, _MOST_PAIRS = 50_000, 4_000_000  # in a block
_MOST_FLOORS = 1 << 24  # held at once
_FEWEST_ROWS = 128


class Scan:
    def __init__(self, points: Points, radius: float) -> None:
        self._points, self._finder = points, PairFinder(points, radius)

    def steps(
        self, first: int, requested: np.ndarray, tracked: Callable[[], np.ndarray], batch_size: int
    ) -> Iterator[tuple[Any, ...]]:
        """Arguments for `Replay.advance`, for a block. Each step must be replayed before the next is made."""
        held = tracked()
        distinct, columns = np.unique(requested), _union(requested, held)
        pairs = estimate_pairs(self._points, float(self._finder.radius), distinct, columns, sample=32)
        crowded = pairs > np.clip(len(distinct) * len(columns) / FLOORS_PER_PAIR, _FEW_PAIRS, _MOST_PAIRS)
        if not crowded or batch_size * len(columns) > _MOST_FLOORS:
            if crowded:
                require_memory(BYTES_PER_PAIR * pairs, "A batch of such close requests", "Use a smaller one.")
            rows, row_ids = self.block(requested, held)
            yield first, row_ids, *rows
            return
        size = min(max(len(held), _FEWEST_ROWS), _MOST_FLOORS // len(columns))
        size += -size % batch_size
        for start in range(0, len(requested), size):
            checkpoint()
            distinct, row_ids = np.unique(requested[start : start + size], return_inverse=True)
            columns = _union(distinct, tracked())
            starts = len(columns) * np.arange(len(distinct) + 1)
            floors = floors_between(self._points, distinct, columns).ravel()
            yield first + start, row_ids, starts, columns, floors, self._points.vectors

    def block(self, requested: np.ndarray, tracked: np.ndarray) -> tuple[Rows, np.ndarray]:
        """Neighbours among all that may be tracked during the block, and each request's row."""
        distinct, row_ids = np.unique(requested, return_inverse=True)
        against_all = partial(self._finder.between, right=_union(distinct, tracked))
        strips = [distinct[start : start + TILE_ROWS] for start in range(0, len(distinct), TILE_ROWS)]
        found = [
            pairs._replace(left=np.searchsorted(distinct, pairs.left).astype(np.int32))
            for pairs in parallel_map(against_all, strips)
        ]
        return Rows.from_pairs(len(distinct), found), row_ids.astype(np.int32)


def _union(ones: np.ndarray, others: np.ndarray) -> np.ndarray:
    """`np.union1d` by sorting, which is ten times quicker than its hashing."""
    ids = np.sort(np.append(ones, others).astype(np.int32))
    return ids[np.append(True, ids[1:] != ids[:-1])]
