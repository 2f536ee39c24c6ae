"""A log's cells, unconverted so that NA and 007 stay as typed, and a record of the rows left out."""

from collections import defaultdict
from dataclasses import dataclass, field
from typing import Any

import pandas as pd

from ..errors import SemcacheError
from .log_cells import as_text, unpacked
from .log_layouts import name_key


@dataclass
class Table:
    cells: pd.DataFrame  # indexed by the row numbers that the user sees
    skipped: defaultdict[str, list[int]] = field(default_factory=lambda: defaultdict(list))  # by reason
    notes: list[str] = field(default_factory=list)
    named: bool = True  # False where the header is only a row, which could be a query

    def __post_init__(self) -> None:
        self.names = [as_text(name) for name in self.cells.columns]
        self.keys = [name_key(name) for name in self.names]
        self._require_rows()

    def skip(self, rows: pd.Series, reason: str) -> None:
        if (rows := rows.loc[self.cells.index]).any():
            self.skipped[reason] += self.cells.index[rows].tolist()
            self.cells = self.cells[~rows]
            self._require_rows()

    def skip_notes(self) -> list[str]:
        return [
            f"Skipped {len(rows):,} row{'s' * (len(rows) > 1)}: {reason} (first at row {rows[0]:,})."
            for reason, rows in self.skipped.items()
            if rows
        ]

    def find(self, path: str) -> pd.Series | None:
        """The column with this name, or the values at this dotted path; None if there are no values."""
        if (count := self.keys.count(name_key(path))) > 1:
            raise SemcacheError(f"It has {count} columns named {path!r}, or nearly so. Rename all but one.")
        if count:
            position = self.keys.index(name_key(path))
            cells = self.cells.iloc[:, position].rename(self.names[position])
        elif "." in path and (outer := self.find(path.rpartition(".")[0])) is not None:
            values = [_inside(cell, path.rpartition(".")[2]) for cell in outer.tolist()]
            cells = pd.Series(values, outer.index, object, path)
        else:
            return None
        return cells if any(map(as_text, cells)) else None

    def _require_rows(self) -> None:
        if not len(self.cells):
            raise SemcacheError(" ".join(["It has no requests.", *self.skip_notes(), "Give at least one."]))


def _inside(cell: Any, key: str) -> Any:
    value = unpacked(cell)
    if isinstance(value, list) and key.removeprefix("-").isdecimal():
        return value[int(key)] if -len(value) <= int(key) < len(value) else None
    return value.get(key) if isinstance(value, dict) else None
