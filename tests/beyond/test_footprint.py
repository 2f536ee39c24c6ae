"""Bytes per policy, and comparisons that rest on them."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
from book_support import definitions
from brute_force import clustered_trace

import semcache_lib as sc
from semcache_lib.analysis.footprint import capacity_within, footprint
from semcache_lib.neighbours.past import Ring
from semcache_lib.policies.base import Setting

SIZES = {"dimensions": 384, "answer_bytes": 2_000}


@pytest.mark.parametrize("name", ["LRU", "ARC", "Coverage"])
@pytest.mark.parametrize("capacity", [5_000, 50_000])
def test_the_count_matches_what_is_allocated(name, capacity):
    choice = sc.policy(name)
    tracemalloc.start()
    made = choice.make(Setting(capacity, 0.9))
    held = made, Ring(made.history, made.radius)
    allocated = tracemalloc.get_traced_memory()[0] - held[0].cache.changes.nbytes
    tracemalloc.stop()
    counted = footprint(name, capacity, **SIZES)
    sketches = counted.history if name == "Coverage" else 0
    assert counted.bookkeeping + sketches == pytest.approx(allocated, rel=0.03)


def test_ghosts_cost_a_vector_and_sketches_do_not_grow_with_it():
    def history(name, dimensions):
        return footprint(name, 100, dimensions=dimensions, answer_bytes=0).history

    assert history("LFU", 384) == 0
    assert history("ARC", 384) == 100 * (384 * 4 + 8)
    assert history("Coverage", 384) == history("Coverage", 1536) == 100 * 12 * (48 + 4)


@pytest.mark.parametrize("name", ["LFU", "W-TinyLFU", "Coverage"])
def test_a_budget_buys_the_largest_capacity_that_fits(name):
    for capacity in (1, 64, 777):
        budget = footprint(name, capacity, **SIZES).total
        assert capacity_within(name, budget, **SIZES) == capacity
        assert capacity_within(name, budget - 1, **SIZES) == capacity - 1


@pytest.mark.parametrize("name", ["FGRVB", "Unbounded"])
def test_a_policy_that_grows_with_the_trace_has_no_footprint(name):
    with pytest.raises(sc.SemcacheError, match="no footprint"):
        footprint(name, 10, **SIZES)


def test_a_duel_at_equal_bytes_gives_the_rival_more_entries():
    labels = np.arange(500) % 3
    trace = sc.Trace.from_vectors(clustered_trace(0, 500).vectors, labels=labels)
    table = definitions("coverage").duels(
        trace, ["Coverage"], ["LRU", "LFU"], distances=[0.55], fractions=[0.04], answer_bytes=500
    )
    assert table.admit.tolist() == ["miss", "always"]
    for row in table.itertuples():
        assert row.rival_entries > row.entries == 20
        runs = {}
        for name in ("Coverage", "LRU", "LFU"):
            sizes = {"dimensions": 48, "answer_bytes": 500}
            capacity = capacity_within(name, footprint("Coverage", 20, **sizes).total, **sizes)
            runs[name] = sc.simulate(trace, name, distance=0.55, capacity=capacity, admit=row.admit)
        assert row.rival_hits == max(runs["LRU"].hits, runs["LFU"].hits) == runs[row.rival_policy].hits
        served_by = runs["Coverage"].to_frame().served_by.dropna()
        assert row.correct == sum(request % 3 == server % 3 for request, server in served_by.items())


def test_gain_is_a_geometric_mean():
    gain = definitions("coverage").gain
    assert gain(pd.DataFrame({"hits": [80, 5, 3], "rival_hits": [10, 10, 0]})) == pytest.approx(1.0)
