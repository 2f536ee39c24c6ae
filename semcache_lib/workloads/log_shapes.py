"""What a log's first rows show: its format, its separator and which row is the header."""

import csv
import io
import re
from collections.abc import Iterable, Sequence
from itertools import islice
from typing import Any, NamedTuple

from . import limits
from .log_layouts import OTHER_KEYS, name_key

HEADER_ROWS = 30  # how far down a header is looked for
_HEAD = 1_000_000  # characters that show a file's format
DELIMITERS = ",;\t|"
_STAMPED = re.compile(  # how a server begins a line: with a time, in colour or not, or with a level
    r".{0,50}\d:\d\d:\d\d|\W?(\d[\d/.-]{7,9}[ T]\d\d?:\d\d|1\d{9}(\d{3})?[\s.,|]"
    r"|(\[[\d;]+m)?(DEBUG|INFO|WARN(ING)?|ERROR)\b|info:)"
)

Row = Sequence[Any]


class Header(NamedTuple):
    known: int = 0  # how many of its names we know
    names: int = 0
    cells: int = 0  # blank ones too, such as the one over pandas' index
    position: int = 0


def is_json(text: str, keys: set[str], suffix: str) -> bool:
    """A server's log may open with a banner, or in the middle of a line."""
    lines = filled(text[:_HEAD].split("\n"))
    headed = suffix in (".csv", ".tsv") or _known(lines[:1], keys)
    objects = sum(line.startswith('{"') for line in lines)
    return bool(re.match(r'\s*(\[\s*)?\{\s*"', text)) or (not headed and 2 * objects > len(lines))


def has_columns(text: str, keys: set[str], mark: str) -> bool:
    """Spreadsheets save tables as .txt too: a header that we know, over rows that are mostly split."""
    rows = list(islice(split_rows(text[:_HEAD], mark), 2 * HEADER_ROWS))
    known, _, cells, position = find_header(rows, keys)
    line, *below = text[:_HEAD].split("\n")[position : position + 2]
    if all(map(_STAMPED.match, [line, *below])):  # a server's line may hold the word "query"
        return False
    if f"{mark} " in line or f":{mark}" in line:  # "Question, how do I pay?" and "date, time" are queries
        known *= known > 1 and _has_text(rows[position], keys)
    split = [len(row) > 1 for row in rows[position:] if filled(row)]
    return cells > 1 and known > 0 and 2 * sum(split) > len(split)


def is_stamped(lines: list[str]) -> bool:
    first = filled(lines[:1_000])
    return 2 * sum(map(bool, map(_STAMPED.match, first))) > len(first)


def find_delimiter(text: str, keys: set[str]) -> tuple[str, Header]:
    """The separator that gives the best header, and that header."""
    headers = {mark: find_header(split_rows(text[:_HEAD], mark), keys) for mark in DELIMITERS}
    delimiter = max(headers, key=lambda mark: (headers[mark][:3], -headers[mark].position))
    return delimiter, headers[delimiter]


def find_header(table: Iterable[Row], keys: set[str]) -> Header:
    """The first row, unless it turns out to be a title."""
    rows = {position: row for position, row in enumerate(islice(table, HEADER_ROWS)) if filled(row)}
    best = Header()
    for above, (position, row) in enumerate(rows.items()):
        known, names = _known(row, keys), len(filled(row))
        set_apart = above <= 3 and position - 1 not in rows
        if best.known == best.names == 1:  # a header, unless it is a title such as "Queries" over one
            plural = name_key(filled(rows[best.position])[0]).endswith("s")
            titled = plural and (above == 1 or set_apart)
            split = [len(other) > 1 for later, other in rows.items() if later > position]
            even = all(split) and (above == 1 or len(row) > best.cells)
            leads = 2 * sum(split) > len(split) and (titled or even) if names > 1 else titled
            better = leads and _has_text(row, keys)
        elif best.names <= 1:
            better = names > best.names or (known > 0 and above <= 3)
        else:  # groups of columns are fewer than columns, and a row of data is not mostly names
            better = known > best.known and (names > best.names or 2 * known > names > 1 or set_apart)
        if better:
            best = Header(known, names, len(row), position)
    return best


def split_rows(text: str, delimiter: str, strict: bool = False) -> Iterable[list[str]]:
    csv.field_size_limit(limits.MAX_BYTES)
    return csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True, strict=strict)


def filled(row: Row) -> list[Any]:
    return [cell for cell in row if cell is not None and str(cell).strip()]


def _known(row: Row, keys: set[str]) -> int:
    """How many cells are names of columns. Alone in its row, a word such as "time" is more likely a query."""
    found = {name_key(str(cell)) for cell in filled(row)}
    return len(found & (keys | OTHER_KEYS if len(found) > 1 else keys))


def _has_text(row: Row, keys: set[str]) -> bool:
    return any(name_key(str(cell)) in keys for cell in filled(row))
