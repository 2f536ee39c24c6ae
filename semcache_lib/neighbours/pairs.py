"""Every close pair between two sets of points, exactly.

The screen rules out most pairs, and `l2` judges the rest. So results do not depend on tile size, thread
count, BLAS or GPU.
"""

from typing import NamedTuple

import numpy as np
from numba import njit

from ..machine import checkpoint, one_blas_thread
from ..workloads.trace import Points
from .screen import Screen
from .sketches import DISTANCES, bits_within, close_sketches

TILE_ROWS, _TILE_COLUMNS = 512, 1024


class Pairs(NamedTuple):
    left: np.ndarray
    right: np.ndarray
    distances: np.ndarray


@njit(cache=True, nogil=True, fastmath={"reassoc"})
def l2(one: np.ndarray, other: np.ndarray) -> np.float32:
    """The one formula for a distance: summed in double precision, then rounded to single."""
    total = 0.0
    for axis in range(len(one)):
        difference = np.float64(one[axis]) - np.float64(other[axis])
        total += difference * difference
    return np.float32(np.sqrt(total))


@njit(cache=True, nogil=True, boundscheck=True)
def rows_within(
    vector: np.ndarray,
    vectors: np.ndarray,
    rows: np.ndarray,
    radius: float,
    found: np.ndarray,
    distances: np.ndarray,
) -> int:
    """Write out those `rows` of `vectors` that lie strictly within `radius`, and return how many."""
    size = 0
    for row in rows:
        distance = l2(vector, vectors[row])
        if distance < radius:
            found[size], distances[size] = row, distance
            size += 1
    return size


class PairFinder:
    """Finds the pairs of points that share a partition and lie strictly within `radius`."""

    def __init__(self, points: Points, radius: float) -> None:
        self.points, self.radius = points, np.float32(radius)
        self._screen = Screen(points.vectors, float(self.radius))

    def between(self, left: np.ndarray, right: np.ndarray, lower_only: bool = False) -> Pairs:
        """Pairs of point ids. `lower_only` keeps those with right <= left."""
        points, found = self.points, []
        for ones, others in self._screen.candidates(left, right):
            checkpoint()
            found.append(_recheck(ones, others, points.vectors, points.partitions, self.radius, lower_only))
        return Pairs(*map(np.concatenate, zip(*found, strict=True)))


@njit(cache=True, nogil=True)
def _recheck(
    ones: np.ndarray,
    others: np.ndarray,
    vectors: np.ndarray,
    partitions: np.ndarray,
    radius: np.float32,
    lower_only: bool,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    distances = np.full(len(ones), np.inf, np.float32)
    for pair in range(len(ones)):
        one, other = ones[pair], others[pair]
        if partitions[one] == partitions[other] and not (lower_only and other > one):
            distances[pair] = l2(vectors[one], vectors[other])
    close = np.flatnonzero(distances < radius)
    return ones[close], others[close], distances[close]


class Sketches(Points):
    """Points whose `vectors` are sketches."""


class SketchFinder:
    """PairFinder's counterpart for sketches, whose distances are those that their bits stand for."""

    def __init__(self, points: Points, radius: float) -> None:
        self._points, self._bits = points, bits_within(radius)

    def between(self, left: np.ndarray, right: np.ndarray, lower_only: bool = False) -> Pairs:
        tiles = np.array_split(right, -(-len(right) // _TILE_COLUMNS))
        held = self._points.vectors, self._points.partitions
        found = np.concatenate([close_sketches(*held, left, tile, self._bits, lower_only) for tile in tiles])
        return Pairs(found[:, 0].copy(), found[:, 1].copy(), DISTANCES[found[:, 2]])


def estimate_pairs(
    points: Points,
    radius: float,
    rows: np.ndarray | None = None,
    columns: np.ndarray | None = None,
    sample: int = 512,
) -> float:
    """About how many pairs of a row and a column are close. Each row's own point is among the columns.

    Both are point ids, by default all. `sample` rows are compared with four times as many columns.
    """
    rows, columns = (np.arange(len(points)) if ids is None else ids for ids in (rows, columns))
    rng = np.random.default_rng(0)
    left, right = (
        rng.choice(ids, min(size, len(ids)), replace=False).astype(np.int32)
        for ids, size in ((rows, sample), (columns, 4 * sample))
    )
    if isinstance(points, Sketches):
        close = len(SketchFinder(points, radius).between(left, right).left)
    else:
        ones, others = (points.vectors[ids].astype(np.float64) for ids in (left, right))
        with one_blas_thread():
            squares = (ones**2).sum(axis=1)[:, None] + (others**2).sum(axis=1) - 2 * ones @ others.T
        together = points.partitions[left, None] == points.partitions[right]
        close = int(np.count_nonzero((squares < radius**2) & together))
    between_two = max(0, close - int(np.isin(left, right).sum()))
    return len(rows) * (1 + len(columns) * between_two / (len(left) * len(right)))
