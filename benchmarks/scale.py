"""Dense and long traces.

All but bing-covid are synthetic. Each sweep is in a new process, at distance 0.9, with no graph or
run kept from before. Its time includes starting, loading and, the first time, compiling.
"""

from argparse import Namespace
from collections.abc import Iterator
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import semcache_lib as sc
from semcache_lib.policies.registry import POLICIES

from .timing import (
    SEMCACHE,
    Measured,
    cold_cache,
    command,
    duration,
    gigabytes,
    header,
    in_new_process,
    row,
    timed,
    verdict,
)

DISTANCE, DIMENSIONS = 0.9, 384
SPREAD = np.exp(-np.arange(DIMENSIONS) / 180).astype(np.float32)  # an embedder's axes differ in variance
ONLINE = [name for name, kind in POLICIES.items() if not kind.clairvoyant]
LONG_POLICIES, LONG_CAPACITIES = ["LRU", "LFU", "SphereLFU"], [1_000, 5_000, 20_000]


def dense_trace(name: str, requests: int) -> sc.Trace:
    """All of bing-covid, copies of one query, or near-copies: distinct, and every pair within range."""
    if name == "bing-covid":
        return sc.load(name, limit=requests)
    rng = np.random.default_rng(0)
    ids = np.arange(requests) * (name == "near-copies")
    vectors = rng.standard_normal((ids[-1] + 1, DIMENSIONS), np.float32)
    vectors *= 0.25 * SPREAD
    vectors += rng.standard_normal(DIMENSIONS, np.float32) * SPREAD
    return sc.Trace.from_vectors(vectors[ids], [f"Where is my order {number}?" for number in ids])


def dense_sweep(name: str, requests: int, admit: str) -> tuple[int, int]:
    """The trace's length, and how many runs were made."""
    trace = dense_trace(name, requests)
    capacities = [100, max(1, len(trace) // 40)]
    return len(trace), sc.sweep(
        trace, ONLINE, distances=[DISTANCE], capacities=capacities, admit=admit
    ).hits.count()


def write_long_trace(path: Path, requests: int) -> None:
    """Half are distinct: paraphrases of topics whose popularity follows Zipf's law. The rest repeat them."""
    rng, distinct = np.random.default_rng(0), requests // 2

    def zipf(count: int, draws: int) -> np.ndarray:
        weights = np.arange(1, count + 1) ** -0.8
        return rng.choice(count, draws, p=weights / weights.sum())

    topics = rng.standard_normal((distinct // 5, DIMENSIONS), np.float32)
    points = rng.standard_normal((distinct, DIMENSIONS), np.float32)
    points *= rng.uniform(0.3, 1.0, (distinct, 1))
    points += topics[zipf(len(topics), distinct)]
    points *= SPREAD
    np.save(
        path, points[rng.permutation(np.append(np.arange(distinct), zipf(distinct, requests - distinct)))]
    )


def long_sweep(path: Path, out: Path) -> None:
    trace = sc.Trace.from_vectors(np.load(path))
    sc.sweep(trace, LONG_POLICIES, distances=[DISTANCE], capacities=LONG_CAPACITIES).to_csv(out)


def measure_long(requests: int, interface: str) -> tuple[Measured, pd.DataFrame]:
    with cold_cache() as folder:
        path, out = folder / "vectors.npy", folder / "table.csv"
        in_new_process(write_long_trace, path, requests)
        if interface == "Python":
            return in_new_process(long_sweep, path, out), pd.read_csv(out)
        grid: dict[str, list[Any]] = {
            "policies": LONG_POLICIES,
            "distances": [DISTANCE],
            "capacities": LONG_CAPACITIES,
        }
        options = [f"--{name}={','.join(map(str, values))}" for name, values in grid.items()]
        return command(*SEMCACHE, "sweep", path, "--out", out, *options), pd.read_csv(out)


def dense(requests: int) -> Iterator[str]:
    yield "\nEvery online policy, at capacities of 100 and 2.5% of the requests:"
    yield header("Trace", "Requests", "Admit", "Runs", "Time", "Peak memory", "Target")
    for name, admit in product(("bing-covid", "copies", "near-copies"), ("miss", "always")):
        with cold_cache():
            measured = in_new_process(dense_sweep, name, requests, admit)
        length, runs = measured.value
        target = verdict("2 GB", measured.peak < 2e9 and runs == 2 * len(ONLINE))
        yield row(
            name, f"{length:,}", admit, runs, duration(measured.seconds), gigabytes(measured.peak), target
        )


def long(requests: int) -> Iterator[str]:
    capacities = ", ".join(f"{size:,}" for size in LONG_CAPACITIES)
    yield f"\n{', '.join(LONG_POLICIES)} at capacities of {capacities}:"
    yield header("Requests", "Interface", "Hit rates", "Time", "Peak memory", "Target")
    for size, interface in ((requests // 10, "Python"), (requests, "Python"), (requests, "CLI")):
        measured, table = measure_long(size, interface)
        met = measured.seconds < 900 and measured.peak < 8e9 and table.hits.notna().all()
        rates = f"{table.hit_rate.min():.0%} to {table.hit_rate.max():.0%}"
        cost = duration(measured.seconds), gigabytes(measured.peak)
        yield row(f"{size:,}", interface, rates, *cost, verdict("15 min, 8 GB", met))


def scan_times(path: Path, requests: int) -> list[tuple[float, int]]:
    """For each capacity, the seconds of one run and the entries that it ends with."""
    scan = partial(sc.simulate, sc.load(path, limit=requests), "LRU", distance=DISTANCE, neighbours="scan")
    scan(capacity=1)  # loads the compiled code
    runs = [timed(partial(scan, capacity=capacity)) for capacity in LONG_CAPACITIES]
    return [(taken, run.policy.cache.size) for taken, run in runs]


def growth(requests: int) -> Iterator[str]:
    yield "\nOne run of LRU on the scan, without starting and loading:"
    yield header("Measure", f"The first {requests // 10:,} requests", f"All {requests:,}", "Growth")
    with cold_cache() as folder:
        in_new_process(write_long_trace, path := folder / "vectors.npy", requests)
        sides = [in_new_process(scan_times, path, size) for size in (requests // 10, requests)]
    for capacity, *runs in zip(LONG_CAPACITIES, *(side.value for side in sides), strict=True):
        cells = [duration(taken) + f", filling only {held:,}" * (held < capacity) for taken, held in runs]
        yield row(f"Capacity {capacity:,}", *cells, f"{runs[1][0] / runs[0][0]:.1f}")
    yield row(
        "Peak memory", *(gigabytes(side.peak) for side in sides), f"{sides[1].peak / sides[0].peak:.1f}"
    )


def run(options: Namespace) -> Iterator[str]:
    yield from dense(round(100_000 * options.share))
    yield from long(round(1_000_000 * options.share))
    yield from growth(round(1_000_000 * options.share))
