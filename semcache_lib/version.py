"""Which code is running, so that no result of other code is ever taken for its own."""

import hashlib
from pathlib import Path

_ROOT = Path(__file__).parent
_NUMERIC_DEPENDENCIES = ("numba", "numpy", "wordfreq")


def _sources(package: str = "") -> dict[str, tuple[int, bytes]]:
    """Each module's time of writing and digest. Editors' own files are not named as modules are."""
    return {
        path.relative_to(_ROOT).as_posix(): (path.stat().st_mtime_ns, _digest_of(path))
        for path in sorted((_ROOT / package).rglob("*.py"))
        if path.stem.isidentifier()
    }


def _digest_of(path: Path) -> bytes:
    return hashlib.sha256(path.read_bytes().replace(b"\r\n", b"\n")).digest()


_AT_IMPORT = _sources()


def source_digest(package: str = "") -> str | None:
    """Of a subpackage, or the whole library. None once it is edited, since what is loaded is then unknown."""
    sources = _sources(package)
    if sources != {name: source for name, source in _AT_IMPORT.items() if name.startswith(package)}:
        return None
    return hashlib.sha256(
        repr([(name, digest) for name, (_, digest) in sources.items()]).encode()
    ).hexdigest()


def library_digest() -> str | None:
    """The source's digest, and the versions of the dependencies that a result could depend on."""
    from importlib.metadata import version

    return (source := source_digest()) and " ".join([source, *map(version, _NUMERIC_DEPENDENCIES)])
