"""A log's cells, unconverted so that NA and 007 stay as typed, and a record of the rows left out."""

from collections import defaultdict
from collections.abc import Sequence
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
    sparse: bool = False  # whether a later row may bring a new column
    cut: bool = False  # whether later rows were left unread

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
        wanted = name_key(path)
        if positions := [position for position, key in enumerate(self.keys) if key == wanted]:
            cells = self._merged(positions, path)
        elif "." in path and (outer := self.find(path.rpartition(".")[0])) is not None:
            values = [_inside(cell, path.rpartition(".")[2]) for cell in outer.tolist()]
            cells = pd.Series(values, outer.index, object, path)
        else:
            return None
        return cells if any(map(as_text, cells)) else None

    def _merged(self, positions: Sequence[int], name: str) -> pd.Series:
        """Records that spell a key in two ways fill two columns, but never both in one row."""
        spellings = self.cells.iloc[:, positions]
        if len(positions) == 1:
            return spellings.iloc[:, 0].rename(self.names[positions[0]])
        if spellings.notna().sum(axis=1).max() <= 1:
            return spellings.bfill(axis=1).iloc[:, 0].rename(self.names[positions[0]])
        if self.names.count(name) != 1:
            raise SemcacheError(f"It has {len(positions)} columns named {name!r}. Rename all but one.")
        return self._merged([self.names.index(name)], name)

    def _require_rows(self) -> None:
        if not len(self.cells):
            raise SemcacheError(" ".join(["It has no requests.", *self.skip_notes(), "Give at least one."]))


def _inside(cell: Any, key: str) -> Any:
    value = unpacked(cell)
    if isinstance(value, list) and key.removeprefix("-").isdecimal():
        return value[int(key)] if -len(value) <= int(key) < len(value) else None
    if not isinstance(value, dict):
        return None
    return value[key] if key in value else {name_key(name): value[name] for name in value}.get(name_key(key))
