import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from brute_force import clustered_trace, distances_from, lattice_trace

import semcache_lib as sc
from semcache_lib import memory
from semcache_lib.errors import TooLargeError
from semcache_lib.neighbours import choice, graph, pairs
from semcache_lib.neighbours.rows import Rows
from semcache_lib.neighbours.scan import Scan


def brute_row(points, point, radius, among=None):
    distances = distances_from(points.vectors, points.partitions, point)
    close = np.flatnonzero(distances < np.float32(radius))
    return sorted((distances[other], other) for other in close if among is None or other in among)


def row(rows, number):
    span = slice(*rows.starts[number : number + 2])
    return list(zip(rows.distances[span], rows.points[span], strict=True))


def same(one, other):
    return all(np.array_equal(a, b) for a, b in zip(one, other, strict=True))


def offset_trace():
    vectors = 1e4 + np.random.default_rng(0).normal(size=(400, 3))
    return sc.Trace.from_vectors(np.vstack([vectors, -1e30 * vectors[:5]]), normalize=False)


@pytest.mark.parametrize(
    ("trace", "radius"),
    [
        (lattice_trace(0, scopes=2), 1.0),
        (lattice_trace(1), 5.0),
        (lattice_trace(2, requests=1), 1.0),
        (clustered_trace(0, 700), 1e-9),
        (clustered_trace(1, 700), 2.0),
        (offset_trace(), 0.3),
        (clustered_trace(2, 4_900, dimensions=96, scopes=3), 0.6),  # large enough for short vectors
    ],
)
def test_graph_and_scan_equal_brute_force(trace, radius):
    points = trace.points
    built = graph.build_graph(points, radius)
    for point in range(len(points)):
        assert row(built, point) == brute_row(points, point, radius)
    requested, tracked = trace.point_ids[:600], np.arange(0, len(points), 3)
    rows, row_ids = Scan(points, radius).block(requested, tracked)
    among = {*requested, *tracked}
    for point, number in zip(requested, row_ids, strict=True):
        assert row(rows, number) == brute_row(points, point, radius, among)


def test_pairs_a_hair_inside_the_radius_survive_the_short_vectors():
    rng = np.random.default_rng(0)
    centres = rng.normal(size=(2_200, 128)) * np.r_[[3.0] * 8, [0.01] * 120]
    steps = np.pad(rng.normal(size=(2_200, 8)), [(0, 0), (0, 120)])  # here the bound is tight
    steps *= 0.7 / np.linalg.norm(steps, axis=1, keepdims=True)
    points = sc.Trace.from_vectors(np.vstack([centres, centres + steps]), normalize=False).points
    built = graph.build_graph(points, 0.7)
    assert pairs.PairFinder(points, 0.7)._screen.codes.shape[1] < 128
    assert 500 < (built.distances > 0.69999).sum() < 4_000
    assert all(row(built, point) == brute_row(points, point, 0.7) for point in range(0, 2_200, 3))


def test_a_wide_graph_serves_every_smaller_distance():
    points = clustered_trace(3, 1_500).points
    assert same(graph.build_graph(points, 0.8).within(0.5), graph.build_graph(points, 0.5))


def test_the_estimate_of_pairs_is_close():
    points = clustered_trace(4, 4_000, scopes=2).points
    assert pairs.estimate_pairs(points, 0.6) == pytest.approx(
        len(graph.build_graph(points, 0.6).points), rel=0.15
    )


def test_a_saved_graph_is_reused_and_a_damaged_one_rebuilt(empty_cache):
    def fresh():
        return clustered_trace(5, 6_000).points

    built = graph.graph_of(fresh(), 0.5)
    assert same(graph.existing_graph(fresh(), 0.4), built)
    assert graph.existing_graph(fresh(), 0.6) is None
    (path,) = empty_cache.glob("graphs/*")
    whole = path.read_bytes()
    middle = len(whole) // 2
    for damaged in (b"", whole[:middle], whole[:middle] + b"\x55" * 64 + whole[middle + 64 :]):
        path.write_bytes(damaged)
        assert graph.existing_graph(fresh(), 0.5) is None
        assert same(graph.graph_of(fresh(), 0.5), built)
        assert graph.existing_graph(fresh(), 0.5) is not None


def test_a_slow_read_of_a_narrow_graph_never_replaces_a_wider_one(empty_cache, monkeypatch):
    graph.graph_of(clustered_trace(5, 6_000).points, 0.3)
    points, wide = clustered_trace(5, 6_000).points, Rows.identity(1)
    reading, built = threading.Event(), threading.Event()

    class SlowRows(Rows):
        def __new__(cls, *columns):
            if not reading.is_set():
                reading.set()
                built.wait(1)
            return Rows(*columns)

    monkeypatch.setattr(graph, "Rows", SlowRows)
    monkeypatch.setattr(graph, "build_graph", lambda *_: wide)
    monkeypatch.setattr(graph, "_save", lambda *_: None)
    with ThreadPoolExecutor(1) as pool:
        pool.submit(graph.existing_graph, points, 0.3)
        assert reading.wait(30)
        graph.graph_of(points, 0.5)
        built.set()
    assert graph.existing_graph(points, 0.5) is wide


def test_without_room_for_a_graph_online_runs_scan_and_clairvoyant_ones_are_refused(monkeypatch):
    settings = {"distances": [1.2], "capacities": [20]}
    expected = sc.sweep(clustered_trace(6, 1_500), ["LFU"], neighbours="scan", **settings)
    for module in (memory, choice):
        monkeypatch.setattr(module, "available_memory", lambda: 1_000_000)
    trace = clustered_trace(6, 1_500)
    assert isinstance(choice.neighbours_for(trace, 1.2, 1, 20), Scan)
    assert isinstance(choice.neighbours_for(trace, 0.1, 1, 20), Rows)
    with pytest.raises(TooLargeError, match=r"needs about .* GB.*the first \d+ requests"):
        sc.simulate(trace, "FGRVB", distance=1.2, capacity=20)
    table = sc.sweep(trace, ["LFU", "FGRVB"], **settings)
    assert table.hits[0] == expected.hits[0]
    assert table.hits.isna().tolist() == table.not_run.str.contains("needs about").tolist() == [False, True]
