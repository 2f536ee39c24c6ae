"""Exact VOPT and the upper bound, against exhaustive search."""

from functools import cache

import numpy as np
import pytest
from brute_force import clustered_trace, distance_matrix, key_trace, lattice_trace

import semcache_lib as sc
from semcache_lib import memory
from semcache_lib.policies.future import Future
from semcache_lib.policies.registry import POLICIES
from semcache_lib.publish.results import read_published
from semcache_lib.simulation.bound import Relaxation
from semcache_lib.simulation.optimum import Optimum, solve

MODES = pytest.mark.parametrize("admit", ["miss", "always"])


def exhaustive(trace, distance, capacity, admit, evict_at_will=False):
    near = distance_matrix(trace) < distance

    @cache
    def most_hits(now, held):
        if now == len(trace):
            return 0
        hit = any(near[now, entry] for entry in held)
        choices = [most_hits(now + 1, held)]
        if admit == "always" or not hit:
            kept = [held] if len(held) < capacity else [held - {victim} for victim in held]
            choices += [most_hits(now + 1, rest | {now}) for rest in kept]
        if evict_at_will:
            choices += [most_hits(now, held - {victim}) - hit for victim in held]
        return hit + max(choices)

    return most_hits(0, frozenset())


def tiny_cases(count):
    for seed in range(count):
        trace = lattice_trace(seed, requests=9 + seed % 8, side=4 + seed % 3, scopes=1 + (seed % 7 == 0))
        yield trace, {"distance": [1.2, 1.5, 2.0, 2.3][seed % 4], "capacity": 1 + seed // 4 % 3}


def bound(trace, distance, capacity, admit):
    return sc.sweep(trace, "UpperBound", distances=distance, capacities=capacity, admit=admit).hits.item()


@MODES
def test_vopt_equals_exhaustive_search_and_the_bound_is_never_below(admit):
    for trace, settings in tiny_cases(60):
        best, most = sc.vopt(trace, admit=admit, **settings), exhaustive(trace, admit=admit, **settings)
        assert (best.hits, best.upper_bound, best.gap) == (most, most, 0)
        assert bound(trace, admit=admit, **settings) >= most


@MODES
def test_the_integer_program_needs_no_help_from_the_heuristic_or_the_bound(admit):
    for trace, settings in tiny_cases(60):
        plan = sc.simulate(trace, "FIFO", admit=admit, **settings).plan
        nothing_known = Optimum(sc.simulate(trace, "FIFO", distance=1e-3, capacity=1), len(trace))
        best = solve(plan, nothing_known, evict_at_will=admit == "always", seconds=60)
        assert best.hits == best.upper_bound == exhaustive(trace, admit=admit, **settings)
        relaxed = solve(plan, nothing_known, evict_at_will=True, seconds=60)
        assert relaxed.upper_bound == exhaustive(trace, admit=admit, evict_at_will=True, **settings)


def test_vopt_does_not_evict_to_force_a_miss():
    # The first request serves the second. Dropping it lets the third be stored, which serves the rest.
    points = [[0, 0], [-0.9, 0], [0.9, 0], [1.8, 0], [0.9, 0.9], [0.9, -0.9]]
    trace = sc.Trace.from_vectors(points, normalize=False)
    assert exhaustive(trace, 1.0, 1, "miss", evict_at_will=True) == 4
    best = sc.vopt(trace, distance=1.0, capacity=1)
    assert (best.hits, best.gap) == (3, 0)
    # A useless request can be stored to push it out, but only from a full cache.
    trace = sc.Trace.from_vectors([*points[:2], [9, 9], *points[2:]], normalize=False)
    assert [sc.vopt(trace, distance=1.0, capacity=size).hits for size in (1, 3)] == [4, 3]


@MODES
def test_any_rewards_and_rents_give_a_bound(admit):
    rng = np.random.default_rng(0)
    for trace, settings in tiny_cases(40):
        most = exhaustive(trace, admit=admit, evict_at_will=True, **settings)
        relaxation = Relaxation(Future.of(trace, settings["distance"]), settings["capacity"], admit == "miss")
        rewards, rents = rng.random((2, 30, len(trace))) ** 3
        assert min(relaxation.solve(*pair)[0] for pair in zip(rewards, rents / 4, strict=True)) >= most


@MODES
def test_no_policy_beats_the_bound(admit):
    policies = [name for name, kind in POLICIES.items() if not kind.unbounded]
    for seed in range(3):
        trace = lattice_trace(seed, requests=200, side=9, scopes=1 + seed % 2)
        table = sc.sweep(
            trace, [*policies, "UpperBound"], distances=[0.5, 1.5], capacities=[1, 4, 15, 500], admit=admit
        )
        hits = table.pivot(index=["distance", "capacity"], columns="policy", values="hits")
        assert (hits[policies].max(axis=1) <= hits.UpperBound).all()
        assert (hits.DiscountedCover >= 0.75 * hits.UpperBound).all()


@MODES
def test_on_exact_keys_vopt_is_belady_and_the_bound_is_close(admit):
    trace = key_trace(np.random.default_rng(0).zipf(1.2, 600) % 200)
    belady = sc.simulate(trace, "CRVB", distance=0.5, capacity=8).hits
    assert sc.vopt(trace, distance=0.5, capacity=8, admit=admit).hits == belady
    assert belady <= bound(trace, 0.5, 8, admit) <= 1.02 * belady


def test_storing_only_misses_has_a_tighter_bound_than_storing_anything_can_reach():
    trace, settings = clustered_trace(0, 1_000, noise=0.8), {"distance": 0.8, "capacity": 30}
    always = sc.simulate(trace, "DiscountedCover", admit="always", **settings).hits
    assert bound(trace, admit="miss", **settings) < always


@MODES
def test_out_of_time_the_gap_brackets_the_optimum(admit):
    trace, settings = lattice_trace(1, requests=50, side=8), {"distance": 1.5, "capacity": 3, "admit": admit}
    hurried, exact = sc.vopt(trace, time_limit=1e-9, **settings), sc.vopt(trace, **settings)
    assert hurried.hits <= exact.hits <= hurried.upper_bound
    assert (hurried.gap > 0, exact.gap) == (True, 0)
    assert "between" in repr(hurried)


@pytest.mark.parametrize("keys", [[0], [0, 1, 2], [0, 0, 0]])
def test_the_smallest_traces(keys):
    best = sc.vopt(key_trace(keys), distance=0.5, capacity=10**12)
    assert (best.hits, best.gap) == (len(keys) - len(set(keys)), 0)


def test_vopt_refuses_a_large_trace_and_a_bad_time_limit():
    with pytest.raises(sc.SemcacheError, match="Use the first 316 requests"):
        sc.vopt(key_trace([0] * 2_000), distance=0.5, capacity=1)
    for limit in (0, float("nan"), "60"):
        with pytest.raises(sc.SemcacheError, match="time_limit"):
            sc.vopt(key_trace([0]), distance=0.5, capacity=1, time_limit=limit)


def test_a_row_says_why_there_is_no_bound(monkeypatch):
    trace, grid = lattice_trace(0), {"policies": ["upper-bound", "LRU"], "distances": 1.5, "capacities": 4}
    batched = sc.sweep(trace, batch_size=2, **grid)
    monkeypatch.setattr(memory, "available_memory", lambda: 100)
    cramped = sc.sweep(trace, **grid)
    for table, cause in ((batched, "batches"), (cramped, "GB is free")):
        assert table.hits.isna().tolist() == [True, False]
        assert cause in table.not_run[0]


def test_the_bound_cannot_be_replayed():
    with pytest.raises(sc.SemcacheError, match="Ask sweep"):
        sc.simulate(key_trace([0]), "UpperBound", distance=0.5, capacity=1)


def test_published_rows_are_what_the_library_gives_today(shared):
    published = read_published("optimum-exact")
    trace = sc.load("banking77", guard=False, limit=published.attrs["parameters"]["requests"])
    names = ["FGRVB", "DiscountedCover", "UpperBound"]
    rows = published[published.workload == "banking77"]
    assert len(rows) == 4
    for _, row in rows.iterrows():
        table = sc.sweep(trace, names, distances=0.9, capacities=row.capacity, admit=row.admit)
        assert table.hits.tolist() == pytest.approx(row[names].tolist(), abs=1)
