"""The most that a trace may hold, whatever its source."""

import pandas as pd

from ..errors import TooLargeError
from ..memory import FEWER_REQUESTS, require_memory

MAX_ROWS = 2_000_000
MAX_BYTES = 1_000_000_000  # of a log, once unpacked
MAX_CHARACTERS = 1_000_000  # in one request's text
MAX_DIMENSIONS = 8_192


def check_rows(rows: int, subject: str = "It") -> None:
    if rows > MAX_ROWS:
        raise TooLargeError(f"{subject} is over the limit of {MAX_ROWS:,} rows. {FEWER_REQUESTS}")


def check_log(rows: int = 0, size: int = 0, cells: int = 0) -> None:
    """For a log, or the part of it that has been seen so far. Its cells will be Python objects."""
    check_rows(rows)
    if size > MAX_BYTES:
        raise TooLargeError(f"It is over the limit of {MAX_BYTES / 1e9:g} GB unpacked. {FEWER_REQUESTS}")
    require_memory(12 * size + 450 * rows + 65 * cells, "It")


def longest_text(texts: pd.Series) -> int:
    """Its length, if that is within the limit."""
    lengths = texts.str.len().to_numpy()
    if lengths.max() > MAX_CHARACTERS:
        raise TooLargeError(
            f"Request {lengths.argmax():,} (from 0) has {lengths.max():,} characters, over the limit of "
            f"{MAX_CHARACTERS:,}. Shorten it, or leave it out."
        )
    return int(lengths.max())


def check_dimensions(dimensions: int) -> None:
    if dimensions > MAX_DIMENSIONS:
        raise TooLargeError(
            f"The vectors have {dimensions:,} dimensions, over the limit of {MAX_DIMENSIONS:,}. "
            "Shorten them, and check that each request is a row, not a column."
        )
