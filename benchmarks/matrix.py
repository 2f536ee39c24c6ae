"""Each feature through each interface: cold / warm / peak memory.

docs/performance.md says what a cold and a warm cell start from.
"""

import os
import shutil
import sys
from argparse import Namespace
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TypeVar
from unittest.mock import patch

from semcache_lib.publish.sources import PACKAGE, book_folder
from semcache_lib.simulation.sweep import paper_capacities

from . import features
from .mixed_log import write_log
from .timing import (
    FAILED,
    SEMCACHE,
    ProcessError,
    cold_cache,
    command,
    duration,
    gigabytes,
    header,
    in_new_process,
    row,
)

Cell = Callable[[Path], str]
Result = TypeVar("Result")


def python(feature: Callable[[Path], features.Call], log: Path) -> str:
    done = in_new_process(features.second_call, feature, log)
    return _figures(done.seconds - done.value, done.value, done.peak)


def twice(*words: object) -> str:
    cold, warm = command(*words), command(*words)
    if "not run" in cold.value + warm.value:
        raise ProcessError("some runs were refused")
    return _figures(cold.seconds, warm.seconds, max(cold.peak, warm.peak))


def _figures(cold: float, warm: float, peak: int) -> str:
    return f"{duration(cold)} / {duration(warm)} / {gigabytes(peak)}"


def embedding(cell: Cell, log: Path) -> str:
    with cold_cache(keep=("downloads",)):
        return cell(log)


def fetch(log: Path) -> str:
    return twice(*SEMCACHE, "fetch", log)


def sweep(log: Path, *options: str) -> str:
    return twice(*SEMCACHE, "sweep", log, "--out", log.with_suffix(".csv"), *options)


def sweep_other_capacities(log: Path) -> str:
    used = paper_capacities(int(log.stem))
    return sweep(log, "--capacities", ",".join(str(capacity + used[-1]) for capacity in used))


def advise(log: Path) -> str:
    return twice(*SEMCACHE, "advise", log, "--label-column", "label", "--out", log.with_suffix(".html"))


def papermill(log: Path) -> str:
    notebook = book_folder() / "notebooks/semantic.ipynb"
    return twice(
        sys.executable, "-m", "papermill", notebook, log.with_suffix(".ipynb"), "-p", "workload", log
    )


def chapter(log: Path) -> str:
    return twice(*SEMCACHE, "book", "--only", "sweep", "--workloads", log, "--out", log.with_suffix(""))


def _in_python(feature: Callable[[Path], features.Call]) -> Cell:
    return partial(python, feature)


# Each group starts from a cold cache. A later row of a group needs what the first has left.
GROUPS: list[dict[str, Cell]] = [
    {"Python: read the log": _in_python(features.read)},
    {"Python: `load`, embedding every text": partial(embedding, _in_python(features.load))},
    {"Python: `load`": _in_python(features.load)},
    {"Python: `simulate`, LFU": _in_python(features.simulate)},
    {"Python: `simulate`, the clairvoyant FGRVB": _in_python(partial(features.simulate, policy="FGRVB"))},
    {"Python: the upper bound": _in_python(features.bound)},
    {"Python: `sweep`, the paper's grid": _in_python(features.sweep)},
    {"Python: workload geometry": _in_python(features.geometry)},
    {"Python: `advise`, with its report": _in_python(features.advise)},
    {"Python: `SemanticCache`, one vector at a time": _in_python(features.semantic_cache)},
    {"Python: `QueryCache`": _in_python(features.query_cache)},
    {"CLI: `fetch`, embedding every text": partial(embedding, fetch)},
    {"CLI: `sweep`, the paper's grid": sweep, "CLI: then with other capacities": sweep_other_capacities},
    {"CLI: `advise`": advise},
    {"papermill: the chapter on semantic policies": papermill},
    {"Explorer: `sc.explore`, in the kernel": _in_python(features.explore)},
    {
        "Book: the sweep chapter alone": chapter,
        "Explorer: that chapter's page, in Chromium": _in_python(features.explorer_page),
    },
]


def rows(group: dict[str, Cell], logs: list[Path]) -> Iterator[str]:
    columns = [column(list(group.values()), log) for log in logs]
    return (row(name, *cells) for name, *cells in zip(group, *columns, strict=True))


def column(cells: list[Cell], log: Path) -> list[str]:
    """A group's cells at one size."""
    return from_cold(lambda: [_or_failed(cell, log) for cell in cells], site=log.with_suffix(""))


def from_cold(measure: Callable[[], Result], site: Path) -> Result:
    """Measure with no graph, kept run or site. If Numba had to compile, that attempt is a rehearsal."""
    for _ in range(2):
        compiled = _compiled_files()
        shutil.rmtree(site, ignore_errors=True)
        with cold_cache():
            result = measure()
        if _compiled_files() == compiled:
            break
    return result


def _compiled_files() -> dict[Path, float]:
    folder = Path(os.environ.get("NUMBA_CACHE_DIR") or PACKAGE)
    return {file: file.stat().st_mtime for file in folder.rglob("*.nbc")}


def _or_failed(cell: Cell, log: Path) -> str:
    try:
        return cell(log)
    except ProcessError as error:
        return f"{FAILED}: {error}"


def first_ever(log: Path) -> str:
    """The paper's grid before and after its code is in Numba's cache."""
    with TemporaryDirectory() as empty, patch.dict(os.environ, NUMBA_CACHE_DIR=empty):
        times = []
        for _ in range(2):
            with cold_cache():
                times.append(command(*SEMCACHE, "sweep", log, "--out", log.with_suffix(".csv")).seconds)
    return (
        f"\nAn installation's first `semcache sweep`, which compiles the paper's 17 policies, takes "
        f"{duration(times[0])} on {int(log.stem):,} requests, against {duration(times[1])} afterwards."
    )


def run(options: Namespace) -> Iterator[str]:
    with TemporaryDirectory() as folder:
        logs = [write_log(Path(folder), size) for size in sorted(options.sizes)]
        yield header("Interface and feature", *(f"{int(log.stem):,} requests" for log in logs))
        for group in GROUPS:
            if any(options.rows in name for name in group):
                yield from rows(group, logs)
        if not options.rows:
            yield first_ever(logs[0])
