"""Embedders: all-MiniLM-L6-v2 on ONNX Runtime by default, and any sentence-transformers model as an extra.

Making one is cheap. Its model starts on first use, so a load that is already cached never starts it.
"""

from __future__ import annotations

import hashlib
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path
from typing import Any

import numpy as np
from joblib import cpu_count
from tokenizers import Encoding, Tokenizer

from ..errors import SemcacheError, import_extra, unknown_name
from .downloads import first_line, model_file
from .vectors import checked_vectors

DEFAULT_MODEL = "sentence-transformers/all-MiniLM-L6-v2"


@dataclass(frozen=True)
class Sight:
    """What a model can read: its first `window` tokens, except those that it does not know."""

    tokenizer: Tokenizer
    window: int
    unknown_id: int | None

    def __post_init__(self) -> None:
        self.tokenizer.no_padding()
        self.tokenizer.no_truncation()

    def encode(self, text: str) -> Encoding:
        """A text's tokens up to some space past the window, as tokenizing all of a long prompt is slow."""
        end = 0
        while True:
            end = text.find(" ", 4 * end + 8 * self.window)
            encoding = self.tokenizer.encode(text if end < 0 else text[:end], add_special_tokens=False)
            if end < 0 or len(encoding) > self.window:
                return encoding

    def blind_spot(self, text: str) -> str:
        encoding = self.encode(text)
        ids, spans = encoding.ids, encoding.offsets
        unseen = [
            text[slice(*spans[i])] for i, id_ in enumerate(ids[: self.window]) if id_ == self.unknown_id
        ]
        if len(ids) > self.window:
            unseen.append(text[spans[self.window][0] :])
        return "\n".join(unseen)


class Embedder(ABC):
    name: str
    precision: str = "float32"

    @property
    @abstractmethod
    def identity(self) -> str:
        """Equal only for embedders that give the same vectors."""

    @property
    @abstractmethod
    def sight(self) -> Sight: ...

    @abstractmethod
    def embed(self, texts: Sequence[str]) -> np.ndarray:
        """One float32 unit vector per text. Nothing is cached."""

    def blind_spots(self, texts: Sequence[str]) -> list[str]:
        """Per text, what its vector does not show: unknown tokens, and all beyond the window."""
        return [self.sight.blind_spot(text) for text in texts]


class OnnxMiniLM(Embedder):
    """The paper's model without torch. Texts are batched by token count, so no time goes on padding."""

    name = DEFAULT_MODEL
    _EXPORT = "Xenova/all-MiniLM-L6-v2"
    _REVISION = "751bff37182d3f1213fa05d7196b954e230abad9"
    _DIMENSIONS = 384
    _WINDOW = 254  # sentence-transformers reads 256 tokens, and two of them mark the ends
    _START, _END = 101, 102  # [CLS] and [SEP]
    _TOKENS_PER_BATCH = 512

    @property
    def identity(self) -> str:
        return f"{self._EXPORT}@{self._REVISION}"

    @cached_property
    def sight(self) -> Sight:
        tokenizer = Tokenizer.from_file(str(model_file(self._EXPORT, "tokenizer.json", self._REVISION)))
        return Sight(tokenizer, self._WINDOW, tokenizer.token_to_id("[UNK]"))

    @cached_property
    def _session(self) -> Any:
        import onnxruntime

        onnxruntime.disable_telemetry_events()
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1  # a batch per core beats all cores on one batch
        path = model_file(self._EXPORT, "onnx/model.onnx", self._REVISION)
        return onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])

    def embed(self, texts: Sequence[str]) -> np.ndarray:
        tokens = [self._tokens(text) for text in texts]
        vectors = np.empty((len(texts), self._DIMENSIONS), np.float32)
        session = self._session

        def run(rows: list[int]) -> None:
            ids = np.array([tokens[row] for row in rows], np.int64)
            feed = {
                "input_ids": ids,
                "attention_mask": np.ones_like(ids),
                "token_type_ids": np.zeros_like(ids),
            }
            pooled = session.run(None, feed)[0].mean(axis=1, dtype=np.float64)
            vectors[rows] = pooled / np.linalg.norm(pooled, axis=1, keepdims=True)

        batches = self._batches(tokens)
        if len(batches) == 1:
            run(batches[0])
        else:
            with ThreadPoolExecutor(cpu_count()) as pool:
                list(pool.map(run, batches))
        return vectors

    def _tokens(self, text: str) -> list[int]:
        return [self._START, *self.sight.encode(text).ids[: self._WINDOW], self._END]

    def _batches(self, tokens: list[list[int]]) -> list[list[int]]:
        rows_by_length = defaultdict(list)
        for row, ids in enumerate(tokens):
            rows_by_length[len(ids)].append(row)
        batches = []
        for length, rows in rows_by_length.items():
            size = self._TOKENS_PER_BATCH // length
            batches += [rows[start : start + size] for start in range(0, len(rows), size)]
        return batches


class SentenceTransformer(Embedder):
    """A model on the Hugging Face hub, or in a local folder."""

    def __init__(self, model: str | Path) -> None:
        self._source = model
        self.name = model.name if isinstance(model, Path) else model

    @cached_property
    def _revision(self) -> str | None:
        return None if isinstance(self._source, Path) else model_file(self._source, "config.json").parent.name

    @cached_property
    def identity(self) -> str:
        if isinstance(self._source, Path):
            return _folder_digest(self._source)
        return f"{self._source}@{self._revision}"

    @cached_property
    def _model(self) -> Any:
        revision = self._revision
        library = import_extra("sentence_transformers", "sentence-transformers")
        try:
            return library.SentenceTransformer(str(self._source), revision=revision)
        except Exception as error:  # each of its many loaders has errors of its own
            raise SemcacheError(
                f"Cannot load {self.name} ({first_line(error)}). Name a sentence-transformers model."
            ) from error

    @cached_property
    def sight(self) -> Sight:
        model = self._model
        if not hasattr(model.tokenizer, "backend_tokenizer"):
            raise SemcacheError(
                f"Cannot tell which text the model {self.name} sees, as it has no transformers tokenizer. "
                "Use another model, or embed the texts yourself and pass the vectors."
            )
        prompt = model.prompts.get(model.default_prompt_name, "")
        window = model.max_seq_length - len(model.tokenizer(prompt)["input_ids"])
        own_copy = Tokenizer.from_str(model.tokenizer.backend_tokenizer.to_str())
        return Sight(own_copy, window, model.tokenizer.unk_token_id)

    def embed(self, texts: Sequence[str]) -> np.ndarray:
        if not len(texts):
            return np.empty((0, self._model.get_embedding_dimension()), np.float32)
        return checked_vectors(self._model.encode(list(texts), show_progress_bar=False))


def get_embedder(model: str | Path | None = None, precision: str | None = None) -> Embedder:
    """The embedder for a model's name on the hub, or for its folder. None is all-MiniLM-L6-v2."""
    if precision not in (None, "float32"):
        raise unknown_name("precision", precision, ["float32"])
    if model is None:
        return _hub_embedder(DEFAULT_MODEL)
    if not isinstance(model, str | Path) or not model:
        raise SemcacheError(f"model must be a name on the Hugging Face hub or a folder, not {model!r}.")
    if (folder := Path(model).expanduser()).is_dir():
        return SentenceTransformer(folder.resolve())
    if isinstance(model, Path) or folder.is_absolute() or model.startswith("."):
        raise SemcacheError(f"There is no model folder at {model}. Check the path.")
    return _hub_embedder(model if "/" in model else f"sentence-transformers/{model}")


@cache
def _hub_embedder(name: str) -> Embedder:
    return OnnxMiniLM() if name == DEFAULT_MODEL else SentenceTransformer(name)


def _folder_digest(folder: Path) -> str:
    digest = hashlib.sha256()
    for path in sorted(folder.rglob("*")):
        inside = path.relative_to(folder)
        if path.is_file() and not any(part.startswith(".") for part in inside.parts):
            with path.open("rb") as file:
                digest.update(inside.as_posix().encode() + hashlib.file_digest(file, "sha256").digest())
    return digest.hexdigest()
