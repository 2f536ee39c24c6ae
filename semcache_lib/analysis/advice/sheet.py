"""The marking sheet as a file."""

import csv
from contextlib import suppress
from itertools import count
from pathlib import Path

import pandas as pd

from ...errors import SemcacheError
from ...publish.results import to_csv
from ...storage import atomic_path
from ...workloads.log_cells import as_text
from ...workloads.log_files import read_table

FORMAT_VERSION = 1
_LONGEST_CELL = 30_000  # a spreadsheet's cell holds 32,767 characters
_SPELLINGS = {
    **dict.fromkeys(["yes", "y", "true", "1", "ok", "right", "correct"], True),
    **dict.fromkeys(["no", "n", "false", "0", "wrong", "incorrect"], False),
}


def write_sheet(sample: pd.DataFrame, path: Path) -> Path:
    """Write CSV and return its path: a numbered one, if `path` holds anything but an unmarked sheet."""
    if path.suffix.lower() != ".csv":
        raise SemcacheError(f"Cannot write {path}. Name a file that ends in .csv.")
    names = (path if number == 1 else path.with_stem(f"{path.stem}-{number}") for number in count(1))
    cells = sample.map(lambda cell: cell[:_LONGEST_CELL] if isinstance(cell, str) else cell)
    cells = cells.assign(
        correct=sample["correct"].map({True: "yes", False: "no"}), format_version=FORMAT_VERSION
    )
    path = next(name for name in names if _replaceable(name, cells.columns))
    with atomic_path(path) as scratch:
        scratch.write_text(to_csv(cells, quoting=csv.QUOTE_ALL), "utf-8-sig")
    return path


def read_marks(source: str | Path | pd.DataFrame) -> dict[str, bool]:
    """Whether each marked pair is right, from a sheet in any format that a log may have."""
    name = "the sheet" if isinstance(source, pd.DataFrame) else source
    try:
        if right := _marks(source):
            return right
        raise SemcacheError("No row is marked. Put yes or no in the column `correct`.")
    except SemcacheError as error:
        raise SemcacheError(f"Cannot use {name}. {error}") from error


def _marks(source: str | Path | pd.DataFrame) -> dict[str, bool]:
    table = read_table(source, ["pair", "correct"])
    pairs, marks = table.find("pair"), table.find("correct")
    if pairs is None or "correct" not in table.keys:
        raise SemcacheError("It needs the columns `pair` and `correct`, as `semcache advise` wrote them.")
    right: dict[str, bool] = {}
    for row, cell in () if marks is None else marks.items():
        if (mark := as_text(cell).lower()) in ("", "?"):
            continue
        if mark not in _SPELLINGS:
            raise SemcacheError(f"Row {row} is marked {mark[:30]!r}. Write yes or no, or leave it blank.")
        if right.setdefault(as_text(pairs[row]), _SPELLINGS[mark]) != _SPELLINGS[mark]:
            raise SemcacheError(f"Row {row} contradicts an earlier mark for the same pair. Keep one.")
    return right


def _replaceable(path: Path, columns: pd.Index) -> bool:
    """People may also mark in columns of their own."""
    if not path.exists() or not path.stat().st_size:
        return True
    with suppress(SemcacheError):
        return read_table(path, columns).names == list(columns) and not _marks(path)
    return False
