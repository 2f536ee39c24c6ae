"""Embedders: all-MiniLM-L6-v2 without torch by default, and any sentence-transformers model as an extra.

Making one is cheap. Its model starts on first use, so a load that is already cached never starts it.
A pickle only names the model, and all that a process unpickles of one embedder share it.
"""

from __future__ import annotations

import hashlib
import os
import threading
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path
from typing import Any

import numpy as np
from tokenizers import Encoding, Tokenizer

from .. import gpu
from ..errors import SemcacheError, import_extra, unknown_name
from . import minilm
from .downloads import first_line, model_file
from .vectors import checked_vectors

DEFAULT_MODEL = "sentence-transformers/all-MiniLM-L6-v2"
FLOAT32, SPLIT_INT8 = PRECISIONS = ("float32", "split-int8")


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
    precision: str = FLOAT32

    @property
    @abstractmethod
    def identity(self) -> str:
        """Equal only for embedders that give the same vectors, but for rounding at their precision."""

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
    """The paper's model, from its ONNX export."""

    name = DEFAULT_MODEL
    _EXPORT = "Xenova/all-MiniLM-L6-v2"
    _REVISION = "751bff37182d3f1213fa05d7196b954e230abad9"
    _WINDOW = 254  # sentence-transformers reads 256 tokens, and two of them mark the ends
    _START, _END = 101, 102  # [CLS] and [SEP]

    def __init__(self, precision: str) -> None:
        self.precision = precision
        self._starting = threading.Lock()

    def __reduce__(self) -> tuple[Any, ...]:
        return _shared, (OnnxMiniLM, self.precision)

    @property
    def identity(self) -> str:
        export = f"{self._EXPORT}@{self._REVISION}"
        return export if self.precision == FLOAT32 else f"{export}+{self.precision}"

    @cached_property
    def sight(self) -> Sight:
        tokenizer = Tokenizer.from_file(str(model_file(self._EXPORT, "tokenizer.json", self._REVISION)))
        return Sight(tokenizer, self._WINDOW, tokenizer.token_to_id("[UNK]"))

    @cached_property
    def _model(self) -> minilm.Model:
        _require_instructions(self.precision)  # it may have been made on another machine
        export = model_file(self._EXPORT, "onnx/model.onnx", self._REVISION)
        if self.precision == SPLIT_INT8:
            return minilm.in_split_int8(export)
        return minilm.on_gpu(export, device) if (device := gpu.device()) else minilm.in_float32(export)

    def embed(self, texts: Sequence[str]) -> np.ndarray:
        with self._starting:
            model = self._model
        distinct: dict[minilm.Tokens, int] = {}
        rows = [distinct.setdefault(self._tokens(text), len(distinct)) for text in texts]
        pooled = model(list(distinct))
        return (pooled / np.linalg.norm(pooled, axis=1, keepdims=True)).astype(np.float32)[rows]

    def _tokens(self, text: str) -> minilm.Tokens:
        return (self._START, *self.sight.encode(text).ids[: self._WINDOW], self._END)


class SentenceTransformer(Embedder):
    """A model on the Hugging Face hub, or in a local folder. Its version is a revision, or a digest."""

    def __init__(self, model: str | Path, version: str | None = None) -> None:
        self._source, self._asked_version = model, version
        self.name = model.name if isinstance(model, Path) else model

    def __reduce__(self) -> tuple[Any, ...]:
        return _shared, (SentenceTransformer, self._source, self._version)  # a changed folder starts afresh

    @cached_property
    def _version(self) -> str:
        if isinstance(self._source, Path):
            return _folder_digest(self._source)
        return self._asked_version or model_file(self._source, "config.json").parent.name

    @property
    def identity(self) -> str:
        return self._version if isinstance(self._source, Path) else f"{self._source}@{self._version}"

    @cached_property
    def _model(self) -> Any:
        revision = None if isinstance(self._source, Path) else self._version
        library = import_extra("sentence_transformers", "sentence-transformers")
        try:
            model = library.SentenceTransformer(str(self._source), revision=revision, device=gpu.device())
        except Exception as error:  # each of its many loaders has errors of its own
            raise SemcacheError(
                f"Cannot load {self.name} ({first_line(error)}). Name a sentence-transformers model."
            ) from error
        return model.float()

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
        model = self._model
        if not len(texts):
            return np.empty((0, model.get_embedding_dimension()), np.float32)
        batch = max(32, minilm.GPU_TOKENS // model.max_seq_length) if gpu.device() else 32
        with minilm.without_tf32():
            return checked_vectors(model.encode(list(texts), batch_size=batch, show_progress_bar=False))


def get_embedder(model: str | Path | None = None, precision: str | None = None) -> Embedder:
    """The embedder for a model's name on the hub, or for its folder. None is all-MiniLM-L6-v2.

    With no `precision` here or in SEMCACHE_PRECISION, it takes the quickest on this machine.
    """
    source = DEFAULT_MODEL if model is None else _source(model)
    asked = precision or os.environ.get("SEMCACHE_PRECISION")
    if asked and asked not in PRECISIONS:
        raise unknown_name("precision" if precision else "SEMCACHE_PRECISION", asked, PRECISIONS)
    if source == DEFAULT_MODEL:
        asked = asked or (SPLIT_INT8 if minilm.has_int8_instructions() and not gpu.device() else FLOAT32)
        _require_instructions(asked)
        return _shared(OnnxMiniLM, asked)
    if asked == SPLIT_INT8:
        raise SemcacheError(f"Only the default model runs in {SPLIT_INT8}. Set SEMCACHE_PRECISION={FLOAT32}.")
    return SentenceTransformer(source) if isinstance(source, Path) else _shared(SentenceTransformer, source)


def _source(model: str | Path) -> str | Path:
    """A folder, or a full name on the hub."""
    if not isinstance(model, str | Path) or not model:
        raise SemcacheError(f"model must be a name on the Hugging Face hub or a folder, not {model!r}.")
    if (folder := Path(model).expanduser()).is_dir():
        return folder.resolve()
    if isinstance(model, Path) or folder.is_absolute() or model.startswith("."):
        raise SemcacheError(f"There is no model folder at {model}. Check the path.")
    return model if "/" in model else f"sentence-transformers/{model}"


@cache
def _shared(kind: type[Embedder], *arguments: Any) -> Embedder:
    return kind(*arguments)


def _require_instructions(precision: str) -> None:
    if precision == SPLIT_INT8 and not minilm.has_int8_instructions():
        raise SemcacheError(
            f"{SPLIT_INT8} needs Linux and a processor with i8mm or VNNI, on every machine that embeds. "
            f"Set SEMCACHE_PRECISION={FLOAT32}."
        )


def _folder_digest(folder: Path) -> str:
    digest = hashlib.sha256()
    for path in sorted(folder.rglob("*")):
        inside = path.relative_to(folder)
        if path.is_file() and not any(part.startswith(".") for part in inside.parts):
            with path.open("rb") as file:
                digest.update(inside.as_posix().encode() + hashlib.file_digest(file, "sha256").digest())
    return digest.hexdigest()
