"""Which code is running, so that no result of other code is ever taken for its own."""

import hashlib
import uuid
from functools import cache
from importlib.metadata import version
from pathlib import Path

from . import _IMPORTED_AT

_NUMERIC_DEPENDENCIES = ("numba", "numpy", "wordfreq")


def library_digest() -> str:
    """Equal only where the library's source and its numeric dependencies are the same.

    Once a file is edited, what this process has loaded is unknown, and the digest equals no other.
    """
    root = Path(__file__).parent
    paths = tuple(sorted(root.rglob("*.py")))
    if any(path.stat().st_ctime > _IMPORTED_AT for path in paths):
        return uuid.uuid4().hex
    return _digest(root, paths)


@cache
def _digest(root: Path, paths: tuple[Path, ...]) -> str:
    digest = hashlib.sha256(repr([version(name) for name in _NUMERIC_DEPENDENCIES]).encode())
    for path in paths:
        digest.update(f"\0{path.relative_to(root).as_posix()}\0{path.read_text('utf-8')}".encode())
    return digest.hexdigest()[:32]
