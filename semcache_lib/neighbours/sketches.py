"""Sketches: 48 bytes that stand in for a vector of any length (Charikar's sign random projections).

Each bit tells on which side of a fixed, random plane the vector lies, so the share of bits in which two
sketches differ estimates the angle between their vectors. All compiled code that reads them is here, since
Numba's cache would miss an edit to another file.
"""

from typing import Any

import numpy as np
from numba import njit
from numba.extending import intrinsic

BITS = 384
WORDS = BITS // 64
# The L2 distance between unit vectors that each number of differing bits stands for.
DISTANCES = (2 * np.sin(np.pi / 2 * np.arange(BITS + 1) / BITS)).astype(np.float32)
VACANT = -1  # in place of a partition

_PARTITION_BITS = 2**31 - 1  # all of a trace's; a clash of two hashes would sway evictions, never hits
_TURNS = 3  # of flipping signs and mixing; enough to pass for a random rotation


def bits_within(radius: float) -> int:
    """Sketches lie strictly within the radius if they differ in fewer bits than this."""
    return int(np.searchsorted(DISTANCES, np.float32(radius)))


@njit(cache=True, nogil=True)
def sketch(vectors: np.ndarray) -> np.ndarray:
    """A row of words for each vector. Hadamard transforms only add, so every machine gets the same bits."""
    width = 512
    while width < vectors.shape[1]:
        width *= 2
    signs, state = np.empty((_TURNS, width), np.float32), 1
    for place in range(signs.size):
        state = state * 48_271 % 2_147_483_647  # MINSTD, as NumPy's streams may change with its version
        signs.flat[place] = 1 if state >> 30 else -1
    sketches = np.zeros((len(vectors), WORDS), np.int64)
    turned, spare = np.empty(width, np.float32), np.empty(width, np.float32)
    for row, vector in enumerate(vectors):
        turned[:] = 0
        turned[: len(vector)] = vector
        for turn in range(_TURNS):
            turned *= signs[turn]
            span = 1
            while span < width:
                _butterflies(turned, spare[: width // 2], spare[width // 2 :])
                turned, spare, span = spare, turned, 2 * span
        for bit in range(BITS):
            sketches[row, bit >> 6] |= np.int64(turned[bit] > 0) << (bit & 63)
    return sketches


@njit(cache=True, nogil=True)
def _butterflies(values: np.ndarray, sums: np.ndarray, differences: np.ndarray) -> None:
    for pair in range(len(sums)):
        sums[pair] = values[2 * pair] + values[2 * pair + 1]
        differences[pair] = values[2 * pair] - values[2 * pair + 1]


def _population_count(_: Any, word: Any) -> Any:
    return word(word), lambda context, builder, signature, arguments: builder.ctpop(arguments[0])


_ones: Any = intrinsic(_population_count)


@njit(cache=True, nogil=True)
def count_differences(one: np.ndarray, columns: np.ndarray, counts: np.ndarray) -> None:
    """Fill `counts` with the bits in which a sketch differs from each of the first columns."""
    a, b, c, d, e, f = one  # spelt out, so that the loop vectorises
    for at in range(len(counts)):
        counts[at] = (
            _ones(a ^ columns[0, at])
            + _ones(b ^ columns[1, at])
            + _ones(c ^ columns[2, at])
            + _ones(d ^ columns[3, at])
            + _ones(e ^ columns[4, at])
            + _ones(f ^ columns[5, at])
        )


@njit(cache=True, nogil=True)
def close_sketches(
    sketches: np.ndarray,
    partitions: np.ndarray,
    left: np.ndarray,
    right: np.ndarray,
    bits: int,
    lower_only: bool,
) -> np.ndarray:
    """Rows of (left, right, differing bits) for pairs in one partition that differ in under `bits`."""
    columns, counts = np.ascontiguousarray(sketches[right].T), np.empty(len(right), np.int32)
    found, size = np.empty((len(left) * len(right), 3), np.int32), 0
    for one in left:
        count_differences(sketches[one], columns, counts)
        for at in range(len(right)):
            if counts[at] < bits:
                other = right[at]
                if partitions[one] == partitions[other] and not (lower_only and other > one):
                    found[size, 0], found[size, 1], found[size, 2] = one, other, counts[at]
                    size += 1
    return found[:size].copy()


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
def search_ring(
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
        held_partitions[own] = VACANT
        count_differences(sketches[row], columns, counts)
        reach = bits
        for at in range(len(counts)):
            if counts[at] < reach and held_partitions[at] == partition:
                size = _insert(ages, distances, row, size, (own - at) % history, DISTANCES[counts[at]])
                while size == ages.shape[1] and DISTANCES[reach - 1] > distances[row, size - 1]:
                    reach -= 1  # the row is full, so nothing beyond its last can enter
                if counts[at] == 0:
                    held_partitions[at] = VACANT
        columns[:, own], held_partitions[own] = sketches[row], partition


@njit(cache=True, nogil=True)
def search_graph(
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
