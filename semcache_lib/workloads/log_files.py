"""From a file in any format to a table."""

import csv
import gzip
import io
import json
import re
import zipfile
import zlib
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import Any, BinaryIO
from xml.etree.ElementTree import ParseError

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from ..errors import SemcacheError
from ..machine import progress
from . import limits
from .limits import check_log, check_rows
from .log_layouts import TEXT_KEYS, name_key
from .log_shapes import (
    DELIMITERS,
    HEADER_ROWS,
    Row,
    filled,
    find_delimiter,
    find_header,
    has_columns,
    is_json,
    is_stamped,
    split_rows,
)
from .log_table import Table

SUFFIXES = (".csv", ".tsv", ".xlsx", ".parquet", ".jsonl", ".ndjson", ".json", ".txt", ".log")
_DAMAGE = (OSError, EOFError, KeyError, ParseError, zlib.error, zipfile.BadZipFile, pa.ArrowException)
_FOOTER = re.compile(r"(grand )?totals?:?|\(\d+ rows?\)", re.IGNORECASE)


def read_table(source: Path | str | pd.DataFrame, asked: Sequence[str], most: int | None = None) -> Table:
    """The table or, with `most`, about that many of its first rows.

    `asked` has the columns that the user named, which help to tell a header from a title.
    """
    if isinstance(source, pd.DataFrame):
        return _frame(source.iloc[:most], len(source))
    path = Path(source).expanduser()
    zipped = path.suffix.lower() == ".gz"
    suffix = (path.with_suffix("") if zipped else path).suffix.lower()
    if suffix not in SUFFIXES:
        raise SemcacheError(f"Its name should end in {', '.join(SUFFIXES)}, with .gz after it if gzipped.")
    keys = TEXT_KEYS | {name_key(name) for path in asked for name in (path, path.partition(".")[0])} - {""}
    try:
        if not most and suffix != ".parquet":
            check_log(size=path.stat().st_size)
        file: Any
        with gzip.open(path) if zipped else path.open("rb") as file:
            if suffix in (".parquet", ".xlsx"):  # these are not read in order
                file = io.BytesIO(_first_lines(file, None)[0]) if zipped else file
                return _parquet(file, most) if suffix == ".parquet" else _workbook(file, keys, most)
            content, cut = _first_lines(file, most)
        text = io.TextIOWrapper(io.BytesIO(content), encoding="utf-8-sig").read()
        del content
    except UnicodeDecodeError as error:
        raise SemcacheError("It is not UTF-8 text. Save it as UTF-8 (in Excel, as CSV UTF-8).") from error
    except (FileNotFoundError, IsADirectoryError, NotADirectoryError, PermissionError) as error:
        raise SemcacheError(f"{error.strerror}. Check the path.") from error
    except MemoryError:  # Arrow's is among its other errors
        raise
    except _DAMAGE as error:
        raise SemcacheError(f"It is damaged, or is not a {path.suffix} file. Export it again.") from error
    if "json" in suffix or is_json(text, keys, suffix):
        try:
            return replace(_json(text), cut=cut)
        except SemcacheError:
            if not cut:
                raise
            return read_table(source, asked)  # half a document is not JSON
    if suffix in (".csv", ".tsv") or any(has_columns(text, keys, mark) for mark in DELIMITERS):
        return replace(_delimited(text, keys, cut), cut=cut)
    return replace(_plain(text, keys), cut=cut)


def _first_lines(file: BinaryIO, most: int | None) -> tuple[bytes, bool]:
    """The file's content or, if it goes on, a little over `most` whole lines; and whether it does go on."""
    content, lines, cells = io.BytesIO(), 0, 0
    while chunk := file.read(1 << 20):
        if most and lines > most:
            return content.getvalue().rpartition(b"\n")[0], True
        content.write(chunk)
        lines += chunk.count(b"\n")
        cells += max(chunk.count(mark) for mark in DELIMITERS.encode())
        check_log(min(lines, limits.MAX_ROWS), content.tell(), cells)  # a quoted cell may have many lines
    return content.getvalue(), False


def _lines(text: str) -> list[str]:
    check_rows(text.count("\n"))
    return text.removesuffix("\n").split("\n") if text else []  # splitlines would cut at U+2028 too


def _frame(frame: pd.DataFrame, all_rows: int = 0) -> Table:
    check_log(len(frame))
    if isinstance(frame.index, pd.DatetimeIndex):
        frame = frame.reset_index(names=frame.index.name or "date", allow_duplicates=True)
    elif all(name is not None and name not in frame for name in frame.index.names):
        frame = frame.reset_index()
    return Table(frame.set_axis(range(1, len(frame) + 1)), cut=len(frame) < all_rows)


def _parquet(content: BinaryIO, most: int | None) -> Table:
    file = pq.ParquetFile(content, buffer_size=1 << 20, pre_buffer=False)
    wanted = min(file.metadata.num_rows, most or file.metadata.num_rows)
    batches, rows, size = [], 0, 0
    for batch in file.iter_batches(512, use_threads=False):  # only unpacking shows how large repeats are
        batches.append(batch)
        rows, size = rows + len(batch), size + batch.nbytes
        check_log(wanted, size)
        if rows >= wanted:
            break
    table = pa.Table.from_batches(batches, file.schema_arrow)[:wanted]
    frame = table.to_pandas(integer_object_nulls=True, maps_as_pydicts="lossy", use_threads=False)
    return _frame(frame, file.metadata.num_rows)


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
    check_rows(len(records))
    if objects := {number: record for number, record in records.items() if isinstance(record, dict)}:
        skipped["not a JSON object"] = [number for number in records if number not in objects]
    else:
        objects = {number: {"text": record} for number, record in records.items()}
    names = pd.Index(dict.fromkeys(name for record in objects.values() for name in record), object)
    return Table(pd.DataFrame(list(objects.values()), list(objects), names, object), skipped, sparse=True)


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


def _workbook(content: BinaryIO, keys: set[str], most: int | None) -> Table:
    import openpyxl

    parts = zipfile.ZipFile(content).infolist()  # all but the sheets are always read whole
    check_log(size=sum(part.file_size for part in parts if not (most and "worksheets/" in part.filename)))
    sheets = openpyxl.load_workbook(content, read_only=True, data_only=True).worksheets
    lengths = {sheet: sheet.max_row for sheet in sheets}
    for sheet in sheets:
        sheet.reset_dimensions()  # some writers record too small a size
    headers = {sheet: find_header(sheet.values, keys) for sheet in sheets}
    sheet = max(sheets, key=lambda sheet: (sheet.sheet_state == "visible", headers[sheet][:2]))
    wanted = (most or limits.MAX_ROWS) + HEADER_ROWS + 1
    with progress("Reading", lengths[sheet], "rows", iterable=sheet.values) as values:
        rows = list(islice(values, wanted))
    table = _grid(rows, headers[sheet].position)
    if len(sheets) > 1:
        table.notes.append(f"Of {len(sheets)} sheets, only {sheet.title!r} was read.")
    return replace(table, cut=len(rows) == wanted)


def _plain(text: str, keys: set[str]) -> Table:
    """One query a line, under a header or not."""
    lines = _lines(text)
    known, _, _, position = find_header(([line] for line in lines), keys)
    if known and lines[position].rstrip()[-1].isalnum() and (position == 0 or not lines[position - 1]):
        return _grid([[line] for line in lines], position)
    if is_stamped(lines):
        raise SemcacheError(
            "Its lines begin with a time or a log level, which would be taken for part of each query. "
            "Export it as CSV or JSON Lines, or add a first line `query` if the lines really are queries."
        )
    return _frame(pd.DataFrame({"text": lines}, dtype=object))


def _delimited(text: str, keys: set[str], cut: bool) -> Table:
    delimiter, (_, _, width, header) = find_delimiter(text, keys)
    # With one column there is nothing to separate, so commas belong to the queries.
    parsed = split_rows(text, delimiter if width > 1 else "\x1f", strict=True)
    rows: list[list[str]] = []
    problem = None
    try:
        rows.extend(islice(parsed, limits.MAX_ROWS + HEADER_ROWS + 1))
    except csv.Error as error:
        problem = None if cut and "end of data" in str(error) else error  # the cut may fall inside a cell
    if delimiter == "\t" and (problem or len(rows) <= text.rstrip("\n").count("\n")):
        unquoted = [line.split("\t") for line in _lines(text)]  # in much TSV, a quote is just a character
        if all(len(row) == width for row in unquoted[header:] if any(row)):
            rows, problem = unquoted, None
    if problem:
        mend = "Quote the whole cell, and double each quote inside it."
        raise SemcacheError(f"Row {len(rows) + 1:,} has a stray or unclosed quote. {mend}") from problem
    return _grid(rows, header)


def _grid(rows: Sequence[Row], header: int) -> Table:
    check_rows(len(rows) - header - 1)
    names = list(rows[header]) if rows else []
    while len(filled(names)) == 1 and not filled(names[-1:]):
        names.pop()  # or a query cut at its comma would pass for two cells
    skipped = defaultdict(list, {"above the header": list(range(1, header + 1))})
    body = {}
    for number, row in enumerate(rows[header + 1 :], header + 2):
        if not (row and row[0] and str(row[0]).strip()) and not filled(row):
            skipped["blank"].append(number)
        elif row[0] == names[0] and len(names) > 1 and list(row) == names:
            skipped["a repeat of the header"].append(number)
        elif len(row) == len(names):
            body[number] = row
        elif filled(row[len(names) :]):
            raise SemcacheError(
                f"Row {number:,} has {len(row)} cells but the header has {len(names)}. "
                "Name every column, and put quotes around cells that hold the separator."
            )
        else:
            body[number] = [*row[: len(names)], *[None] * (len(names) - len(row))]
    if len(body) > 1:
        last = str(filled(body[max(body)])[0]).strip()
        if last == "```" or (len(names) > 1 and _FOOTER.fullmatch(last)):
            skipped["a footer"].append(body.popitem()[0])
    return Table(pd.DataFrame(list(body.values()), list(body), names, object), skipped, named=False)
