"""Statistics of all pairs of unit vectors, tallied tile by tile so that no pair is stored."""

from typing import NamedTuple

import numpy as np
from numba import njit

from ..machine import checkpoint, parallel_map

TILE = 1_024


class Tally(NamedTuple):
    """For each point, what a request there sees of all other requests."""

    neighbours: np.ndarray  # [threshold, point]: how many have a cosine above the threshold
    distance_sums: np.ndarray
    nearest_cosines: np.ndarray

    @classmethod
    def empty(cls, thresholds: int, points: int) -> "Tally":
        counts = np.zeros((thresholds, points), np.int32)
        return cls(counts, np.zeros(points), np.full(points, -1, np.float32))


def tally_pairs(vectors: np.ndarray, weights: np.ndarray, cosines: np.ndarray, first: int) -> Tally:
    """Tally for the `first` points, where point i stands for `weights[i]` identical requests.

    Each pair is multiplied once, in single precision: one within about 1e-6 of a cosine may fall either side.
    """
    weights, cosines = weights.astype(np.int32), cosines.astype(np.float32)

    def against_later_points(top: int) -> Tally:
        part = Tally.empty(len(cosines), len(vectors))
        rows = vectors[top : min(top + TILE, first)]
        for left in range(top, len(vectors), TILE):
            checkpoint()
            _tally_tile(rows @ vectors[left : left + TILE].T, top, left, weights, cosines, *part)
        return part

    total = Tally.empty(len(cosines), first)
    for part in parallel_map(against_later_points, range(0, first, TILE), "Measuring all pairs", "tiles"):
        total.neighbours[:] += part.neighbours[:, :first]
        total.distance_sums[:] += part.distance_sums[:first]
        np.maximum(total.nearest_cosines, part.nearest_cosines[:first], out=total.nearest_cosines)
    twins = weights[:first] - 1
    total.neighbours[:] += twins
    total.nearest_cosines[twins > 0] = 1
    return total


@njit(cache=True, nogil=True, fastmath=True)
def _tally_tile(
    tile: np.ndarray,
    top: int,
    left: int,
    weights: np.ndarray,
    cosines: np.ndarray,
    neighbours: np.ndarray,
    distance_sums: np.ndarray,
    nearest_cosines: np.ndarray,
) -> None:
    """Credit each pair above the diagonal to both its points, in loops simple enough to vectorise."""
    for point in range(top, top + len(tile)):
        others = slice(max(left, point + 1), left + tile.shape[1])
        row, weight = tile[point - top, others.start - left :], weights[point]
        distance_sums[point] += _add_distances(row, weight, weights[others], distance_sums[others])
        nearest = _raise_nearest(row, nearest_cosines[others])
        nearest_cosines[point] = max(nearest_cosines[point], nearest)
        for threshold, cosine in enumerate(cosines):
            if nearest > cosine:
                counts = neighbours[threshold]
                counts[point] += _add_neighbours(row, cosine, weight, weights[others], counts[others])


# Each of these updates the other points of one row, and returns the row's own result.


@njit(cache=True, fastmath=True)
def _add_distances(row: np.ndarray, weight: int, weights: np.ndarray, sums: np.ndarray) -> np.float32:
    total, zero, two = np.float32(0), np.float32(0), np.float32(2)
    for other in range(len(row)):
        distance = np.sqrt(max(two - two * row[other], zero))
        total += distance * np.float32(weights[other])
        sums[other] += distance * np.float32(weight)
    return total


@njit(cache=True, fastmath=True)
def _raise_nearest(row: np.ndarray, nearest_cosines: np.ndarray) -> np.float32:
    nearest = np.float32(-1)
    for other in range(len(row)):
        nearest_cosines[other] = max(nearest_cosines[other], row[other])
        nearest = max(nearest, row[other])
    return nearest


@njit(cache=True, fastmath=True)
def _add_neighbours(
    row: np.ndarray, cosine: float, weight: int, weights: np.ndarray, counts: np.ndarray
) -> np.int32:
    total = np.int32(0)
    for other in range(len(row)):
        close = row[other] > cosine
        total = np.int32(total + close * weights[other])
        counts[other] += close * weight
    return total
