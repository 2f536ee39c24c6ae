"""Raw cells as text, times, money and vectors. What could be read in two ways is refused."""

import ast
import json
import unicodedata
import warnings
from contextlib import suppress
from typing import Any, NoReturn

import numpy as np
import pandas as pd

from ..errors import SemcacheError

_MISSING = ("", "na", "n/a", "#n/a", "nan", "nat", "null", "none", "-")  # among times and costs only
_DAY_AND_MONTH = r"^(?:[A-Za-z]+,? )?(\d\d?)[-/.] ?(\d\d?)[-/.] ?(\d{4}|\d\d)(?!\d),?"
_MONTH = "jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec"
_WHOLE_DATE = rf"^(?:19|20)\d\d|(?:{_MONTH}).*\b(?:19|20)\d\d\b"
_CURRENCY = "[$€£¥]|USD|EUR|GBP"
_MEND_TIMES = "Write times like 2024-01-31 09:30:00, or set the time column to 'none'."


def clean_text(text: str) -> str:
    """Without NUL and lone surrogates, which tokenizers, Arrow and HDF5 refuse."""
    text = text.replace("\0", "")
    return text if text.isascii() else text.encode("utf-8", "replace").decode()


def as_text(cell: Any) -> str:
    """One spelling for a value, whichever format stored it; "" for a missing one."""
    if isinstance(cell, str):
        text = clean_text(cell).replace("\r\n", "\n").strip()
        return (
            text
            if text.isascii()
            else unicodedata.normalize("NFC", text).replace("\u00a0", " ").replace("\u202f", " ")
        )
    if isinstance(cell, float):
        return "" if cell != cell else str(int(cell) if cell.is_integer() else cell)
    if isinstance(cell, dict | list | tuple | np.ndarray):
        try:
            return clean_text(json.dumps(cell, ensure_ascii=False, sort_keys=True, default=_for_json))
        except (RecursionError, TypeError, ValueError) as error:
            raise SemcacheError(f"A cell cannot be written as JSON ({error}). Make it text.") from error
    if cell is None or pd.isna(cell):
        return ""
    if isinstance(cell, bytes):
        return as_text(cell.decode(errors="replace"))
    return str(cell)


def _for_json(value: Any) -> Any:
    return value.tolist() if isinstance(value, np.ndarray | np.generic) else str(value)


def as_texts(cells: pd.Series) -> pd.Series:
    return pd.Series([as_text(cell) for cell in cells.tolist()], cells.index, "str", cells.name)


def unpacked(cell: Any) -> Any:
    """The list or dict that a cell holds, as itself or spelt in JSON or Python; otherwise the cell."""
    if isinstance(cell, str) and cell.lstrip()[:1] in ("[", "{"):
        with suppress(ValueError, SyntaxError, TypeError, RecursionError):
            if not cell.startswith(("{'", "[{'")):
                return json.loads(cell)
            with warnings.catch_warnings(action="ignore"):  # they would quote the cell
                return ast.literal_eval(cell.replace("}\n {", "}, {"))  # NumPy writes no commas
    return cell.tolist() if isinstance(cell, np.ndarray) else list(cell) if isinstance(cell, tuple) else cell


def _present(cells: pd.Series) -> pd.Series:
    texts = as_texts(cells)
    return texts[~texts.str.lower().isin(_MISSING)]


def _refuse(texts: pd.Series, bad: Any, complaint: str) -> NoReturn:
    row, value = next(iter(texts[bad].items()))
    raise SemcacheError(f"Row {row:,} has {value[:40]!r} in column {texts.name!r}, which {complaint}")


def _numbers(texts: pd.Series) -> pd.Series:
    """NaN where there is no number. The column as a whole says whether its decimal mark is . or ,"""
    digits = texts.str.replace("(\\d)[ '\u2019](\\d{3})", r"\1\2", regex=True)
    readings = []
    for group, point in (",.", ".,") if digits.str.contains(",").any() else (",.",):
        shape = rf"[-+]?(([1-9]\d{{0,2}}([{group}]\d{{3}})+|\d+)([{point}]\d*)?|[{point}]\d+)([eE][-+]?\d+)?"
        plain = digits.where(digits.str.fullmatch(shape)).str.replace(group, "").str.replace(point, ".")
        readings.append(plain.astype(float))
    if len(readings) > 1 and all(reading.notna().all() for reading in readings):
        _refuse(texts, readings[0] != readings[1], "could have a decimal or a thousands mark. Write 1234.5.")
    return max(readings, key=lambda reading: reading.count())


def as_costs(cells: pd.Series) -> pd.Series:
    """NaN where a cell is empty."""
    texts = _present(cells)
    costs = _numbers(texts.str.replace(f"^({_CURRENCY}) ?| ?({_CURRENCY})$", "", regex=True))
    if (bad := ~costs.between(0, np.inf, inclusive="left")).any():
        _refuse(texts, bad, "is not an amount of 0 or more. Mend it, or set the cost column to 'none'.")
    return costs.reindex(cells.index)


def as_seconds(cells: pd.Series) -> pd.Series:
    """Seconds since 1970, or as given for small numbers; NaN where a cell is empty. No zone means UTC."""
    if cells.dtype.kind == "M":
        return _since_1970(pd.to_datetime(cells, utc=True))
    if cells.dtype.kind == "m":
        return cells.dt.total_seconds()
    texts = _present(cells)
    numbers = _numbers(texts)
    compact = texts.str.fullmatch(r"(19|20)\d\d[01]\d[0-3]\d(\d{4}|\d{6})?")
    if numbers.notna().mean() > 0.5 and not compact.all():
        seconds = _counted_seconds(texts, numbers)
    else:
        seconds = _since_1970(_dates(texts))
    if (bad := ~np.isfinite(seconds)).any():
        _refuse(texts, bad, f"is not a full date in the spelling of the other rows. {_MEND_TIMES}")
    return seconds.reindex(cells.index)


def _since_1970(dates: pd.Series) -> pd.Series:
    return (dates.dt.tz_localize(None).dt.as_unit("us") - np.datetime64(0, "us")).dt.total_seconds()


def _counted_seconds(texts: pd.Series, numbers: pd.Series) -> pd.Series:
    if (serial := numbers.between(40_000, 55_000)).all():  # 2009 to 2050
        _refuse(texts, serial, f"could be seconds or a spreadsheet's count of days. {_MEND_TIMES}")
    if (rounded := texts.str.fullmatch(r"\d[.,]\d{1,5}E\+\d\d")).any():
        _refuse(texts, rounded, f"a spreadsheet has rounded. {_MEND_TIMES}")
    # Since 1973, a time in seconds has been below 1e11 and one in milliseconds above it.
    return numbers / np.select([numbers > 1e17, numbers > 1e14, numbers > 1e11], [1e9, 1e6, 1e3], 1)


def _dates(texts: pd.Series) -> pd.Series:
    spelt = texts.str.replace(r" ?(?:UTC|GMT) ?([-+]\d\d:?\d\d)?(?: \(.*\))?$", r"\1", regex=True)
    spelt = _year_first(spelt.str.replace(r"(:\d\d),(\d)", r"\1.\2", regex=True))
    if (zoned := spelt.str.contains(r":\d\d[\d.]* ?(?:[AP]M )?[A-Z]{3,5}\b")).any():
        _refuse(texts, zoned, f"names its time zone by letters, not as an offset. {_MEND_TIMES}")
    # Without a year, and either the year first or a month's name, the parser would guess.
    spelt = spelt.where(spelt.str.contains(_WHOLE_DATE, case=False))
    dates = pd.Series(pd.NaT, texts.index, "datetime64[us, UTC]")
    for spelling in ("ISO8601", "%Y-%m-%d %I:%M:%S %p", "%Y-%m-%d %I:%M %p", "mixed"):  # the last is slow
        # Left to itself, the last would swap an impossible month with the day.
        rest = spelt[dates.isna() & ~spelt.str.match(r"\d{4}[-/.](1[3-9]|[2-9]\d)", na=True)]
        dates[rest.index] = pd.to_datetime(rest, format=spelling, utc=True, errors="coerce").dt.as_unit("us")
    return dates


def _year_first(texts: pd.Series) -> pd.Series:
    """Respell dates such as 03/14/2024, if the column as a whole shows which part is which."""
    short = texts[texts.str.match(_DAY_AND_MONTH)]
    if short.empty:
        return texts
    first, second, year = (
        short.str.replace(_DAY_AND_MONTH + ".*", part, regex=True).astype(int)
        for part in (r"\1", r"\2", r"\3")
    )
    if max(first.max(), second.max()) <= 12 and (first != second).any():
        _refuse(short, first != second, f"could have the day or the month first. {_MEND_TIMES}")
    day_first = (first > 12).sum() > (second > 12).sum()
    if day_first and year.max() <= 31 and year.nunique() > first.nunique():
        _refuse(short, first > 12, f"could have the day or the year first. {_MEND_TIMES}")
    respelt = texts.str.replace(_DAY_AND_MONTH, r"\3-\2-\1" if day_first else r"\3-\1-\2", regex=True)
    return respelt.str.replace(r"^(\d\d-\d)", r"20\1", regex=True)


def as_vectors(cells: pd.Series) -> np.ndarray:
    vectors = []
    for row, cell in cells.items():
        try:
            numbers = (
                cell.strip(" [](){}").split("," if "," in cell else None) if isinstance(cell, str) else cell
            )
            vectors.append(np.asarray(numbers, np.float32))
        except (TypeError, ValueError):
            vectors.append(np.empty(0, np.float32))
        if vectors[-1].ndim != 1 or not 0 < len(vectors[-1]) == len(vectors[0]):
            raise SemcacheError(
                f"Row {row:,} of column {cells.name!r} is not a list of numbers as long as the others. "
                "Give every row a vector of one length, such as [0.1, 0.2]."
            )
    return np.stack(vectors)
