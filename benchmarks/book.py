"""The whole book, on the mixed log."""

import os
import re
import shutil
from argparse import Namespace
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest.mock import patch

import nbformat

import semcache_lib as sc
from semcache_lib.publish.sources import BOOK_VARIABLE, book_folder

from .matrix import from_cold
from .mixed_log import write_log
from .timing import SEMCACHE, command, duration, gigabytes, header, row, verdict

EDITED = "recency.ipynb"


def builds(book: Path, log: Path) -> list[str]:
    build = partial(command, *SEMCACHE, "book", "--workloads", log, "--out", log.with_suffix(""))
    cold, warm = build(), build()
    notebook = nbformat.read(book / "notebooks" / EDITED, as_version=4)
    notebook.cells[0].source += "\n\nEdited."
    nbformat.write(notebook, book / "notebooks" / EDITED)
    edited = build()
    rerun = re.findall(r"^Ran (\S+)", warm.value + edited.value, re.MULTILINE)
    times = [duration(done.seconds) for done in (cold, warm, edited)]
    return [*times, verdict(str(len(rerun)), rerun == [EDITED]), gigabytes(cold.peak)]


def run(options: Namespace) -> Iterator[str]:
    yield header(
        "Requests", "Cold", "Nothing changed", "One notebook changed", "Notebooks rerun", "Peak memory"
    )
    sc.load("demo")  # some chapters always use it, and embedding is timed elsewhere
    with TemporaryDirectory() as folder:
        book = Path(folder, "source")  # a copy, to edit
        for name in ("book", "notebooks"):
            shutil.copytree(book_folder() / name, book / name)
        for name in ("_config.yml", "_toc.yml"):
            shutil.copy(book_folder() / name, book)
        with patch.dict(os.environ, {BOOK_VARIABLE: str(book)}):
            for size in sorted(options.sizes):
                log = write_log(Path(folder), size)
                yield row(f"{size:,}", *from_cold(partial(builds, book, log), site=log.with_suffix("")))
