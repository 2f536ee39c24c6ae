"""Checks on vectors that come from outside."""

import hashlib
from collections.abc import Iterable
from itertools import chain
from typing import Any

import numpy as np

from ..errors import SemcacheError
from ..memory import require_memory
from .limits import check_dimensions, check_rows

_NUMBERS_AT_ONCE = 1 << 21  # bounds the double-precision copy
_BYTES_PER_ROW = 300  # its digest, and its numbers among the points and partitions
_UNIT_TOLERANCE = 1e-6


def checked_vectors(vectors: Any, normalize: bool = True) -> np.ndarray:
    """A float32 copy with one finite row per request, each of unit length if `normalize`."""
    given = _as_matrix(vectors)
    return _checked_rows(given, np.arange(len(given)), normalize)


def distinct_vectors(vectors: Any, normalize: bool = True) -> tuple[np.ndarray, np.ndarray]:
    """The distinct rows of `checked_vectors`, and each request's row among them, with no copy of the rest."""
    given = _as_matrix(vectors)
    check_rows(len(given), "The array of vectors")
    require_memory(_BYTES_PER_ROW * len(given), f"Reading {len(given):,} vectors")
    parts = (_checked_rows(given, rows, normalize) for rows in _parts(np.arange(len(given)), given.shape[1]))
    kept, rows = np.unique(distinct_rows(chain.from_iterable(parts)), return_inverse=True)
    require_memory(4 * len(kept) * given.shape[1], f"Holding {len(kept):,} distinct vectors")
    return _checked_rows(given, kept, normalize), rows


def distinct_rows(matrix: Iterable[Any]) -> np.ndarray:
    """For each row, the position of the first row that is identical to it."""
    first: dict[bytes, int] = {}
    return np.array([first.setdefault(hashlib.sha256(row).digest(), i) for i, row in enumerate(matrix)])


def _as_matrix(vectors: Any) -> np.ndarray:
    try:
        given = np.asarray(vectors.tolist() if getattr(vectors, "dtype", None) == "O" else vectors)
    except ValueError as error:
        raise SemcacheError("The vectors differ in length. Embed every request with one model.") from error
    if given.shape[:1] == (0,):
        raise SemcacheError("There are no vectors, so the trace is empty. Give at least one.")
    if given.ndim != 2 or not given.shape[1] or given.dtype.kind not in "fiub":
        raise SemcacheError(
            f"Vectors must be numbers, one row per request, not {given.dtype} of shape {given.shape}."
        )
    check_dimensions(given.shape[1])
    return given


def _parts(rows: np.ndarray, dimensions: int) -> list[np.ndarray]:
    height = max(1, _NUMBERS_AT_ONCE // dimensions)
    return [rows[start : start + height] for start in range(0, len(rows), height)]


def _checked_rows(given: np.ndarray, positions: np.ndarray, normalize: bool) -> np.ndarray:
    matrix, filled = np.empty((len(positions), given.shape[1]), np.float32), 0
    for part in _parts(positions, given.shape[1]):
        rows = given[part].astype(np.float64, order="C")
        lengths = np.sqrt(np.einsum("ij,ij->i", rows, rows))
        _refuse(part[~(lengths < np.finfo(np.float32).max)], "holds NaN, infinity or a huge number")
        if normalize:
            _refuse(part[lengths == 0], "is zero, so it has no direction")
            # Leaving unit vectors alone keeps a trace bit-identical when it is saved and read back.
            rows /= np.where(abs(lengths - 1) < _UNIT_TOLERANCE, 1, lengths)[:, None]
        matrix[filled : filled + len(part)] = rows
        filled += len(part)
    return matrix


def _refuse(positions: np.ndarray, fault: str) -> None:
    if len(positions):
        raise SemcacheError(f"Vector {positions[0]} (from 0) {fault}. Drop it or embed it again.")
