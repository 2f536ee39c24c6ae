"""What the parts share: clocks, new processes with their peak memory, cold caches, and rows of Markdown."""

import os
import pickle
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from itertools import count
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory, TemporaryFile
from typing import Any
from unittest.mock import patch

import psutil

from semcache_lib.storage import cache_folder

MISSED, FAILED = "**missed**", "**failed**"
SEMCACHE = [sys.executable, "-c", "import sys; from semcache_lib.cli import main; sys.exit(main())"]
_CALL = (
    "import pathlib, pickle, sys; file = pathlib.Path(sys.argv[1]); "
    "work, arguments = pickle.loads(file.read_bytes()); file.write_bytes(pickle.dumps(work(*arguments)))"
)


class ProcessError(Exception):
    """A measured process that failed, and so has no time."""


@dataclass(frozen=True)
class Measured:
    seconds: float
    cpu_seconds: float
    peak: int  # bytes resident in the process and its descendants together, sampled every 20 ms
    value: Any  # a command's output, or what a function returned


def timed(work: Callable[[], Any]) -> tuple[float, Any]:
    """The wall-clock seconds of some work, and its result."""
    start = time.perf_counter()
    result = work()
    return time.perf_counter() - start, result


def seconds(work: Callable[[], object], repeats: int = 1) -> float:
    """The median wall-clock time of some work."""
    return median(timed(work)[0] for _ in range(repeats))


def command(*words: object, cwd: Path | None = None) -> Measured:
    """Run a command, from its start to its exit."""
    before, start, peak = os.times(), time.perf_counter(), 0
    with TemporaryFile("w+") as log:
        process = psutil.Popen(
            list(map(str, words)), stdin=subprocess.DEVNULL, stdout=log, stderr=log, cwd=cwd
        )
        for sample in count():
            if process.poll() is not None:
                break
            if sample % 10 == 0:  # finding the descendants costs more than measuring them
                family = [process, *process.children(recursive=True)]
            peak = max(peak, _resident(family))
            time.sleep(0.02)
        taken, after = time.perf_counter() - start, os.times()
        log.seek(0)
        output = log.read()
    if process.returncode:
        print(output[-2_000:], file=sys.stderr)
        raise ProcessError(f"exit status {process.returncode}")
    cpu = after.children_user + after.children_system - before.children_user - before.children_system
    return Measured(taken, cpu, peak, output)


def in_new_process(work: Callable[..., Any], *arguments: Any) -> Measured:
    """Call a module's function in a new interpreter. The times include starting it, and its imports."""
    with TemporaryDirectory() as folder:
        file = Path(folder, "call")
        file.write_bytes(pickle.dumps((work, arguments)))
        measured = command(sys.executable, "-c", _CALL, file)
        return replace(measured, value=pickle.loads(file.read_bytes()))


def _resident(processes: Sequence[psutil.Process]) -> int:
    total = 0
    for process in processes:
        with suppress(psutil.Error):  # it has ended
            total += process.memory_info().rss
    return total


@contextmanager
def cold_cache(keep: Sequence[str] = ("downloads", "embeddings")) -> Iterator[Path]:
    """Give this process and its children a cache folder that has only these parts of the usual one."""
    with TemporaryDirectory(prefix="semcache-benchmark-") as folder:
        for kind in keep:
            Path(folder, kind).symlink_to(cache_folder(kind).resolve())
        with patch.dict(os.environ, SEMCACHE_CACHE=folder):
            yield Path(folder)


def row(*cells: object) -> str:
    return f"| {' | '.join(map(str, cells))} |"


def header(*columns: str) -> str:
    """The start of a table."""
    return f"\n{row(*columns)}\n{'|---' * len(columns)}|"


RATIOS = header("Measure", "Ours", "Peer", "Ratio", "Target")


def ratio_row(measure: str, ours: float, peer_name: str, peer: float, target: float) -> str:
    """A row under RATIOS, from each side's seconds for the same work."""
    ratio = peer / ours
    shown = f"{ratio:,.0f}" if ratio >= 100 else f"{ratio:.3g}"
    return row(
        measure,
        duration(ours),
        f"{peer_name}, {duration(peer)}",
        shown,
        verdict(f"{target:,}", ratio >= target),
    )


def verdict(target: str, met: bool) -> str:
    return target if met else f"{target}, {MISSED}"


def duration(taken: float) -> str:
    if taken < 0.0095:
        return f"{1000 * taken:.1f} ms"
    return f"{1000 * taken:.0f} ms" if taken < 0.95 else f"{taken:.{int(taken < 100)}f} s"


def gigabytes(size: float) -> str:
    return f"{size / 1e9:.2f} GB"
