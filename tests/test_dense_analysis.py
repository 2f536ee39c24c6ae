"""Analyses that need a whole graph, on traces for which it is small, or far too large."""

import re

import numpy as np
import pytest
from book_support import definitions

import semcache_lib as sc
from semcache_lib.analysis.advice.replays import Replays
from semcache_lib.analysis.closeness import graph_fits
from semcache_lib.analysis.geometry import measure_geometry

ANALYSES = [sc.advise, measure_geometry, lambda trace: definitions("workloads").reuse_curves(trace, 0.9)]


def copies(spread, count=20_000):
    return sc.Trace.from_vectors(1 + spread * np.random.default_rng(0).normal(size=(count, 16)))


@pytest.mark.parametrize("analyse", ANALYSES)
def test_near_copies_are_refused_at_once_with_a_length_that_fits(analyse, monkeypatch):
    for work in ("neighbours.graph.build_graph", "analysis.geometry.tally_pairs"):
        monkeypatch.setattr(f"semcache_lib.{work}", lambda *_: pytest.fail("every pair was measured"))
    monkeypatch.setattr("semcache_lib.analysis.advice.replays._MOST_COMPARISONS", 1)
    trace = copies(spread=0.04)
    with pytest.raises(sc.SemcacheError, match="too dense") as refusal:
        analyse(trace)
    fitting = int(re.search(r"first ([\d,]+)", str(refusal.value))[1].replace(",", ""))
    assert graph_fits(trace[:fitting], 0.9) and not graph_fits(trace[: 2 * fitting], 0.9)


def test_advice_scans_near_copies_of_which_a_cache_stores_few():
    trace = copies(spread=0.002, count=8_000)
    assert not graph_fits(trace, 0.1)
    assert set(sc.advise(trace).tables.thresholds.hit_rate) == {1}


def test_dense_thresholds_are_scanned_or_named_whatever_the_memory(monkeypatch):
    def advise():
        return sc.advise(copies(spread=0.06, count=1_500))

    whole = advise().tables.thresholds
    monkeypatch.setattr("semcache_lib.analysis.advice.replays._MOST_PAIRS", 100_000)
    assert advise().tables.thresholds.equals(whole)
    monkeypatch.setattr("semcache_lib.neighbours.choice.available_memory", lambda: 0)
    assert advise().tables.thresholds.equals(whole)
    monkeypatch.undo()
    monkeypatch.setattr("semcache_lib.analysis.advice.replays._MOST_PAIRS", 100_000)
    monkeypatch.setattr("semcache_lib.analysis.advice.replays._MOST_COMPARISONS", 6_000)
    advice = advise()
    skipped = whole.cosine[~whole.cosine.isin(advice.tables.thresholds.cosine)]
    assert f"Cosines from {skipped.max()} to {skipped.min()} were not tried" in advice.summary[4]


def test_a_sheet_can_be_drawn_when_only_loose_thresholds_are_left(monkeypatch):
    monkeypatch.setattr(Replays, "_affordable", lambda self, cosines: cosines[-3:])
    trace = sc.Trace.from_vectors(copies(spread=0.06, count=300).vectors, list(map(str, range(300))))
    assert len(sc.advise(trace).sample)


def test_exact_copies_are_not_refused():
    advice, geometry, reuse = (analyse(copies(spread=0)) for analyse in ANALYSES)
    assert advice.exact_hit_rate == 1 and "use 1 entry " in advice.summary[3]
    assert set(geometry.neighbours.neighbours) == {19_999}
    assert set(reuse.hit_rate) == {19_999 / 20_000}
