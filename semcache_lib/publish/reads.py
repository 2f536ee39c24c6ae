"""An IPython extension that logs what a build's kernel reads, however its cells came by the paths."""

import json
import os
import site
import sys
import sysconfig
from pathlib import Path
from typing import Any

from ..storage import cache_folder
from .sources import PACKAGE, READS_VARIABLE


def state_of(path: Path) -> list[Any] | None:
    """A folder's names, or what any write to a file changes: its time of change cannot be set back."""
    try:
        if path.is_dir():
            return sorted(each.name for each in path.iterdir() if not each.name.startswith((".", "__")))
        status = path.stat()
    except (OSError, ValueError):
        return None
    return [status.st_size, status.st_mtime_ns, status.st_ctime_ns]


def all_unchanged(log: Path) -> bool:
    return all(state_of(Path(path)) == state for path, state in map(json.loads, log.read_text().splitlines()))


def load_ipython_extension(_: Any) -> None:
    """Log each path with its state when it was first opened or listed, unless the notebook wrote it first."""
    stamped = [sysconfig.get_path("stdlib"), *site.getsitepackages(), site.getusersitepackages(), PACKAGE]
    ignored = tuple(f"{folder}{os.sep}" for folder in (*stamped, cache_folder(make=False), "/proc", "/sys"))
    log = os.open(os.environ[READS_VARIABLE], os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600)
    seen: set[Path] = set()
    made: set[Path] = set()  # nothing in these folders was there before, and a temporary one leaves nothing

    def note(name: Any, reading: bool = True) -> None:
        path = Path(os.fsdecode(name or ".")).absolute()
        if path not in seen and not f"{os.path.normpath(path)}{os.sep}".startswith(ignored):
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
            case "exec", (code,) if getattr(code, "co_filename", "").endswith(".py"):
                note(code.co_filename)  # an import may open only the bytecode
            case "os.mkdir", (name, *_) if not os.path.lexists(name):
                made.add(Path(os.fsdecode(name)).absolute())

    sys.addaudithook(hear)
