"""all-MiniLM-L6-v2 on 8-bit integer products, with the weights of its float32 export.

One byte for each number is far too coarse for distances, and so is bfloat16. So a number gets two bytes,
256 high + low, and a dense layer takes three integer products: all but low x low. That is still twice as
quick as one product in float32. Each token has its own scale, so its batch makes no difference.

A few channels are twenty times the rest, and would set that scale. Mixing the channels of both factors by
a Hadamard matrix spreads those out, and changes the product only by a constant.
"""

from typing import Any

import numpy as np
import onnx
from numba import njit
from numpy import float32
from onnx import numpy_helper

from ..runtime import onnx_session

_LAYERS = 6
_ZERO = 128  # tokens' bytes are unsigned and weights' are signed, as x86 multiplies only such pairs
_LARGEST = float32(127 * 256)
_OFFSET = float32(256 * _ZERO + _ZERO + 0.5)  # the half makes truncation round
_MIXING_GAIN = 16

_PRODUCTS = f"""
    products (uint8[m, k] high, uint8[m, kk] high_low) => (main, cross) <uint8 zero = {{{_ZERO}}}> {{
        main = MatMulInteger(high, high_weights, zero)
        cross = MatMulInteger(high_low, low_high_weights, zero)
    }}"""
_ATTENTION = """
    attention (float[texts, tokens, 1152] projected) => (attended) {
        query, key, value = Split <axis = 2, num_outputs = 3> (projected)
        attended = com.microsoft.MultiHeadAttention <num_heads = 12> (query, key, value)
    }"""

# erfc(x) is this polynomial to the power -16, within 3e-7 (Abramowitz and Stegun, 7.1.28).
_ERFC = np.array([4.30638e-5, 2.765672e-4, 1.520143e-4, 9.2705272e-3, 0.0422820123, 0.0705230784, 1], float32)

Weights = dict[str, np.ndarray]
_kernel = njit(cache=True, nogil=True, fastmath=True, error_model="numpy")
# With fastmath, kernels that call each other round differently when fresh than when loaded from disk.
_strict_kernel = njit(cache=True, nogil=True, error_model="numpy")


class Int8Model:
    def __init__(self, weights: Weights) -> None:
        self._words = weights["embeddings.word_embeddings.weight"]
        self._places = weights["embeddings.position_embeddings.weight"]
        self._places = self._places + weights["embeddings.token_type_embeddings.weight"][0]
        self._norm = _Norm(weights, "embeddings")
        attention = _session(_ATTENTION)
        self._layers = [_Layer(weights, f"encoder.layer.{number}", attention) for number in range(_LAYERS)]

    def __call__(self, ids: np.ndarray) -> np.ndarray:
        """The last layer's state for each token, of texts that are equally long."""
        texts, tokens = ids.shape
        rows = self._norm(self._words[ids.ravel()], np.tile(self._places[:tokens], (texts, 1)))
        for layer in self._layers:
            rows = layer(rows, texts)
        return rows.reshape(texts, tokens, -1)


class _Layer:
    def __init__(self, weights: Weights, name: str, attention: Any) -> None:
        parts = (f"{name}.attention.self.{part}" for part in ("query", "key", "value"))
        self._project = _Dense(weights, *parts)
        self._attention = attention
        self._merge = _Dense(weights, f"{name}.attention.output.dense")
        self._first_norm = _Norm(weights, f"{name}.attention.output")
        self._widen = _Dense(weights, f"{name}.intermediate.dense")
        self._narrow = _Dense(weights, f"{name}.output.dense")
        self._second_norm = _Norm(weights, f"{name}.output")

    def __call__(self, rows: np.ndarray, texts: int) -> np.ndarray:
        projected = self._project(rows).reshape(texts, len(rows) // texts, -1)
        attended = self._attention.run(None, {"projected": projected})[0].reshape(rows.shape)
        rows = self._first_norm(self._merge(attended), rows)
        return self._second_norm(self._narrow(_gelu(self._widen(rows))), rows)


class _Dense:
    """The named layers, side by side."""

    def __init__(self, weights: Weights, *names: str) -> None:
        both, steps = _split(np.vstack([weights[f"{name}.weight"] for name in names]).copy())
        self._steps = steps * 256 / _MIXING_GAIN
        self._bias = np.hstack([weights[f"{name}.bias"] for name in names])
        high, low = np.vsplit((both.T - _ZERO).view(np.int8), 2)
        self._products = _session(_PRODUCTS, high_weights=high, low_high_weights=np.vstack([low, high]))

    def __call__(self, rows: np.ndarray) -> np.ndarray:
        both, steps = _split(rows)
        high = both[:, : rows.shape[1]].copy()
        products = np.empty((2, len(rows), len(self._bias)), np.int32)
        binding = self._products.io_binding()  # or each session would hoard memory for its results
        binding.bind_cpu_input("high", high)
        binding.bind_cpu_input("high_low", both)
        for name, product in zip(("main", "cross"), products, strict=True):
            binding.bind_output(name, "cpu", 0, np.int32, product.shape, product.ctypes.data)
        self._products.run_with_iobinding(binding)
        return _join(products[0], products[1], steps, self._steps, self._bias)


class _Norm:
    def __init__(self, weights: Weights, name: str) -> None:
        self._gain, self._bias = weights[f"{name}.LayerNorm.weight"], weights[f"{name}.LayerNorm.bias"]

    def __call__(self, rows: np.ndarray, residual: np.ndarray) -> np.ndarray:
        return _add_and_normalize(rows, residual, self._gain, self._bias)


def _session(graph: str, **constants: np.ndarray) -> Any:
    model = onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["": 21, "com.microsoft": 1]> {graph}')
    model.graph.initializer.extend(numpy_helper.from_array(value, name) for name, value in constants.items())
    return onnx_session(model.SerializeToString())


@_strict_kernel
def _split(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Mix each row, and give its high bytes followed by its low ones, and the size of its step."""
    count, width = rows.shape
    both, steps = np.empty((count, 2 * width), np.uint8), np.empty(count, float32)
    half_mixed, mixed = np.empty(width, float32), np.empty(width, float32)
    for row in range(count):
        _mix_fours(rows[row], half_mixed)
        _mix_fours(half_mixed, mixed)
        steps[row] = _round(mixed, both[row], both[row, width:])
    return both, steps


@_strict_kernel
def _round(values: np.ndarray, high: np.ndarray, low: np.ndarray) -> float32:
    bits, largest = values.view(np.int32), np.int32(0)
    for i in range(len(values)):  # sizes compare as their bits do, and that is quicker
        largest = max(largest, np.int32(bits[i] & 0x7FFFFFFF))
    step = np.int32(largest).view(float32) / _LARGEST
    scale = float32(1) / step
    for i in range(len(values)):
        code = np.int32(values[i] * scale + _OFFSET)
        high[i], low[i] = code >> 8, code & 255
    return step


@_strict_kernel
def _mix_fours(row: np.ndarray, out: np.ndarray) -> None:
    quarter = len(row) // 4
    second, third, fourth = row[quarter:], row[2 * quarter :], row[3 * quarter :]
    for i in range(quarter):
        a, b, c, d = row[i], second[i], third[i], fourth[i]
        out[4 * i], out[4 * i + 1] = (a + b) + (c + d), (a - b) + (c - d)
        out[4 * i + 2], out[4 * i + 3] = (a + b) - (c + d), (a - b) - (c - d)


@_kernel
def _join(
    main: np.ndarray, cross: np.ndarray, row_steps: np.ndarray, column_steps: np.ndarray, bias: np.ndarray
) -> np.ndarray:
    out = np.empty(main.shape, float32)
    for row in range(len(out)):
        for i in range(len(bias)):
            product = float32(main[row, i]) * float32(256) + float32(cross[row, i])
            out[row, i] = product * row_steps[row] * column_steps[i] + bias[i]
    return out


@_kernel
def _gelu(rows: np.ndarray) -> np.ndarray:
    """In place."""
    for row in range(len(rows)):
        for i in range(rows.shape[1]):
            size, polynomial = abs(rows[row, i]), float32(0)
            for coefficient in _ERFC:
                polynomial = polynomial * size * float32(0.5**0.5) + coefficient
            erfc = (float32(1) / polynomial) ** 16
            rows[row, i] = (rows[row, i] + size - size * erfc) / float32(2)
    return rows


@_kernel
def _add_and_normalize(
    rows: np.ndarray, residual: np.ndarray, gain: np.ndarray, bias: np.ndarray
) -> np.ndarray:
    """In place."""
    width = len(gain)
    for row in range(len(rows)):
        total = squares = float32(0)
        for i in range(width):
            rows[row, i] += residual[row, i]
            total += rows[row, i]
        for i in range(width):
            rows[row, i] -= total / float32(width)
            squares += rows[row, i] ** 2
        scale = np.sqrt(float32(width) / squares)
        for i in range(width):
            rows[row, i] = rows[row, i] * scale * gain[i] + bias[i]
    return rows
