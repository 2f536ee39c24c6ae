"""Three ways to run all-MiniLM-L6-v2's export. Each gives a function from texts' tokens to mean states."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache, partial
from pathlib import Path

import numpy as np

from ..machine import parallel_map
from ..runtime import onnx_session

Tokens = tuple[int, ...]
Model = Callable[[list[Tokens]], np.ndarray]

GPU_TOKENS, _CPU_TOKENS = 65_536, 512  # in a batch
_DIMENSIONS = 384
_INT8_FLAGS = {"i8mm", "avx512_vnni", "avx_vnni"}  # older instructions are no quicker, or saturate


@cache
def has_int8_instructions() -> bool:
    processors = Path("/proc/cpuinfo")
    return processors.exists() and not _INT8_FLAGS.isdisjoint(processors.read_text().split())


def in_float32(export: Path) -> Model:
    session = onnx_session(export)

    def states(ids: np.ndarray) -> np.ndarray:
        feed = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)}
        return session.run(None, feed)[0]

    return partial(_by_length, states)


def in_split_int8(export: Path) -> Model:
    from .int8_model import Int8Model

    return partial(_by_length, Int8Model(_read_weights(export)))


def _by_length(states: Callable[[np.ndarray], np.ndarray], texts: list[Tokens]) -> np.ndarray:
    """Run batches of equally long texts, so that no time goes on padding."""
    rows_by_length = defaultdict(list)
    for row, tokens in enumerate(texts):
        rows_by_length[len(tokens)].append(row)
    batches = []
    for length, rows in rows_by_length.items():
        size = _CPU_TOKENS // length
        batches += [rows[start : start + size] for start in range(0, len(rows), size)]
    means = np.empty((len(texts), _DIMENSIONS))

    def run(rows: list[int]) -> None:
        means[rows] = states(np.array([texts[row] for row in rows], np.int64)).mean(axis=1, dtype=np.float64)

    list(parallel_map(run, batches))
    return means


def on_gpu(export: Path, device: str) -> Model:
    import torch
    from transformers import BertConfig, BertModel

    shape = BertConfig(hidden_size=_DIMENSIONS, intermediate_size=4 * _DIMENSIONS, num_hidden_layers=6)
    bert, weights = BertModel(shape, add_pooling_layer=False), _read_weights(export)
    bert.load_state_dict({name: torch.tensor(weights[name]) for name in bert.state_dict()})
    bert.to(device, torch.float32).eval()

    def model(texts: list[Tokens]) -> np.ndarray:
        means, lengths = np.empty((len(texts), _DIMENSIONS)), np.array([len(tokens) for tokens in texts])
        waiting = np.argsort(-lengths)
        while len(waiting):
            longest = lengths[waiting[0]]
            rows, waiting = np.split(waiting, [GPU_TOKENS // longest])
            ids = np.array([texts[row] + (0,) * (longest - lengths[row]) for row in rows])
            seen = torch.tensor(np.arange(longest) < lengths[rows, None], device=device)
            with torch.inference_mode(), without_tf32():
                states = bert(torch.tensor(ids, device=device), attention_mask=seen).last_hidden_state
                means[rows] = (states * seen[..., None]).sum(dim=1).cpu().numpy() / lengths[rows, None]
        return means

    return model


@contextmanager
def without_tf32() -> Iterator[None]:
    """Keep torch's products in true float32, even if the user's own code has allowed less."""
    import torch

    products = torch.backends.cuda.matmul
    allowed, products.allow_tf32 = products.fp32_precision == "tf32", False
    try:
        yield
    finally:
        products.allow_tf32 = allowed


def _read_weights(export: Path) -> dict[str, np.ndarray]:
    """By the names, and in the shapes, that transformers gives them."""
    import onnx

    graph = onnx.load(export).graph
    names = {  # the export's matrices are nameless, but their products are not
        node.input[1]: node.name.strip("/").replace("/", ".").replace("MatMul", "weight")
        for node in graph.node
        if node.op_type == "MatMul"
    }
    arrays = {tensor.name: onnx.numpy_helper.to_array(tensor) for tensor in graph.initializer}
    return {names.get(name, name): array.T if name in names else array for name, array in arrays.items()}
