"""Dense traces: the scan's floors, the choice of source, and refusals that come before slow work."""

import re

import numpy as np
import pytest
from brute_force import ONLINE, brute_force, clustered_trace, distance_matrix, key_trace, lattice_trace

import semcache_lib as sc
from semcache_lib import memory
from semcache_lib.errors import TooLargeError
from semcache_lib.neighbours import choice, graph, scan
from semcache_lib.neighbours.floors import floors_between
from semcache_lib.neighbours.rows import Rows
from semcache_lib.policies.future import Future
from semcache_lib.policies.indexed_queues import IndexedQueues
from semcache_lib.policies.registry import POLICIES


def near_copies(requests, noise=0.05, dimensions=32):
    return sc.Trace.from_vectors(1 + noise * np.random.default_rng(0).normal(size=(requests, dimensions)))


def forbid(*_):
    pytest.fail("slow work began")


@pytest.mark.parametrize("name", ONLINE)
def test_floors_give_what_brute_force_does(name, monkeypatch):
    for constant, value in (("_FEW_PAIRS", -1), ("_MOST_PAIRS", -1), ("_FEWEST_ROWS", 5)):
        monkeypatch.setattr(scan, constant, value)
    monkeypatch.setattr(scan.Scan, "block", forbid)
    plain = type("Plain", (POLICIES[name],), {})  # so that nothing is compiled
    for seed, (batch_size, k) in enumerate([(1, 1), (1, 3), (7, 1), (4, 2)]):
        settings = {"distance": 1.2 + seed % 3, "capacity": 3 + 5 * seed, "batch_size": batch_size, "k": k}
        trace = lattice_trace(seed, scopes=1 + seed % 2)
        run = sc.simulate(trace, plain, admit=["always", "miss"][seed == 2], neighbours="scan", **settings)
        residents = [run.residents(after).tolist() for after in range(len(trace))]
        assert (run.outcomes.served_by.tolist(), residents) == brute_force(run.plan)


@pytest.mark.parametrize("noise", [0.05, 1e-6])
def test_near_copies_are_scanned_without_listing_their_pairs(noise, monkeypatch):
    trace, settings = near_copies(2_000, noise), {"distance": 0.9, "capacity": 300, "admit": "always"}
    expected = sc.simulate(trace, "ARC", neighbours="graph", **settings)
    monkeypatch.setattr(scan.Scan, "block", forbid)
    assert sc.simulate(trace, "ARC", neighbours="scan", **settings).to_frame().equals(expected.to_frame())


@pytest.mark.parametrize(("scale", "offset"), [(1, 0), (1e-3, 1e3), (1e-22, 0), (1e19, 0), (1e36, 1e36)])
def test_a_floor_is_never_above_its_distance(scale, offset):
    vectors = offset + scale * np.random.default_rng(0).normal(size=(200, 40))
    vectors[100:] = vectors[:100] * (1 + 1e-6)
    trace, ids = sc.Trace.from_vectors(vectors, normalize=False), np.arange(200)
    floors, distances = floors_between(trace.points, ids, ids), distance_matrix(trace)
    assert (floors <= distances).all()
    assert scale not in (1, 1e-3) or np.allclose(floors, distances, rtol=1e-3, atol=0.1 * scale)


def test_an_indexed_queue_is_a_list():
    rng, queues, lists = np.random.default_rng(0), IndexedQueues(2, 60), ([], [])
    for slot, queue in rng.integers((60, 3), size=(1_500, 2)).tolist():
        lists = tuple([other for other in members if other != slot] for members in lists)
        if queue == 2:
            queues.remove(slot)
        else:
            queues.append(queue, slot)
            lists[queue].append(slot)
        assert tuple([queues.at(q, place) for place in range(queues.sizes[q])] for q in (0, 1)) == lists


@pytest.mark.parametrize(
    ("kind", "runs", "capacity", "source"),
    [
        ("sparse", 1, 1_000, scan.Scan),  # one small cache needs far fewer comparisons than the graph
        ("sparse", 100, 5_000, Rows),
        ("short", 1, 10, Rows),  # so cheap that it is kept for later runs
        ("near-copies", 100, 5_000, scan.Scan),  # no graph would fit
        ("crowded", 20, 5_000, scan.Scan),  # the graph is large, and saves little
        ("crowded", 2_000, 20_000, Rows),
    ],
)
def test_the_choice_goes_each_way(kind, runs, capacity, source, monkeypatch, empty_cache):
    monkeypatch.setattr(choice, "available_memory", lambda: 16e9)
    monkeypatch.setattr(choice, "graph_of", lambda *_: Rows.identity(1))
    vectors = np.random.default_rng(0).normal(size=(2_000 if kind == "short" else 150_000, 16))
    vectors[: {"near-copies": None, "crowded": 10_000}.get(kind, 0)] += 100
    trace = sc.Trace.from_vectors(vectors)
    assert isinstance(choice.neighbours_for(trace, 0.3, runs, runs * capacity), source)


def dense_ending():
    sparse = np.random.default_rng(0).normal(size=(2_000, 32))
    return sc.Trace.from_vectors(np.vstack([sparse, near_copies(4_000).vectors]))


def repeated():
    """Its graph is small, but each point covers every request."""
    return near_copies(300)[np.random.default_rng(0).integers(300, size=30_000)]


@pytest.mark.parametrize(
    ("make", "policy"),
    [
        (dense_ending, "FGRVB"),
        (lambda: clustered_trace(0, 12_000), "CRVB"),
        (repeated, "RGRVB"),
        (repeated, "UpperBound"),
    ],
)
def test_a_future_that_cannot_fit_is_refused_at_once_with_a_size_that_does(make, policy, monkeypatch):
    room, grid = 30e6, {"distances": 0.9, "capacities": 20}
    monkeypatch.setattr(memory, "available_memory", lambda: room)
    monkeypatch.setattr("semcache_lib.policies.foresight.cpu_count", lambda: 2)
    trace = make()
    with monkeypatch.context() as patch:
        patch.setattr(graph, "build_graph", forbid)
        refusal = sc.sweep(trace, policy, **grid).not_run[0]
    beginning = trace[: int(re.search(r"GB is free.*the first ([\d,]+)", refusal)[1].replace(",", ""))]
    assert sc.sweep(beginning, policy, **grid).hits[0] > 0
    future = Future.of(beginning, 0.9)
    pairs, covers = len(future.graph.points), future.degrees.sum() * (make is repeated)
    assert room / 5 < max(graph.BYTES_PER_PAIR * pairs, 8 * pairs + 4 * covers) < room


def test_vopt_refuses_a_long_trace_without_its_graph():
    trace = key_trace(np.arange(200_000) % 50 + 50 * (np.arange(200_000) > 9_000))
    with pytest.raises(TooLargeError, match="the first 1,264 requests"):
        sc.vopt(trace, distance=0.5, capacity=1)
    assert "graph" not in trace.points.derived
