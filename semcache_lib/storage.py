"""The per-user cache folder, and writes that either finish or change nothing."""

import errno
import os
import re
import shutil
import sys
import uuid
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

import platformdirs

from .errors import SemcacheError, unknown_name

# What the cache folder holds, and the names of our own entries there. Nothing else is ever deleted.
_OURS = {
    "downloads": r"[0-9a-f]{16}(-.+|\.parquet)",
    "embeddings": r"v\d+-[0-9a-f]{24}",
    "graphs": r"v\d+-[0-9a-f]{32}\.h5",
    "runs": r"v\d+-[0-9a-f]{32}",
}
_SCRATCH = r"\.[0-9a-f]{32}-"  # what a killed process may leave behind

_warned: set[str] = set()


def cache_folder(kind: str = "", make: bool = True) -> Path:
    """The folder for one kind of cached file, such as "graphs". SEMCACHE_CACHE moves them all."""
    folder = Path(
        os.environ.get("SEMCACHE_CACHE") or platformdirs.user_cache_dir("semcache"), kind
    ).expanduser()
    try:
        if make:
            folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise SemcacheError(
            f"Cannot make {folder}: {error.strerror}. Set SEMCACHE_CACHE to another folder."
        ) from error
    return folder


def cache_sizes() -> dict[str, int]:
    """The bytes that each kind of cached file takes."""
    sizes = dict.fromkeys(_OURS, 0)
    for kind in sizes:
        for path in (path for entry in _entries(kind) for path in (entry, *entry.rglob("*"))):
            with suppress(FileNotFoundError):  # another process may be at work
                sizes[kind] += path.stat().st_size * path.is_file()
    return sizes


def clear_cache(kinds: Sequence[str] = ()) -> None:
    """Delete these kinds of cached file, or all of them."""
    for entry in [entry for kind in kinds or _OURS for entry in _entries(kind)]:
        if entry.is_dir():
            shutil.rmtree(entry, ignore_errors=True)  # another process may be filling it
        else:
            entry.unlink(missing_ok=True)


def _entries(kind: str) -> list[Path]:
    if kind not in _OURS:
        raise unknown_name("kind of cached file", kind, _OURS)
    entries = cache_folder(kind, make=False).glob("*")
    return [entry for entry in entries if re.fullmatch(f"({_SCRATCH})?{_OURS[kind]}", entry.name)]


@contextmanager
def saving(what: str) -> Iterator[None]:
    """Work goes on when the cache folder is full or read-only, since that costs only later time."""
    try:
        yield
    except OSError as error:
        message = (
            f"Cannot keep {what} in {cache_folder(make=False)}: {error.strerror}. Going on without. "
            "`semcache cache --clear` makes room, and SEMCACHE_CACHE names another folder."
        )
        if message not in _warned:
            _warned.add(message)
            print(message, file=sys.stderr)


@contextmanager
def atomic_path(target: Path) -> Iterator[Path]:
    """Yield a scratch path, with the same suffixes, that replaces `target` if the block succeeds."""
    scratch = target.with_name(f".{uuid.uuid4().hex}-{target.name}")
    try:
        yield scratch
        scratch.replace(target)
    except OSError as error:
        if error.errno == errno.ENOSPC:
            error.filename = str(target)  # a failed write names no file
        raise
    finally:
        scratch.unlink(missing_ok=True)
