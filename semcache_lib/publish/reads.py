"""An IPython extension that logs what a build's kernel reads, wherever its cells got the paths."""

import glob
import json
import os
import site
import sys
import sysconfig
from collections.abc import Container
from functools import wraps
from pathlib import Path
from typing import Any

import pyarrow.parquet as pq

from ..storage import cache_folder
from .sources import PACKAGE, READS_VARIABLE, files_under


def state_of(path: Path) -> list[Any] | None:
    """A folder's names, a pattern's matches, or what any write to a file changes: nothing sets ctime back."""
    try:
        if path.is_dir():
            return sorted(each.name for each in path.iterdir() if not each.name.startswith((".", "__")))
        status = path.stat()
    except (OSError, ValueError):
        return sorted(glob.glob(str(path), recursive=True)) or None  # noqa: PTH207 (it is absolute)
    return [status.st_size, status.st_mtime_ns, status.st_ctime_ns]


def all_unchanged(log: Path, apart_from: Container[str]) -> bool:
    logged = map(json.loads, log.read_text().splitlines())
    return all(
        os.path.normpath(path) in apart_from or state_of(Path(path)) == state for path, state in logged
    )


def load_ipython_extension(_: Any) -> None:
    """Log each path with its state when it was first opened or listed, unless the notebook wrote it first."""
    stamped = [sysconfig.get_path("stdlib"), *site.getsitepackages(), site.getusersitepackages(), PACKAGE]
    ignored = [f"{folder}{os.sep}" for folder in (*stamped, cache_folder(make=False), "/proc", "/sys")]
    log = os.open(os.environ[READS_VARIABLE], os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600)
    seen: set[Path] = set()
    made: set[Path] = set()  # nothing in these folders was there before, and joblib's leave nothing behind

    def note(name: Any, reading: bool = True) -> None:
        path = Path(os.fsdecode(name or ".")).absolute()
        if path not in seen and not f"{os.path.normpath(path)}{os.sep}".startswith(tuple(ignored)):
            seen.add(path)
            if reading and "__pycache__" not in path.parts:
                state = state_of(path) if made.isdisjoint((path, *path.parents)) else None
                os.write(log, f"{json.dumps([str(path), state])}\n".encode())

    def hear(event: str, arguments: tuple[Any, ...]) -> None:
        match event, arguments:
            case _, (int(), *_):  # a descriptor, whose opening was heard
                pass
            case "open", (name, _, flags):
                note(name, reading=not flags & (os.O_WRONLY | os.O_TRUNC | os.O_EXCL))
            case "os.listdir" | "os.scandir", (name,):
                if "importlib" not in sys._getframe(1).f_code.co_filename:  # which lists all of sys.path
                    note(name)
            case ("glob.glob/2", (str(pattern), _, folder, _)) | ("pathlib.Path.glob", (folder, pattern)):
                note(Path(folder or "", pattern))
            case "exec", (code,) if getattr(code, "co_filename", "").endswith(".py"):
                note(code.co_filename)  # an import may open only the bytecode
            case "os.mkdir", (name, *_) if not os.path.lexists(name):
                made.add(Path(os.fsdecode(name)).absolute())
            case "tempfile.mkdtemp", (name,):
                ignored.append(f"{os.fsdecode(name)}{os.sep}")

    read_table = pq.read_table  # which pandas calls, and which opens its files out of Python's hearing

    @wraps(read_table)
    def noted_read_table(source: Any, *arguments: Any, **options: Any) -> Any:
        for name in source if isinstance(source, list) else [source]:
            if isinstance(name, str | os.PathLike):
                for path in (Path(name), *files_under(Path(name))):
                    note(path)
        return read_table(source, *arguments, **options)

    pq.read_table = noted_read_table
    sys.addaudithook(hear)
