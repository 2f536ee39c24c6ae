"""`load`: from any source of requests to a trace."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import Any

import h5py
import numpy as np
import pandas as pd

from ..cluster import using
from ..errors import SemcacheError, unknown_name, whole_number
from ..memory import require_memory, within_memory
from . import limits
from .catalog import CATALOG
from .embedding import get_embedder
from .embedding_cache import embed_cached
from .log_cells import clean_text
from .logs import Log, read_log
from .trace import Origin, Trace
from .vector_files import read_artifact, read_npy
from .vectors import distinct_vectors

_UNCHECKED = "The vectors came ready made, so text that their model could not see was not checked."
_BYTES_PER_TEXT, _BYTES_PER_CHARACTER = 2_000, 700  # the default model's vector and keys; tokenizing at worst


@within_memory()
def load(
    source: Any = "demo",
    *,
    limit: int | None = None,
    model: str | Path | None = None,
    guard: bool = True,
    seed: int = 0,
    text_column: str | None = None,
    label_column: str | None = None,
    time_column: str | None = None,
    scope_column: str | Sequence[str] | None = None,
    cost_column: str | None = None,
    response_column: str | None = None,
    vector_column: str | None = None,
    client: Any = None,
) -> Trace:
    """Read a catalog name, a file, a DataFrame, a list of strings or a 2-D array, and embed its texts.

    `limit` keeps the first requests. `model` is a sentence-transformers name or folder. `seed` varies the
    demo. With `guard`, requests never serve each other if they differ in text that the model cannot see,
    or in the conversation before them; the paper has no such rule. The columns apply to logs and DataFrames.
    With a Dask `client`, or its scheduler's address, the cluster embeds.
    """
    limit = None if limit is None else whole_number("limit", limit)
    seed = whole_number("seed", seed, least=0)
    columns = {
        "text_column": text_column,
        "label_column": label_column,
        "time_column": time_column,
        "scope_column": scope_column,
        "cost_column": cost_column,
        "response_column": response_column,
        "vector_column": vector_column,
    }
    columns = {option: column for option, column in columns.items() if column is not None}
    if isinstance(source, Trace):
        _refuse_columns(columns, source.name)
        if model is not None and get_embedder(model).name != source.origin.model:
            raise SemcacheError(
                f"{source.name} is already embedded. For another model, load its source again."
            )
        return source if limit is None or limit >= len(source) else source[:limit]

    origin, log = _read(source, limit, seed, columns)
    origin = replace(origin, notes=(*origin.notes, *log.notes))
    requests = log.requests.iloc[:limit]
    if cut := len(log.requests) - len(requests):
        origin = replace(
            origin, notes=(*origin.notes, f"Left out the last {cut:,} rows read: past the limit.")
        )
    if not len(requests):
        raise SemcacheError(f"{origin.name} has no requests. Give at least one.")
    limits.check_rows(len(requests), origin.name)
    longest = limits.longest_text(requests["text"]) if "text" in requests else 0
    context = requests.get("context") if guard else None
    if log.vectors is None:
        needed = _BYTES_PER_TEXT * requests["text"].nunique() + _BYTES_PER_CHARACTER * longest
        require_memory(needed, f"Embedding {origin.name}")
        with using(client):
            return _embedded(requests, origin, model, guard, context)
    if model is not None:
        raise SemcacheError(
            f"{origin.name} brings its own vectors, so no model is used. Leave the model out."
        )
    vectors, rows = distinct_vectors(log.vectors[:limit])
    origin = replace(origin, notes=(*origin.notes, _UNCHECKED))
    return Trace.assemble(requests, vectors, rows, origin, context)


def fetch(names: str | Iterable[str] = ("demo",), model: str | Path | None = None) -> list[Trace]:
    """Download and embed ahead, the model included, so that later loads need no network."""
    get_embedder(model).embed(["ready"])
    return [load(name, model=model) for name in ([names] if isinstance(names, str) else names)]


def _embedded(
    requests: pd.DataFrame, origin: Origin, model: str | Path | None, guard: bool, context: pd.Series | None
) -> Trace:
    embedder = get_embedder(model)
    rows, texts = pd.factorize(requests["text"])
    vectors, blind_spots = embed_cached(texts.tolist(), embedder)
    barriers = blind_spots[rows] if guard else None
    if barriers is not None and context is not None:
        barriers = barriers + len(texts) * pd.factorize(context, use_na_sentinel=False)[0]
    origin = replace(origin, model=embedder.name, precision=embedder.precision)
    return Trace.assemble(requests, vectors, rows, origin, barriers)


def _read(source: Any, limit: int | None, seed: int, columns: dict[str, Any]) -> tuple[Origin, Log]:
    if isinstance(source, pd.DataFrame):
        return Origin(), read_log(source, limit=limit, **columns)
    if isinstance(source, str) and source.lower() in CATALOG:
        _refuse_columns(columns, source)
        workload = CATALOG[source.lower()]
        limit = limit or workload.requests
        if workload.origin.synthetic:  # it has as many as are asked for
            limits.check_rows(limit, f"{source} with limit={limit:,}")
        log = _from_texts(workload.read(limit, seed))
        return workload.origin, replace(log, requests=log.requests.iloc[:limit])
    if isinstance(source, str | os.PathLike):
        path = _existing_file(source)
        return Origin(path.name), _from_file(path, limit, columns)
    _refuse_columns(columns, "a list or an array")
    return Origin(), _from_values(source, limit)


def _existing_file(source: str | os.PathLike[str]) -> Path:
    path = Path(source).expanduser()
    if os.path.isfile(path):  # noqa: PTH113 (Path.is_file raises on a name that is too long)
        return path
    if source and os.path.isdir(path):  # noqa: PTH112
        raise SemcacheError(f"{source} is a folder. Name one file in it.")
    if isinstance(source, str) and not path.suffix and len(path.parts) < 2:
        raise unknown_name("workload", source, CATALOG)
    raise SemcacheError(f"There is no file at {os.fspath(source)!r}. Check the path.")


def _from_file(path: Path, limit: int | None, columns: dict[str, Any]) -> Log:
    try:
        path.open("rb").close()  # in Python, so that a book's build also learns of HDF5 files
    except PermissionError:
        raise SemcacheError(f"You may not read {path}. Check its permissions.") from None
    if h5py.is_hdf5(path):
        _refuse_columns(columns, path.name)
        return Log(*read_artifact(path, limit), ())
    if path.suffix.lower() in (".pkl", ".pickle", ".h5", ".hdf5"):
        raise SemcacheError(
            f"{path.name} is not HDF5, and pickles, which can run code, are never opened. Use Parquet."
        )
    if path.suffix.lower() == ".npy":
        _refuse_columns(columns, path.name)
        return _from_vectors(read_npy(path, limit))
    return read_log(path, limit=limit, **columns)


def _from_values(source: Any, limit: int | None) -> Log:
    if getattr(source, "ndim", 1) != 1:
        return _from_vectors(source)
    if not isinstance(source, Iterable) or isinstance(source, bytes | dict | set):
        raise SemcacheError(
            f"Cannot load a {type(source).__name__}. "
            "Give a catalog name, a file, a DataFrame, a list of strings or a 2-D array."
        )
    endless = limit and isinstance(source, Iterator)  # for all that we know
    values = list(islice(source, limit if endless else limits.MAX_ROWS + 1))
    if not limit:
        limits.check_rows(len(values), "The list")
    if values and pd.api.types.is_list_like(values[0]) and not isinstance(values[0], dict):
        return _from_vectors(values)
    for position, value in enumerate(values):
        if not isinstance(value, str) and pd.isna(value) is not True:
            raise SemcacheError(
                f"Item {position} (from 0) has type {type(value).__name__}. Give strings or a DataFrame."
            )
    return _from_texts(pd.DataFrame({"text": pd.Series(values, dtype=object)}))


def _from_vectors(vectors: Any) -> Log:
    if getattr(vectors, "ndim", None) == 0 or hasattr(vectors, "toarray"):
        raise SemcacheError("That is one number, or is sparse. Give a 2-D array, with one row per request.")
    return Log(pd.DataFrame(index=range(len(vectors))), vectors, ())


def _from_texts(requests: pd.DataFrame) -> Log:
    texts = [clean_text(text) if isinstance(text, str) else "" for text in requests["text"].tolist()]
    present = np.array([bool(text.strip()) for text in texts], bool)
    notes = () if present.all() else (f"Skipped {(~present).sum():,} of {len(texts):,} rows: no text.",)
    return Log(requests.assign(text=texts)[present], None, notes)


def _refuse_columns(columns: dict[str, Any], name: str) -> None:
    if columns:
        raise SemcacheError(
            f"{', '.join(columns)} applies to logs and DataFrames, not to {name}. Leave it out."
        )
