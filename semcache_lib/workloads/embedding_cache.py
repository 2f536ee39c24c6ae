"""Embed each distinct text once per model, and keep the result on disk.

A model's folder holds HDF5 shards that are written whole and never changed. A row is the hash of a text,
its vector and the hash of its blind spots; no text is stored. A shard that fails its checksums is deleted,
and its texts are embedded again when next asked for.
"""

import hashlib
import uuid
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import h5py
import numpy as np
import pandas as pd
from filelock import FileLock

from .. import cluster
from ..array_files import DAMAGE, write_arrays
from ..errors import SemcacheError
from ..machine import progress
from ..storage import cache_folder, saving
from .embedding import Embedder

FORMAT_VERSION = 1
TEXTS_PER_SAVE = 1024  # the most that an interruption loses
SMALL_SHARD_BYTES = 8 << 20
MOST_SMALL_SHARDS = 16

_FIELDS = ("keys", "vectors", "blind_spots")

Fields = dict[str, np.ndarray]
Embedded = tuple[np.ndarray, np.ndarray]  # vectors, and the hashes of blind spots


def embed_cached(texts: Sequence[str], embedder: Embedder) -> tuple[np.ndarray, np.ndarray]:
    """For distinct texts: their vectors, and a code that is equal where their blind spots are."""
    model = hashlib.sha256(embedder.identity.encode()).hexdigest()[:24]
    folder = cache_folder(f"embeddings/v{FORMAT_VERSION}-{model}", make=False)
    wanted = _Wanted(_hashes(texts), folder)
    wanted.collect()
    (_embed_on_cluster if cluster.in_use() else _embed_here)(texts, embedder, wanted)
    return wanted.rows["vectors"], pd.factorize(_as_bytes(wanted.rows["blind_spots"]))[0]


def _embed_here(texts: Sequence[str], embedder: Embedder, wanted: "_Wanted") -> None:
    total = len(wanted.missing)
    with progress("Embedding", total, "texts") as bar:
        while len(positions := wanted.missing[:TEXTS_PER_SAVE]):
            # A process that has reached the same text waits here, and then finds the work done.
            with _locked(wanted.folder / f"turn-{wanted.keys[positions[0], 0]}.lock"):
                wanted.collect()
                if not wanted.found[positions].any():
                    wanted.save(positions, *_embed(embedder, [texts[position] for position in positions]))
            bar.update(total - len(wanted.missing) - bar.n)


def _embed_on_cluster(texts: Sequence[str], embedder: Embedder, wanted: "_Wanted") -> None:
    blocks = np.split(wanted.missing, range(TEXTS_PER_SAVE, len(wanted.missing), TEXTS_PER_SAVE))
    tasks = [(block, [texts[position] for position in block]) for block in blocks if len(block)]
    shared = embedder, embedder.identity
    cluster.spread(
        _embed_on_worker, shared, tasks, "Embedding", "blocks", lambda task, made: wanted.save(task[0], *made)
    )


def _embed_on_worker(shared: tuple[Embedder, str], task: tuple[np.ndarray, list[str]]) -> Embedded:
    embedder, identity = shared
    if embedder.identity != identity:
        raise SemcacheError(f"A Dask worker has another version of {embedder.name}. Give it the same one.")
    return _embed(embedder, task[1])


def _embed(embedder: Embedder, texts: list[str]) -> Embedded:
    return embedder.embed(texts), _hashes(embedder.blind_spots(texts))


class _Wanted:
    """The rows that one call asks for, filled in as they are found or made."""

    def __init__(self, keys: np.ndarray, folder: Path) -> None:
        self.keys = keys
        self.found = np.zeros(len(keys), bool)
        self.rows: Fields = {}
        self._index = pd.Index(_as_bytes(keys), dtype=object)
        self.folder = folder
        self._seen: set[Path] = set()

    @property
    def missing(self) -> np.ndarray:
        return np.flatnonzero(~self.found)

    def collect(self) -> None:
        """Take what is wanted from the shards that are new since the last call."""
        with _locked(self.folder / "shards.lock"):
            self._collect()

    def _collect(self) -> None:
        for path in sorted(set(_shards(self.folder)) - self._seen):
            self._seen.add(path)
            if not self.found.all() and (shard := _read_shard(path, ["keys"])):
                self._take(path, self._index.get_indexer(_as_bytes(shard["keys"])))

    def save(self, positions: np.ndarray, vectors: np.ndarray, blind_spots: np.ndarray) -> None:
        with _locked(self.folder / "shards.lock"):
            self._collect()  # the first process to save a text decides its vector
            if (new := ~self.found[positions]).any():
                values = self.keys[positions[new]], vectors[new], blind_spots[new]
                rows = dict(zip(_FIELDS, values, strict=True))
                self._keep(positions[new], rows)
                with saving("embeddings"):
                    self._seen.add(_write_shard(self.folder, rows))
                    _merge_small_shards(self.folder)

    def _take(self, path: Path, positions: np.ndarray) -> None:
        useful = np.flatnonzero((positions >= 0) & ~self.found[positions])
        if len(useful) and (rows := _read_shard(path, _FIELDS, slice(useful[0], useful[-1] + 1))):
            picked = {field: values[useful - useful[0]] for field, values in rows.items()}
            self._keep(positions[useful], picked)

    def _keep(self, positions: np.ndarray, rows: Fields) -> None:
        for field, values in rows.items():
            if field not in self.rows:
                self.rows[field] = np.empty((len(self.keys), values.shape[1]), values.dtype)
            self.rows[field][positions] = values
        self.found[positions] = True


@contextmanager
def _locked(path: Path) -> Iterator[None]:
    """Locks only save work, so a folder that is read-only, full or being cleared goes without."""
    with ExitStack() as stack:
        with suppress(OSError):
            stack.enter_context(FileLock(path))
        yield


def _hashes(texts: Sequence[str]) -> np.ndarray:
    digests = b"".join(hashlib.sha256(text.encode()).digest()[:16] for text in texts)
    return np.frombuffer(digests, np.uint8).reshape(-1, 16)


def _as_bytes(hashes: np.ndarray) -> np.ndarray:
    return hashes.view("V16").ravel().astype(object)


def _shards(folder: Path) -> list[Path]:
    return list(folder.glob("shard-*.h5"))


def _read_shard(path: Path, fields: Sequence[str], span: slice = slice(None)) -> Fields | None:
    try:
        with h5py.File(path, locking=False) as file:
            return {field: file[field][span] for field in fields}
    except DAMAGE:
        with suppress(OSError):
            path.unlink()
        return None


def _write_shard(folder: Path, rows: Fields) -> Path:
    path = folder / f"shard-{uuid.uuid4().hex}.h5"
    write_arrays(path, rows, FORMAT_VERSION)
    return path


def _merge_small_shards(folder: Path) -> None:
    """Keep the number of files in proportion to the texts, however many small loads there were."""
    small = [path for path in _shards(folder) if path.stat().st_size < SMALL_SHARD_BYTES]
    if len(small) <= MOST_SMALL_SHARDS:
        return
    small.sort(key=lambda path: path.stat().st_mtime_ns)  # texts that came together stay together
    if sound := [rows for path in small if (rows := _read_shard(path, _FIELDS))]:
        _write_shard(folder, {field: np.concatenate([rows[field] for rows in sound]) for field in _FIELDS})
    for path in small:
        path.unlink(missing_ok=True)
