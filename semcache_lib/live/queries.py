"""From what a caller asks to what the cache compares: a key, a vector and a partition."""

import hashlib
import json
import os
import threading
from collections import deque
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple
from weakref import WeakValueDictionary

import numpy as np

from ..errors import SemcacheError
from ..workloads.embedding import get_embedder
from ..workloads.log_cells import clean_text
from ..workloads.vectors import checked_vectors

_NOWHERE = np.zeros(1, np.float32)


class Key(NamedTuple):
    """Equal for exact repeats."""

    audience: bytes  # a digest of the scope and the context
    content: str | bytes  # the text or, without one, the vector

    @property
    def query(self) -> str | np.ndarray:
        return self.content if isinstance(self.content, str) else np.frombuffer(self.content, np.float32)


@dataclass(eq=False)
class Embedding:
    vector: np.ndarray
    blind_spot: str = ""


class Query(NamedTuple):
    key: Key
    embedding: Embedding
    partition: int  # queries serve each other only within one

    def same_place(self, other: "Query") -> bool:
        same_vector = self.embedding.vector.tobytes() == other.embedding.vector.tobytes()
        return same_vector and self.partition == other.partition


class Encoder:
    """Makes queries. A text is embedded once while it is stored, or among the last `recent` embedded."""

    def __init__(
        self, model: str | Path | None, guard: bool, normalize: bool, exact: bool, recent: int
    ) -> None:
        self.embedded = 0
        self._embedder = get_embedder(model)
        self._guard, self._normalize, self._exact = guard, normalize, exact
        self._known: WeakValueDictionary[str, Embedding] = WeakValueDictionary()
        self._recent: deque[Embedding] = deque(maxlen=recent)
        self._salt = os.urandom(16)  # so that nobody can craft two scopes with one digest
        self._lock = threading.Lock()

    def keys(self, queries: list[Any], scopes: Any, contexts: Any) -> list[Key]:
        scopes = one_each("scope", scopes, len(queries))
        contexts = one_each("context", contexts, len(queries))
        if all(isinstance(query, str) for query in queries):
            contents = queries
        elif any(isinstance(query, str) for query in queries):
            raise SemcacheError("This batch mixes texts with other things. Give all texts, or all vectors.")
        elif not hasattr(queries[0], "__len__") or isinstance(next(iter(queries[0]), 0), str):
            raise SemcacheError(
                "A query is a text or a vector. For a list of queries, use get_many and its like."
            )
        else:
            contents = [vector.tobytes() for vector in checked_vectors(queries, self._normalize)]
        return [
            Key(self._audience(scope, context if self._guard else None), content)
            for scope, context, content in zip(scopes, contexts, contents, strict=True)
        ]

    def queries(self, queries: list[Any], vectors: Any, scopes: Any, contexts: Any) -> list[Query]:
        keys = self.keys(queries, scopes, contexts)
        if self._exact:  # every key is a partition of its own, so no vector is needed
            return [Query(key, Embedding(_NOWHERE), self._partition(*key)) for key in keys]
        if not keys:
            return []
        if isinstance(keys[0].content, bytes):
            if vectors is not None:
                raise SemcacheError("These queries are vectors already. Give vectors only beside texts.")
            embeddings = [Embedding(np.asarray(key.query)) for key in keys]
        elif vectors is not None:
            rows = checked_vectors(one_each("vector", vectors, len(keys)), self._normalize)
            embeddings = [Embedding(np.frombuffer(row.tobytes(), np.float32)) for row in rows]
        else:
            embeddings = self._embeddings([clean_text(text) for text in queries])
        return [
            Query(key, embedding, self._partition(key.audience, embedding.blind_spot))
            for key, embedding in zip(keys, embeddings, strict=True)
        ]

    def _embeddings(self, texts: list[str]) -> list[Embedding]:
        with self._lock:
            found = {text: known for text in texts if (known := self._known.get(text))}
        if new := [text for text in dict.fromkeys(texts) if text not in found]:
            vectors = self._embedder.embed(new)  # slow, so other threads are not kept waiting
            blind_spots = self._embedder.blind_spots(new) if self._guard else [""] * len(new)
            with self._lock:
                self.embedded += len(new)
                for text, vector, blind_spot in zip(new, vectors, blind_spots, strict=True):
                    made = Embedding(np.frombuffer(vector.tobytes(), np.float32), blind_spot)
                    found[text] = self._known.setdefault(text, made)
                    self._recent.append(found[text])
        return [found[text] for text in texts]

    def _audience(self, scope: Any, context: Any) -> bytes:
        if scope is None and context is None:
            return b""
        try:
            spelling = json.dumps([scope, context], sort_keys=True, default=np.generic.item)
        except (TypeError, ValueError) as error:
            raise SemcacheError(
                "A scope or a context is text, a number, or lists and dicts of those. Give its id instead."
            ) from error
        return hashlib.sha256(spelling.encode()).digest()

    def _partition(self, audience: bytes, unseen: str | bytes) -> int:
        if not (audience or unseen):
            return 0
        digest = hashlib.blake2b(repr((audience, unseen)).encode(), digest_size=8, key=self._salt).digest()
        return int.from_bytes(digest, signed=True)


def listed(name: str, values: Any) -> list[Any]:
    if isinstance(values, list):
        return values
    if not isinstance(values, Iterable) or isinstance(values, str | bytes | Mapping | set):
        raise SemcacheError(f"Expected a list with one {name} per request, not a {type(values).__name__}.")
    return list(values)


def one_each(name: str, values: Any, count: int) -> list[Any]:
    """`values` as a list of `count`. None stands for as many Nones."""
    values = [None] * count if values is None else listed(name, values)
    if len(values) != count:
        raise SemcacheError(f"There are {count:,} queries but {len(values):,} {name}s. Give one for each.")
    return values
