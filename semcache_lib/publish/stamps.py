"""A digest of all that a notebook's output could depend on. While it is the same, the output is kept."""

import hashlib
import os
import sys
from importlib import metadata
from pathlib import Path

from ..workloads.embedding import get_embedder
from .chapters import Chapter
from .reads import state_of
from .sources import PACKAGE, PACKAGED_BOOK, files_under


class Stamper:
    def __init__(self, book: Path, show_text: bool) -> None:
        self._book, self._show_text = book, show_text
        self._packages = sorted(f"{package.name}=={package.version}" for package in metadata.distributions())
        self._digests: dict[tuple[Path, str], str] = {}

    def files(self, chapter: Chapter) -> list[Path]:
        """Those that are stamped by their content."""
        library = [file for file in files_under(PACKAGE) if not file.is_relative_to(PACKAGED_BOOK)]
        beside = [file for file in files_under(self._book / "notebooks") if file.suffix != ".ipynb"]
        named = [self._book / "book/results", chapter.path, *chapter.named_files]
        return [*library, *beside, *(file for path in named for file in files_under(path))]

    def stamp(self, chapter: Chapter) -> str:
        folder = os.environ.get("SEMCACHE_SOURCES")
        sources = files_under(Path(folder).expanduser().resolve()) if folder else []
        inputs = [
            [(str(file), self._digest(file)) for file in self.files(chapter)],
            [(str(file), state_of(file)) for file in sources],  # whole datasets would take too long to read
            [get_embedder(model).identity for model in (None, chapter.reading.get("model"))],
            [sys.version, self._packages, chapter.parameters, self._show_text],
        ]
        return hashlib.sha256(repr(inputs).encode()).hexdigest()

    def _digest(self, file: Path) -> str:
        if (key := (file, repr(state_of(file)))) not in self._digests:
            with file.open("rb") as stream:
                self._digests[key] = hashlib.file_digest(stream, "sha256").hexdigest()
        return self._digests[key]
