import numpy as np
import pytest
from brute_force import clustered_trace, lattice_trace

import semcache_lib as sc
from semcache_lib.neighbours import graph

TRACE = clustered_trace(0, 800)


def test_every_row_equals_simulate():
    table = sc.sweep(
        [lattice_trace(0), lattice_trace(1)[:80]],
        ["rap", "lru_k:accesses=3", "FGRVB", "Exact"],
        distances=[1.2, 2.1],
        capacities=np.array([2, 6]),
        admit=["miss", "always"],
        k=2,
        seeds=[0, 1],
    )
    assert len(table) == 2 * 4 * 2 * 2 * 2 * 2
    assert set(table.policy) == {"RAP", "LRU-K:accesses=3", "FGRVB", "Exact"}
    for row in table.to_dict("records"):
        trace = lattice_trace(0) if row["requests"] == 120 else lattice_trace(1)[:80]
        run = sc.simulate(
            trace, row["policy"], **{key: row[key] for key in ("distance", "capacity", "admit", "k", "seed")}
        )
        assert (row["hits"], row["backend_calls"], row["recall_at_k"]) == (
            run.hits,
            run.backend_calls,
            run.recall_at_k,
        )


def test_the_default_is_the_papers_grid_on_one_graph(monkeypatch, empty_cache):
    radii, build = [], graph.build_graph
    monkeypatch.setattr(
        graph, "build_graph", lambda points, radius: radii.append(radius) or build(points, radius)
    )
    table = sc.sweep(clustered_trace(1, 800))
    assert radii == [pytest.approx(0.9)]
    assert len(table) == 17 * 3 * 7
    assert sorted(set(table.capacity)) == [10, 20, 30, 40, 50, 60, 70]
    assert sorted(set(table.cosine)) == [0.595, 0.755, 0.875]
    not_run = table[table.hits.isna()]
    assert set(not_run.policy) == {"Surprisal", "SurprisalLFU"}
    assert not_run.not_run.str.contains("text").all()


def test_a_policy_may_size_itself_by_the_capacity():
    class Scaled(sc.RankedPolicy):
        def __init__(self, setting):
            super().__init__(setting)
            self.radius = self.distance + 1 / (setting.capacity // 10)

    table = sc.sweep(TRACE, Scaled, distances=[0.5], capacities=[20, 40])
    assert table.hits.tolist() == [
        sc.simulate(TRACE, "FIFO", distance=0.5, capacity=n).hits for n in (20, 40)
    ]


def test_a_cosine_is_its_distance():
    by_cosine = sc.simulate(TRACE, "LRU", cosine=0.875, capacity=30)
    assert by_cosine.hits == sc.simulate(TRACE, "LRU", distance=0.5, capacity=30).hits > 0
    assert sc.sweep(TRACE, "LRU", cosines=0.875, capacities=30).hits.tolist() == [by_cosine.hits]


def test_a_huge_capacity_costs_no_memory():
    runs = [sc.simulate(TRACE, name, distance=0.5, capacity=10**15) for name in ("ARC", "Unbounded")]
    assert runs[0].hits == runs[1].hits


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"policy": "LFFU"}, "Unknown policy 'LFFU'. Did you mean 'LFU'.*SphereLFU"),
        ({"policy": "SphereLFU:alfa=1"}, "Unknown SphereLFU parameter 'alfa'"),
        ({"policy": "SphereLFU:alpha=0"}, "alpha > 0"),
        ({"policy": "SphereLFU:alpha='x'"}, "cannot be used"),
        ({"policy": "LRU-K:3"}, "Cannot read the parameter"),
        ({"policy": 3}, "name or a subclass"),
        ({"policy": "Surprisal"}, "needs each request's text"),
        ({"capacity": 0}, "capacity must be a whole number of at least 1"),
        ({"capacity": 2.5}, "capacity must be a whole number"),
        ({"distance": 0}, "above 0"),
        ({"distance": 1e-50}, "at least 1e-30"),
        ({"distance": True}, "not True"),
        ({"distance": 2.1}, "at most 2"),
        ({"distance": float("nan")}, "above 0"),
        ({"distance": None}, "exactly one"),
        ({"cosine": 0.9}, "exactly one"),
        ({"distance": None, "cosine": 1}, "below 1"),
        ({"distance": None, "cosine": 0.9, "trace": lattice_trace(0)}, "not normalised"),
        ({"admit": "never"}, "'miss'"),
        ({"batch_size": 0}, "batch_size"),
        ({"k": 0}, "k must"),
        ({"neighbours": "tree"}, "graph, scan"),
        ({"threshold": 0.9}, "is ambiguous"),
        ({"trace": "demo"}, "load"),
    ],
)
def test_bad_settings_get_one_clear_line(change, message):
    with pytest.raises(sc.SemcacheError, match=message) as caught:
        sc.simulate(**{"trace": TRACE, "policy": "LRU", "distance": 0.5, "capacity": 5} | change)
    assert "\n" not in str(caught.value)


@pytest.mark.parametrize(
    "change",
    [{"policies": []}, {"capacities": [5, 0]}, {"cosines": [0.9]}, {"seeds": None}, {"admit": None}],
    ids=str,
)
def test_a_bad_grid_is_refused_before_any_work(change, monkeypatch):
    monkeypatch.delattr(graph, "build_graph")
    with pytest.raises(sc.SemcacheError):
        sc.sweep(clustered_trace(2, 50), **{"distances": [0.5]} | change)


def test_false_hits_and_savings_on_a_trace_worked_by_hand():
    # The first serves all: an exact repeat, a right hit, a wrong one, and one that has no label.
    vectors, labels = [[0], [0], [0.1], [0.2], [0.3], [9]], ["a", "b", "a", "b", None, "c"]
    trace = sc.Trace.from_vectors(
        vectors, list("ppqrst"), labels, normalize=False, costs=[1, 2, 4, 8, 16, 32]
    )
    table = sc.sweep(trace, "LRU", distances=0.5, capacities=9, admit=["miss", "always"])
    assert table.false_hit_rate[0] == 0.5
    assert table.cost_saved.tolist() == [30, 0]  # a hit that is stored still calls the backend
    bare = sc.sweep(
        sc.Trace.from_vectors(np.ones((3, 2)), costs=[None] * 3), "LRU", distances=0.5, capacities=9
    )
    assert bare[["false_hit_rate", "cost_saved"]].isna().all(axis=None)
