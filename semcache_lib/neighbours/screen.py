"""Rules out most pairs of points with one product of small integers, and never rules out a close pair.

A point's short vector is its first few principal coordinates and the length of the rest, so two short
vectors are never further apart than their points. Clipping them to a box keeps that true. Rounding them
to 8 bits moves each by a known error, and the radius is widened by that much.
"""

from collections.abc import Iterator
from functools import cache, cached_property, partial
from typing import Any, NamedTuple

import numpy as np
from numba import njit

from .. import gpu
from ..machine import one_blas_thread, parallel_map
from ..runtime import onnx_session

Candidates = Iterator[tuple[np.ndarray, np.ndarray]]

_WIDTHS = (16, 32, 48, 64, 96, 128, 160, 192, 224, 256, 320, 384, 512)
_LARGEST_CODE = 127
_WIDEST_EXACT = 1024  # up to here a product is under 2**24, and so exact in single precision too
_ZERO = 128  # codes are stored unsigned, since some processors saturate on signed ones
_SAMPLE = 4096  # for fewer points than this, nothing repays its start-up
_RECHECK_COST = 120  # of one dimension in a candidate's exact distance, against one in the product
_CHUNK = 1 << 20  # coordinates encoded at a time
_TILE, _GPU_TILE = 1 << 20, 1 << 24  # pairs at a time


class Coder(NamedTuple):
    """Turns points into codes."""

    axes: np.ndarray | None  # orthonormal; None for all the coordinates as they are
    centre: np.ndarray
    offset: np.ndarray | float = 0.0
    step: float = 1.0

    def shorten(self, vectors: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Short vectors, and the points' distances from the centre."""
        centred = vectors - self.centre
        head = centred if self.axes is None else centred @ self.axes
        squares = _squares(centred)
        return np.column_stack([head, np.sqrt(np.maximum(squares - _squares(head), 0))]), np.sqrt(squares)

    def scaled_to(self, sample: np.ndarray, radius: float) -> "Coder":
        short = self.shorten(sample)[0]
        offset = np.median(short, axis=0)
        spread = float(np.quantile(abs(short - offset), 0.999))
        return self._replace(offset=offset, step=max(spread / _LARGEST_CODE, radius / 1e4))

    def encode(self, vectors: np.ndarray, radius: float) -> tuple[np.ndarray, np.ndarray]:
        """Codes and bars. Two points can be close only if their codes' product reaches their bars' sum."""
        short, lengths = self.shorten(vectors)
        clipped = np.clip((short - self.offset) / self.step, -_LARGEST_CODE, _LARGEST_CODE)
        codes = np.rint(clipped)
        errors = np.sqrt(_squares(codes - clipped)) + 1e-6 * (lengths + radius) / self.step
        # Close points have |a - b|² < (r + ea + eb)² <= ((r + 2 ea)² + (r + 2 eb)²) / 2.
        bars = _squares(codes) / 2 - (radius / self.step + 2 * errors) ** 2 / 4
        if (width := codes.shape[1]) > _WIDEST_EXACT:
            bars -= 2 * width  # each addition rounds by at most 4
        return (codes + _ZERO).astype(np.uint8), np.floor(np.maximum(bars, -(2**29))).astype(np.int32)


class Screen:
    def __init__(self, vectors: np.ndarray, radius: float) -> None:
        self._large = len(vectors) > _SAMPLE
        sample = vectors[:: -(-len(vectors) // _SAMPLE)]
        with one_blas_thread():
            coder = _cheapest_coder(sample, radius) if self._large else _plain_coder(sample, radius)
        chunks = np.array_split(vectors, -(-vectors.size // _CHUNK))
        parts = parallel_map(partial(coder.encode, radius=radius), chunks)
        self.codes, self.bars = map(np.concatenate, zip(*parts, strict=True))

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_on_gpu"}

    def candidates(self, left: np.ndarray, right: np.ndarray) -> Candidates:
        """Batches of (left ids, right ids), which between them hold every close pair."""
        return (self._through_torch if self._large and gpu.device() else self._through_tiles)(left, right)

    def _through_tiles(self, left: np.ndarray, right: np.ndarray) -> Candidates:
        multiply = _integer_product if self._large else _float_product
        columns, height = np.ascontiguousarray(self.codes[left].T), max(1, _TILE // len(left))
        for start in range(0, len(right), height):
            rows = right[start : start + height]
            yield _passing(multiply(self.codes[rows], columns), rows, left, self.bars)

    @cached_property
    def _on_gpu(self) -> tuple[Any, Any]:
        import torch

        return torch.tensor(self.codes, device=gpu.device()), torch.tensor(self.bars, device=gpu.device())

    def _through_torch(self, left: np.ndarray, right: np.ndarray) -> Candidates:
        import torch

        codes, bars = self._on_gpu
        ones, others = (torch.tensor(ids, device=codes.device) for ids in (left, right))
        columns = (codes[ones].float() - _ZERO).T
        for rows in others.split(max(1, _GPU_TILE // len(left))):
            products = ((codes[rows].float() - _ZERO) @ columns).int()
            row, column = (products.sub_(bars[ones]) >= bars[rows, None]).nonzero(as_tuple=True)
            yield ones[column].cpu().numpy(), rows[row].cpu().numpy()


def _plain_coder(sample: np.ndarray, radius: float) -> Coder:
    return Coder(None, np.median(sample[::8].astype(np.float64), axis=0)).scaled_to(sample[::8], radius)


def _cheapest_coder(sample: np.ndarray, radius: float) -> Coder:
    """As many principal axes as make the product and the rechecks cheapest together."""
    centre, dimensions, trial = sample.mean(axis=0, dtype=np.float64), sample.shape[1], sample[1::4]
    principal = _principal_axes(sample[::2] - centre)
    best = _plain_coder(sample, radius)
    lowest = _cost(best, trial, radius)
    for width in _WIDTHS:
        if width < min(dimensions, lowest):
            # A rotation evens out the coordinates' sizes, so that one step suits them all.
            rotation = np.linalg.qr(np.random.default_rng(0).normal(size=(width - 1, width - 1)))[0]
            coder = Coder(principal[:, : width - 1] @ rotation, centre).scaled_to(trial[::4], radius)
            if (cost := _cost(coder, trial, radius)) < lowest:
                best, lowest = coder, cost
    return best


def _principal_axes(centred: np.ndarray) -> np.ndarray:
    """Sought within a random sketch of the rows, as decomposing thousands of dimensions is slow."""
    directions = np.random.default_rng(0).normal(size=(centred.shape[1], min(centred.shape[1], _WIDTHS[-1])))
    basis = np.linalg.qr(centred.T @ (centred @ directions))[0]
    inside = centred @ basis
    return basis @ np.linalg.eigh(inside.T @ inside)[1][:, ::-1]


def _cost(coder: Coder, sample: np.ndarray, radius: float) -> float:
    codes, bars = coder.encode(sample, radius)
    passed = _float_product(codes[::2], codes[1::2].T) >= bars[::2, None] + bars[1::2]
    return codes.shape[1] + _RECHECK_COST * sample.shape[1] * float(passed.mean())


def _squares(rows: np.ndarray) -> np.ndarray:
    return np.einsum("ij,ij->i", rows, rows)


def _float_product(rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    return ((rows - np.float32(_ZERO)) @ (columns - np.float32(_ZERO))).astype(np.int32)


def _integer_product(rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """The same, through the processor's 8-bit instructions, which NumPy does not use."""
    return _multiplier().run(None, {"rows": rows, "columns": columns})[0]


@cache
def _multiplier() -> Any:
    from onnx.parser import parse_model

    model = f"""
        <ir_version: 8, opset_import: ["": 13]>
        multiply (uint8[m, k] rows, uint8[k, n] columns) => (int32[m, n] products) <uint8 zero = {{{_ZERO}}}>
        {{ products = MatMulInteger(rows, columns, zero, zero) }}
    """
    return onnx_session(parse_model(model).SerializeToString())


@njit(cache=True, nogil=True)
def _passing(
    products: np.ndarray, rows: np.ndarray, columns: np.ndarray, bars: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    found_columns, found_rows = np.empty(products.size, np.int32), np.empty(products.size, np.int32)
    column_bars, count = bars[columns], 0
    passed = np.zeros((len(columns) + 7) // 8 * 8, np.uint8)
    eights = passed.view(np.uint64)  # most pairs fail, so skip them eight at a time
    for row, point in enumerate(rows):
        own_products, own_bar = products[row], bars[point]
        for column in range(len(columns)):
            passed[column] = np.int32(own_products[column] - column_bars[column]) >= own_bar
        for eight in range(len(eights)):
            if eights[eight]:
                for column in range(8 * eight, 8 * eight + 8):
                    if passed[column]:
                        found_columns[count], found_rows[count] = columns[column], point
                        count += 1
    return found_columns[:count].copy(), found_rows[:count].copy()
