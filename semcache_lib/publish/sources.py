"""Where the book's sources are, and what a notebook may know about the build that runs it."""

import glob
import os
import shutil
from pathlib import Path

from ..errors import SemcacheError
from ..storage import atomic_path

PACKAGE = Path(__file__).resolve().parents[1]
PACKAGED_BOOK = PACKAGE / "_book"  # only in an installed wheel
READERS_COPY = "semcache-book"

BOOK_VARIABLE = "SEMCACHE_BOOK"
BUILD_VARIABLE = "SEMCACHE_BUILD"  # in a build's kernels: the command that reruns their notebook
READS_VARIABLE = "SEMCACHE_READS"  # and where they log the paths that they read
SHOW_TEXT_VARIABLE = "SEMCACHE_SHOW_TEXT"


def building() -> bool:
    """Whether this kernel's outputs are going into a site."""
    return BUILD_VARIABLE in os.environ


def book_folder() -> Path:
    """The folder that holds _toc.yml, book/ and notebooks/."""
    if named := os.environ.get(BOOK_VARIABLE):
        if not Path(named, "_toc.yml").is_file():
            raise SemcacheError(f"{BOOK_VARIABLE} names {named}, which has no _toc.yml. Mend it or unset it.")
        return Path(named).resolve()
    if not PACKAGED_BOOK.is_dir():
        return PACKAGE.parent
    return Path(READERS_COPY).resolve() if Path(READERS_COPY, "_toc.yml").is_file() else PACKAGED_BOOK


def editable_book() -> Path:
    """The book's folder; from a wheel, the reader's copy, which gains missing files and loses no edit."""
    folder, copy = book_folder(), Path(READERS_COPY).resolve()
    if not PACKAGED_BOOK.is_dir() or folder not in (PACKAGED_BOOK, copy):
        return folder
    for original in files_under(PACKAGED_BOOK):
        target = copy / original.relative_to(PACKAGED_BOOK)
        if not target.exists():
            target.parent.mkdir(parents=True, exist_ok=True)
            with atomic_path(target) as scratch:
                shutil.copyfile(original, scratch)
    return copy


def files_under(path: Path) -> list[Path]:
    """A file, or a folder's files in a fixed order, less hidden ones and Python's caches."""
    if path.is_file():
        return [path]
    found = glob.glob("**", root_dir=path, recursive=True)  # noqa: PTH207 (Path.rglob skips linked folders)
    return [path / name for name in sorted(found) if "__pycache__" not in name and (path / name).is_file()]
