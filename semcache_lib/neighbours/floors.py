"""Cheap floors under distances, so that among near-copies only the few that could matter are measured."""

import numpy as np
from numba import njit

from ..workloads.trace import Points
from .pairs import l2

_COLUMNS_AT_ONCE = 2048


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
