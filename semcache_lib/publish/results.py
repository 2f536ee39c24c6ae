"""Tables of results: written for a user, or published with the book beside their provenance."""

import hashlib
import json
import os
from collections.abc import Callable
from importlib.metadata import version
from pathlib import Path
from typing import Any

import pandas as pd

from ..errors import SemcacheError
from ..storage import atomic_path
from ..workloads.trace import Trace
from .sources import BUILD_VARIABLE, book_folder, editable_book

FORMAT_VERSION = 1


def published(
    name: str, measure: Callable[..., pd.DataFrame], *, recompute: bool, **parameters: Any
) -> pd.DataFrame:
    """The table book/results/NAME.csv. With `recompute`, `measure(load, **parameters)` makes it afresh.

    `load` is `sc.load`, but notes each input's checksum, model and precision for the provenance in NAME.json.
    """
    if recompute:
        _measure(name, measure, parameters)
    return read_published(name)


def read_published(name: str) -> pd.DataFrame:
    """A published table, with its provenance in `.attrs`."""
    path = book_folder() / "book" / "results" / f"{name}.csv"
    if not (path.is_file() and path.with_suffix(".json").is_file()):
        raise SemcacheError(f"There is no published table {name!r}. Run its notebook with recompute=True.")
    provenance = json.loads(path.with_suffix(".json").read_text("utf-8"))
    if provenance.get("format_version") != FORMAT_VERSION:
        raise SemcacheError(f"{path.name} is in another format. Run its notebook with recompute=True.")
    table = pd.read_csv(path, keep_default_na=False, na_values=[""])
    if "not_run" in table:
        table["not_run"] = table["not_run"].astype(object).fillna("")  # as `sweep` gave it
    table.attrs = provenance
    return table


def input_checksum(trace: Trace) -> str:
    """SHA-256 of the requests in order: of their text if they have any, since every machine agrees on it."""
    if trace.texts is None:
        return hashlib.sha256(trace.vectors.tobytes()).hexdigest()
    return hashlib.sha256(json.dumps(trace.texts).encode()).hexdigest()


def to_csv(table: pd.DataFrame, **options: Any) -> str:
    """CSV in which a spreadsheet takes no text for a formula."""

    def inert(value: Any) -> Any:
        return f"'{value}" if isinstance(value, str) and value.startswith(tuple("=+-@\t\r")) else value

    table = table.rename(columns=inert).apply(
        lambda c: c if pd.api.types.is_numeric_dtype(c) else c.map(inert)
    )
    return table.to_csv(index=False, lineterminator="\n", **options)


def write_table(table: pd.DataFrame, path: Path) -> None:
    """Write CSV or Parquet, by the suffix, with a `format_version` column."""
    table = table.assign(format_version=FORMAT_VERSION)
    with atomic_path(path) as scratch:
        if path.suffix.lower() == ".parquet":
            table.to_parquet(scratch, index=False)
        else:
            scratch.write_text(to_csv(table), "utf-8")


def _measure(name: str, measure: Callable[..., pd.DataFrame], parameters: dict[str, Any]) -> None:
    inputs = []

    def load(source: Any, **options: Any) -> Trace:
        from ..workloads.load import load

        trace = load(source, **options)
        described = {
            "workload": trace.name,
            "requests": len(trace),
            "sha256": input_checksum(trace),
            "model": trace.origin.model,
            "precision": trace.origin.precision,
            "synthetic": trace.origin.synthetic,
            "sample": trace.origin.sample,
        }
        if described not in inputs:
            inputs.append(described)
        return trace

    path = editable_book() / "book" / "results" / f"{name}.csv"
    table = measure(load, **parameters)
    provenance = {
        "format_version": FORMAT_VERSION,
        "library_version": version("semcache"),
        "command": os.environ.get(BUILD_VARIABLE, "its notebook, run by hand with recompute=True"),
        "inputs": inputs,
        "parameters": parameters,
        "seed": parameters.get("seeds", parameters.get("seed", 0)),
    }
    path.parent.mkdir(parents=True, exist_ok=True)
    with atomic_path(path) as data, atomic_path(path.with_suffix(".json")) as beside:
        data.write_text(to_csv(table, float_format="%.6g"), "utf-8")
        beside.write_text(json.dumps(provenance, indent=1, default=_plain) + "\n", "utf-8")


def _plain(value: Any) -> Any:
    return value.tolist() if hasattr(value, "tolist") else list(value)
