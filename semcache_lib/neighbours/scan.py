"""The scan: a block of requests against what the cache holds, for traces too large for a graph.

Where few pairs are close, it lists them all. Among near-copies nearly all are, and a policy wants only the
nearest. There it gives a floor under each distance, and the replay measures only those that could matter.
"""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
from numba import njit

from ..errors import TooLargeError
from ..machine import checkpoint, parallel_map
from ..memory import available_memory
from ..workloads.trace import Points
from .graph import BYTES_PER_PAIR
from .pairs import TILE_ROWS, PairFinder, l2
from .rows import Rows

SCAN_BLOCK = 2 * TILE_ROWS
FLOORS_PER_PAIR = 12  # as many floors take as long as measuring and sorting one pair
_FEW_PAIRS, _MOST_PAIRS = 50_000, 4_000_000  # in a block
_MOST_FLOORS = 1 << 24  # held at once
_FEWEST_ROWS, _COLUMNS_AT_ONCE = 128, 2048


class Scan:
    def __init__(self, points: Points, radius: float) -> None:
        self._points, self._finder = points, PairFinder(points, radius)

    def steps(
        self, first: int, requested: np.ndarray, tracked: Callable[[], np.ndarray], batch_size: int
    ) -> Iterator[tuple[Any, ...]]:
        """Arguments for `Replay.advance`, for a block. Each step must be replayed before the next is made."""
        held = tracked()
        distinct, columns = np.unique(requested), np.union1d(requested, held)
        ones, others = _spaced(distinct, 32), _spaced(columns, 128)
        compared = len(distinct) * len(columns)
        pairs = compared * len(self._finder.between(ones, others).left) / (len(ones) * len(others))
        crowded = pairs > np.clip(compared / FLOORS_PER_PAIR, _FEW_PAIRS, _MOST_PAIRS)
        if not crowded or batch_size * len(columns) > _MOST_FLOORS:
            if crowded and BYTES_PER_PAIR * pairs > available_memory():
                raise TooLargeError("A batch of such close requests would not fit. Use a smaller batch_size.")
            rows, row_ids = self.block(requested, held)
            yield first, row_ids, *rows
            return
        size = min(max(len(held), _FEWEST_ROWS), _MOST_FLOORS // len(columns))
        size += -size % batch_size
        for start in range(0, len(requested), size):
            checkpoint()
            distinct, row_ids = np.unique(requested[start : start + size], return_inverse=True)
            columns = np.union1d(distinct, tracked()).astype(np.int32)
            starts = len(columns) * np.arange(len(distinct) + 1)
            floors = floors_between(self._points, distinct, columns).ravel()
            yield first + start, row_ids, starts, columns, floors, self._points.vectors

    def block(self, requested: np.ndarray, tracked: np.ndarray) -> tuple[Rows, np.ndarray]:
        """Neighbours among all that may be tracked during the block, and each request's row."""
        distinct, row_ids = np.unique(requested, return_inverse=True)
        against_all = partial(self._finder.between, right=np.union1d(distinct, tracked).astype(np.int32))
        strips = [distinct[start : start + TILE_ROWS] for start in range(0, len(distinct), TILE_ROWS)]
        found = [
            pairs._replace(left=np.searchsorted(distinct, pairs.left).astype(np.int32))
            for pairs in parallel_map(against_all, strips)
        ]
        return Rows.from_pairs(len(distinct), found), row_ids.astype(np.int32)


def _spaced(ids: np.ndarray, most: int) -> np.ndarray:
    return ids[:: -(-len(ids) // most)].astype(np.int32)


def floors_between(points: Points, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """For each pair of points, a little under its distance; infinity across partitions."""
    vectors, partitions = points.vectors, points.partitions
    floors = np.empty((len(rows), len(columns)), np.float32)
    slack = 2 * (vectors.shape[1] + 8) * float(np.finfo(np.float32).eps)  # outweighs all rounding
    with np.errstate(all="ignore"):
        centre = vectors[rows].mean(axis=0)  # so that the slack is small beside near-copies' distances
        ones = vectors[rows] - centre
        for start in range(0, len(columns), _COLUMNS_AT_ONCE):
            ids = columns[start : start + _COLUMNS_AT_ONCE]
            others = vectors[ids]
            others -= centre
            own, theirs = (np.einsum("ij,ij->i", side, side) * (1 - slack) for side in (ones, others))
            _fill_floors(floors, start, ones @ others.T, own, theirs, partitions[rows], partitions[ids])
    return floors


@njit(cache=True, nogil=True)
def _fill_floors(
    floors: np.ndarray,
    start: int,
    products: np.ndarray,
    row_squares: np.ndarray,
    column_squares: np.ndarray,
    row_partitions: np.ndarray,
    column_partitions: np.ndarray,
) -> None:
    for row in range(len(products)):
        filled = floors[row, start:]
        for column in range(products.shape[1]):
            product = products[row, column]
            square = row_squares[row] + column_squares[column] - product - product
            floor = np.sqrt(square) if 1e-30 < square < np.inf else np.float32(0)  # underflow, overflow, NaN
            filled[column] = floor if row_partitions[row] == column_partitions[column] else np.float32(np.inf)


@njit(nogil=True)  # cached as part of each replay, whose fingerprint covers `l2`
def shortlist(
    vectors: np.ndarray,
    point: int,
    columns: np.ndarray,
    floors: np.ndarray,
    slot_at: np.ndarray,
    radius: float,
    limit: int,
    points: np.ndarray,
    distances: np.ndarray,
) -> int:
    """List the nearest `limit` columns that have a slot, and any tied with the last. Returns how many."""
    size, reach = 0, np.nextafter(np.float32(radius), np.float32(0))
    for column in range(len(columns) - 1, -1, -1):  # the newest are often the nearest
        if floors[column] > reach or slot_at[columns[column]] < 0:
            continue
        distance = l2(vectors[point], vectors[columns[column]])
        if distance > reach:
            continue
        place = size
        while place and distances[place - 1] > distance:
            points[place], distances[place] = points[place - 1], distances[place - 1]
            place -= 1
        points[place], distances[place], size = columns[column], distance, size + 1
        if size >= limit:
            reach = distances[limit - 1]
            while distances[size - 1] > reach:
                size -= 1
    return size
