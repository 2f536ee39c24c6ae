"""From a file in any format to a table."""

import csv
import gzip
import io
import json
import re
import zipfile
import zlib
from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import islice
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import ParseError

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from ..errors import SemcacheError, TooLargeError
from ..machine import progress
from ..memory import available_memory
from .log_layouts import OTHER_KEYS, TEXT_KEYS, name_key
from .log_table import Table

MAX_BYTES = 1_000_000_000  # once unpacked
MAX_ROWS = 2_000_000
MEMORY_PER_BYTE = 10  # cells as Python objects, against their size in a file
HEADER_ROWS = 30  # how far down a header is looked for
DELIMITERS = ",;\t|"
SUFFIXES = (".csv", ".tsv", ".xlsx", ".parquet", ".jsonl", ".ndjson", ".json", ".txt", ".log")
_DAMAGE = (OSError, EOFError, KeyError, ParseError, zlib.error, zipfile.BadZipFile, pa.ArrowException)
_FOOTER = re.compile(r"(grand )?totals?:?|\(\d+ rows?\)", re.IGNORECASE)

Row = Sequence[Any]


def read_table(source: Path | str | pd.DataFrame, asked: Iterable[str]) -> Table:
    """`asked` has the columns that the user named, which help to tell a header from a title."""
    if isinstance(source, pd.DataFrame):
        return _frame(source)
    path = Path(source).expanduser()
    zipped = path.suffix.lower() == ".gz"
    suffix = (path.with_suffix("") if zipped else path).suffix.lower()
    if suffix not in SUFFIXES:
        raise SemcacheError(f"Its name should end in {', '.join(SUFFIXES)}, with .gz after it if gzipped.")
    keys = TEXT_KEYS | {name_key(name) for path in asked for name in (path, path.partition(".")[0])} - {""}
    try:
        content = _content(path, zipped)
        if suffix == ".parquet":
            return _parquet(content)
        if suffix == ".xlsx":
            return _workbook(content, keys)
        with io.TextIOWrapper(content, encoding="utf-8-sig") as file:
            text = file.read()
    except UnicodeDecodeError as error:
        raise SemcacheError("It is not UTF-8 text. Save it as UTF-8 (in Excel, as CSV UTF-8).") from error
    except (FileNotFoundError, IsADirectoryError, NotADirectoryError, PermissionError) as error:
        raise SemcacheError(f"{error.strerror}. Check the path.") from error
    except _DAMAGE as error:
        raise SemcacheError(f"It is damaged, or is not a {path.suffix} file. Export it again.") from error
    if "json" in suffix or re.match(r'\s*(\[\s*)?\{\s*"', text):
        return _json(text)
    return _delimited(text, keys) if suffix in (".csv", ".tsv") else _plain(text, keys)


def _check_size(rows: int = 0, size: int = 0) -> None:
    if rows > MAX_ROWS or size > MAX_BYTES:
        limit = f"{MAX_ROWS:,} rows" if rows > MAX_ROWS else f"{MAX_BYTES / 1e9:g} GB unpacked"
        raise TooLargeError(f"It is over the limit of {limit}. Export a shorter period.")
    if size and size * MEMORY_PER_BYTE > available_memory():
        raise TooLargeError("It would not fit in the free memory. Export a shorter period, or fewer columns.")


def _content(path: Path, zipped: bool) -> io.BytesIO:
    _check_size(size=path.stat().st_size)
    content = io.BytesIO()
    with gzip.open(path) if zipped else path.open("rb") as file:
        while content.write(file.read(1 << 24)):
            _check_size(size=content.tell())
    content.seek(0)
    return content


def _lines(text: str) -> list[str]:
    _check_size(rows=text.count("\n"))
    return text.removesuffix("\n").split("\n") if text else []  # splitlines would cut at U+2028 too


def _frame(frame: pd.DataFrame) -> Table:
    _check_size(rows=len(frame))
    if isinstance(frame.index, pd.DatetimeIndex):
        frame = frame.reset_index(names=frame.index.name or "date", allow_duplicates=True)
    elif all(name is not None and name not in frame for name in frame.index.names):
        frame = frame.reset_index()
    return Table(frame.set_axis(range(1, len(frame) + 1)))


def _parquet(content: io.BytesIO) -> Table:
    file = pq.ParquetFile(pa.BufferReader(content.getvalue()))
    groups = map(file.metadata.row_group, range(file.num_row_groups))
    _check_size(file.metadata.num_rows, sum(group.total_byte_size for group in groups))
    return _frame(file.read().to_pandas(integer_object_nulls=True, maps_as_pydicts="lossy"))


def _json(text: str) -> Table:
    skipped = defaultdict(list)
    try:
        document = json.loads(text)
    except (ValueError, RecursionError) as error:
        records = {}
        for number, line in enumerate(_lines(text), 1):
            try:
                records[number] = json.loads(line)
            except (ValueError, RecursionError):
                skipped["not valid JSON" if line.strip() else "blank"].append(number)
        # A log may have a few cut lines. In one broken document, lines parse only by luck.
        if len(skipped["not valid JSON"]) > len(records) or re.match(r"\s*[\[{]\s*\n", text):
            raise SemcacheError(f"It is not valid JSON or JSON Lines ({error}). Export it again.") from error
    else:
        records = dict(enumerate(_records(document), 1))
    _check_size(rows=len(records))
    if objects := {number: record for number, record in records.items() if isinstance(record, dict)}:
        skipped["not a JSON object"] = [number for number in records if number not in objects]
    else:
        objects = {number: {"text": record} for number, record in records.items()}
    names = pd.Index(dict.fromkeys(name for record in objects.values() for name in record), object)
    return Table(pd.DataFrame(list(objects.values()), list(objects), names, object), skipped)


def _records(document: Any) -> list[Any]:
    if not isinstance(document, dict):
        return document if isinstance(document, list) else [document]
    if isinstance(document.get("data"), list):  # a page from an API
        return document["data"]
    columns = list(document.values())
    by_row_number = all(isinstance(it, dict) and all(map(str.isdecimal, it)) for it in columns)  # pandas
    if by_row_number or all(isinstance(it, list) and dict not in map(type, it) for it in columns):
        frame = pd.DataFrame({name: pd.Series(it, dtype=object) for name, it in document.items()})
        return frame.to_dict("records")
    return [document]


def _workbook(content: io.BytesIO, keys: set[str]) -> Table:
    import openpyxl

    _check_size(size=sum(part.file_size for part in zipfile.ZipFile(content).infolist()))
    sheets = openpyxl.load_workbook(content, read_only=True, data_only=True).worksheets
    lengths = {sheet: sheet.max_row for sheet in sheets}
    for sheet in sheets:
        sheet.reset_dimensions()  # some writers record too small a size
    headers = {sheet: _header(sheet.values, keys) for sheet in sheets}
    sheet = max(sheets, key=lambda sheet: (sheet.sheet_state == "visible", headers[sheet][0]))
    with progress("Reading", lengths[sheet], "rows", iterable=sheet.values) as rows:
        table = _grid(list(islice(rows, MAX_ROWS + HEADER_ROWS + 1)), headers[sheet][1])
    if len(sheets) > 1:
        table.notes.append(f"Of {len(sheets)} sheets, only {sheet.title!r} was read.")
    return table


def _plain(text: str, keys: set[str]) -> Table:
    """One query a line, unless the first line is a header: spreadsheets save tables as .txt too."""
    first = text.lstrip().partition("\n")[0]
    if "\t" in first and _known(first.split("\t"), keys):
        return _delimited(text, keys)
    if any(_known(first.split(mark), keys) > 1 for mark in DELIMITERS):
        return _delimited(text, keys)
    rows = [[line] for line in _lines(text)]
    if _known([first], keys) and first.rstrip()[-1].isalnum():
        return _grid(rows, _header(rows, keys)[1])
    return _grid([["text"], *rows], 0, first_row=0)


def _delimited(text: str, keys: set[str]) -> Table:
    def parse(text: str, delimiter: str, strict: bool = False) -> Iterable[list[str]]:
        return csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True, strict=strict)

    csv.field_size_limit(MAX_BYTES)
    head = text[:1_000_000]
    headers = {mark: _header(parse(head, mark), keys) for mark in DELIMITERS}
    delimiter = max(headers, key=lambda mark: headers[mark][0])
    header = headers[delimiter][1]
    width = len(next(islice(parse(head, delimiter), header, None), []))
    rows: list[list[str]] = []
    problem = None
    try:
        # With one column there is nothing to separate, so commas belong to the queries.
        rows.extend(islice(parse(text, delimiter if width > 1 else "\x1f", True), MAX_ROWS + HEADER_ROWS + 1))
    except csv.Error as error:
        problem = error
    if delimiter == "\t" and (problem or len(rows) <= text.rstrip("\n").count("\n")):
        unquoted = [line.split("\t") for line in _lines(text)]  # in much TSV, a quote is just a character
        if all(len(row) == width for row in unquoted[header:] if any(row)):
            rows, problem = unquoted, None
    if problem:
        mend = "Quote the whole cell, and double each quote inside it."
        raise SemcacheError(f"Row {len(rows) + 1:,} has a stray or unclosed quote. {mend}") from problem
    return _grid(rows, header)


def _filled(row: Row) -> list[Any]:
    return [cell for cell in row if cell is not None and str(cell).strip()]


def _known(row: Row, keys: set[str]) -> int:
    """How many cells are names of columns. Alone in its row, a word such as "time" is more likely a query."""
    found = {name_key(cell) for cell in _filled(row)}
    return len(found & (keys | OTHER_KEYS if len(found) > 1 else keys))


def _header(table: Iterable[Row], keys: set[str]) -> tuple[tuple[int, int], int]:
    """The header's count of known names and of all names, and its position."""
    rows = [(position, row) for position, row in enumerate(islice(table, HEADER_ROWS)) if _filled(row)]
    best, best_position = (0, 0), 0
    for above, (position, row) in enumerate(rows):
        known, width = _known(row, keys), len(_filled(row))
        mostly_names = known > best[0] and 2 * known > width
        if not above:
            better = True
        elif width == 1:  # the header of a one-column file, under a title
            better = known > 0 and best[1] == 1 and above <= (1 if best[0] else 3)
        elif width <= best[1]:  # most likely data
            better = mostly_names
        elif best == (1, 1):  # under a title such as "Queries", or a query with commas under its header
            below = [len(other) for _, other in rows[above + 1 :]]
            even = set(below) == {len(row)} and any(_known([cell], keys) for cell in row)
            better = even or (mostly_names and 2 * below.count(1) < len(below))
        else:  # under a title, or under groups of columns
            better = known > best[0] or (not known and best == (0, 1))
        if better:
            best, best_position = (known, width), position
    return best, best_position


def _grid(rows: Sequence[Row], header: int, first_row: int = 1) -> Table:
    _check_size(rows=len(rows) - header - 1)
    names = list(rows[header]) if rows else []
    while len(_filled(names)) == 1 and not _filled(names[-1:]):
        names.pop()  # or a query cut at its comma would pass for two cells
    skipped = defaultdict(list, {"above the header": list(range(1, header + 1))})
    body = {}
    for number, row in enumerate(rows[header + 1 :], header + 1 + first_row):
        if not (row and row[0] and str(row[0]).strip()) and not _filled(row):
            skipped["blank"].append(number)
        elif row[0] == names[0] and len(names) > 1 and list(row) == names:
            skipped["a repeat of the header"].append(number)
        elif len(row) == len(names):
            body[number] = row
        elif _filled(row[len(names) :]):
            raise SemcacheError(
                f"Row {number:,} has {len(row)} cells but the header has {len(names)}. "
                "Name every column, and put quotes around cells that hold the separator."
            )
        else:
            body[number] = [*row[: len(names)], *[None] * (len(names) - len(row))]
    if len(body) > 1:
        last = str(_filled(body[max(body)])[0]).strip()
        if last == "```" or (len(names) > 1 and _FOOTER.fullmatch(last)):
            skipped["a footer"].append(body.popitem()[0])
    return Table(pd.DataFrame(list(body.values()), list(body), names, object), skipped, named=False)
