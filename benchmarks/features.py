"""What a Python user does with a log. Each function prepares, and returns the call that one would repeat.

Imports are inside, so that a feature is charged for its own and no others.
"""

import shutil
import time
from collections.abc import Callable
from functools import partial
from itertools import cycle
from pathlib import Path
from typing import Any

import semcache_lib as sc

Call = Callable[[], Any]
DISTANCE = 0.9
QUIET_CHROMIUM = [
    *("--disable-background-networking", "--disable-component-update", "--disable-sync"),
    *("--disable-quic", "--no-first-run"),
]


def read(log: Path) -> Call:
    from semcache_lib.workloads.logs import read_log

    return partial(read_log, log)


def load(log: Path) -> Call:
    return partial(sc.load, log)


def simulate(log: Path, policy: str = "LFU") -> Call:
    trace = sc.load(log)
    return partial(sc.simulate, trace, policy, distance=DISTANCE, capacity=len(trace) // 20)


def sweep(log: Path) -> Call:
    return partial(_whole_sweep, sc.load(log))


def bound(log: Path) -> Call:
    trace = sc.load(log)
    return partial(_whole_sweep, trace, ["UpperBound"], distances=[DISTANCE], capacities=[len(trace) // 20])


def _whole_sweep(*arguments: Any, **options: Any) -> None:
    refusals = set(sc.sweep(*arguments, **options)["not_run"]) - {""}
    assert not refusals, refusals


def geometry(log: Path) -> Call:
    from semcache_lib.analysis.geometry import measure_geometry

    return partial(measure_geometry, sc.load(log))


def advise(log: Path) -> Call:
    trace = sc.load(log, label_column="label")
    return lambda: sc.advise(trace).write_report(log.with_suffix(".html"))


def semantic_cache(log: Path) -> Call:
    trace = sc.load(log)

    def serve() -> None:
        cache = sc.SemanticCache(len(trace) // 20, distance=DISTANCE, policy="LFU")
        for vector in trace.vectors:
            cache.get_or_compute(vector, lambda _: "answer")

    return serve


def query_cache(log: Path) -> Call:
    texts = read(log)().requests["text"].tolist()

    def serve() -> None:
        cache = sc.QueryCache(lambda query, top_n: "result", max_entries=len(texts) // 20)
        for text in texts:
            cache.search({"text": text})

    return serve


def explore(log: Path) -> Call:
    view: Any = sc.explore(sc.load(log))
    distances = cycle([0.8, DISTANCE])

    def move_slider() -> None:
        view.distance.value = next(distances)
        assert len(view.runs) == 3, view.summary.value

    return move_slider


def explorer_page(log: Path) -> Call:
    """The sweep chapter of the site that was built beside the log."""
    from playwright.sync_api import sync_playwright

    path = shutil.which("chromium") or shutil.which("chromium-browser")
    tab = sync_playwright().start().chromium.launch(executable_path=path, args=QUIET_CHROMIUM).new_page()
    tab.goto((log.with_suffix("") / "html/notebooks/sweep.html").as_uri())
    curves = tab.wait_for_selector(".sc-explorer .scatterlayer:has(.trace)")

    def move_slider() -> None:
        before = curves.inner_html()
        tab.press(".sc-explorer [name=distance]", "ArrowRight")
        tab.wait_for_function(
            "before => document.querySelector('.sc-explorer .scatterlayer').innerHTML != before", arg=before
        )

    return move_slider


def second_call(feature: Callable[[Path], Call], log: Path) -> float:
    """Call a feature twice, and return the seconds of the second call."""
    call = feature(log)
    call()
    start = time.perf_counter()
    call()
    return time.perf_counter() - start
