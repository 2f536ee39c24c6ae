"""Runs, the graph, the grid and advice, on quora-sample.

Embedding and compiling are not timed. Needs the faiss extra.
"""

import sys
from argparse import Namespace
from collections.abc import Iterator
from functools import partial
from statistics import median

import numpy as np

import semcache_lib as sc
from semcache_lib.errors import import_extra
from semcache_lib.neighbours.graph import build_graph
from semcache_lib.storage import cache_folder

from .baseline import DISTANCE, baseline_run, capacity_for, quora
from .timing import (
    RATIOS,
    SEMCACHE,
    cold_cache,
    command,
    duration,
    gigabytes,
    header,
    in_new_process,
    ratio_row,
    row,
    seconds,
    timed,
    verdict,
)


def grid(requests: int) -> float:
    vectors, texts = quora(requests).vectors, quora(requests).texts
    return seconds(lambda: sc.sweep(sc.Trace.from_vectors(vectors, texts), admit="always"))


def advice(requests: int) -> float:
    trace = sc.load("quora-sample", limit=requests)
    return seconds(lambda: sc.advise(trace).write_report(cache_folder() / "report.html"))


def our_pairs(requests: int) -> tuple[float, int]:
    trace = quora(requests)
    taken, graph = timed(lambda: build_graph(trace.points, DISTANCE))
    counts = np.bincount(trace.point_ids)
    return taken, int(counts @ np.add.reduceat(counts[graph.points], graph.starts[:-1]))


def faiss_pairs(requests: int) -> tuple[float, int]:
    vectors = quora(requests).vectors
    index = import_extra("faiss", "faiss").IndexFlatL2(vectors.shape[1])
    index.add(vectors)
    return timed(lambda: index.range_search(vectors, DISTANCE**2)[0][-1])


def slowest_slider_move(trace: sc.Trace) -> float:
    """Of the medians of five moves at each of four distances."""
    slider = sc.explore(trace).distance

    def move_near(distance: float) -> float:
        moves = [distance - step / 100 for step in range(5)]
        return seconds(lambda: setattr(slider, "value", moves.pop()), len(moves))

    return max(map(move_near, (0.5, 0.7, 0.9, 1.0)))


def run(options: Namespace) -> Iterator[str]:
    requests = max(options.sizes)
    trace, times = quora(requests), {}
    simulate = partial(sc.simulate, trace, distance=DISTANCE, capacity=capacity_for(requests), admit="always")
    for name in (*sc.PAPER_POLICIES, "Coverage"):
        simulate(name)  # builds the graph and compiles, once
        times[name] = seconds(partial(simulate, name), repeats=5)
    coverage = times.pop("Coverage")
    slowest = max(times, key=times.__getitem__)
    clock, baseline_hits = baseline_run(requests)
    against_baseline = partial(ratio_row, peer_name="one baseline run", peer=clock[-1])

    yield RATIOS
    typical = median(times.values())
    yield against_baseline("One run on a built graph, the median of the paper's 17", typical, target=1_000)
    yield against_baseline(f"The slowest of them, {slowest}", times[slowest], target=200)
    yield against_baseline("`Coverage`", coverage, target=50)
    for work, measure, target in [(grid, "The paper's grid", 2), (advice, "Advice and its report", 0.5)]:
        with cold_cache():
            in_new_process(work, min(requests, 2_000))  # compiles
        with cold_cache():
            done = in_new_process(work, requests)
        measure += f" from vectors, graph included; {gigabytes(done.peak)} at its peak"
        yield against_baseline(measure, done.value, target=target)
    ours, pairs = our_pairs(requests)
    peer, peers_pairs = in_new_process(faiss_pairs, requests).value  # where its threads disturb nothing
    yield ratio_row("The exact graph", ours, "faiss `range_search`", peer, 5)

    yield header("Measure, with no peer", "Ours", "Target")
    for measure, taken, target in [
        (
            "`import semcache_lib`",
            seconds(lambda: command(sys.executable, "-c", "import semcache_lib"), 5),
            1,
        ),
        ("`semcache --help`", seconds(lambda: command(*SEMCACHE, "--help"), 5), 1),
        ("`sc.explore` answers a slider with three policies, in the kernel", slowest_slider_move(trace), 0.3),
    ]:
        yield row(measure, duration(taken), verdict(duration(target), taken <= target))
    yield (
        f"\nIn {requests:,} requests the graph has {pairs:,} ordered pairs, and faiss finds {peers_pairs:,}. "
        f"LFU has {simulate('LFU').hits:,} hits, and the baseline {baseline_hits:,}."
    )
