"""The reproduction's tools, against the paper's code's own counts and against cases worked on paper."""

import numpy as np
import pandas as pd
import pytest
from book_support import definitions
from scipy import stats

import semcache_lib as sc
from semcache_lib.analysis import paper
from semcache_lib.analysis.recreations import RECREATIONS
from semcache_lib.workloads.catalog import PAPER_DATASETS, SAMPLES

chapter = definitions("reproduction")


@pytest.fixture(scope="module")
def artifact(shared):
    expected = pd.read_csv(shared / "conformance" / "expected.csv")
    traces = {name: sc.load(shared / "conformance" / name) for name in expected.trace.unique()}
    return expected.assign(trace=[traces[name] for name in expected.trace])


def replayed(rows, policy):
    return [
        sc.simulate(row.trace, policy, distance=row.threshold, capacity=row.capacity, admit="always")
        for row in rows.itertuples()
    ]


def test_reported_distance_is_what_the_papers_code_prints(artifact):
    rows = artifact.query(
        "policy == 'SphereLFU' and capacity == 50"
    )  # the grid's smallest, for 4,000 requests
    rows = rows[rows.trace == rows.trace.iloc[-1]]
    runs = definitions("sweep").measure_grid(lambda trace, guard: trace, rows.trace[:1], 0)
    grid = paper.with_reported_distance(runs)
    ours = grid.query("policy == 'SphereLFU-artifact' and admit == 'always' and capacity == 50")
    found = ours.set_index("distance").reported[rows.threshold].tolist()
    assert len(found) == 2 and found == pytest.approx(rows.reported_mean_hit_distance.tolist(), abs=1e-4)


@pytest.mark.parametrize(
    ("name", "tolerance"), [("ARC", 0), ("ClusterLFU", 0.01), ("ClusterLRU", 0.08), ("CRVB", 0.05)]
)
def test_recreations_are_as_near_the_papers_code_as_the_audit_says(artifact, name, tolerance):
    rows = artifact[artifact.policy == name]
    recreation = next(kind for kind in RECREATIONS if kind.__name__ == f"Recreated{name}")
    ours, by_the_text = ([run.hits for run in replayed(rows, policy)] for policy in (recreation, name))
    assert ours == pytest.approx(rows.hits.tolist(), rel=tolerance)
    if name != "ClusterLRU":  # the audit says that this one is no nearer
        assert (rows.hits - ours).abs().sum() < (rows.hits - by_the_text).abs().sum()


@pytest.mark.parametrize(
    ("supporting", "share", "verdict"),
    [
        (9, 1, "holds"),
        (8, 1, "holds in part"),
        (4, 1, "does not hold"),
        (7, 7 / 9, "holds"),
        (4, 7 / 9, "holds in part"),
        (3, 7 / 9, "does not hold"),
        (5, chapter.MOST, "holds"),
        (4, chapter.MOST, "holds in part"),
    ],
)
def test_verdicts(supporting, share, verdict):
    # Three of four settings support a claim, and two of four do not.
    passed = [result for workload in range(9) for result in (True, True, workload < supporting, False)]
    settings = pd.Series(passed, pd.Index(np.repeat(range(9), 4), name="workload"))
    assert chapter.Claim("", "", settings, share).verdict() == verdict
    assert chapter.Claim("", "", settings[:0], share).verdict() == "not testable on these data"


def test_intervals_are_students():
    values = pd.Series([1.0, 2.0, 4.0, 8.0], pd.Index(["a"] * 4, name="workload"))
    found = paper.intervals(values).loc["a"]
    assert [found.low, found.high] == pytest.approx(stats.ttest_1samp(values, 0).confidence_interval())


def test_overlap_counts_requests_with_a_neighbour_in_another_clique():
    # A chain 1 - 2 - 3 has cliques {1, 2} and {3}. The request at 9, made twice, is a clique apart.
    trace = sc.Trace.from_vectors([[1, 1], [2, 1], [3, 1], [9, 1], [9, 1]], normalize=False)
    assert chapter.clique_overlap(trace, 1.5) == 2 / 5
    assert chapter.clique_overlap(trace, 2.5) == 0


def test_zipf_fit_tells_a_power_law_from_other_curves():
    ranks = np.geomspace(1, 10_000, 40)
    shapes = {"power": 1e4 / ranks, "cliff": 1e4 * np.exp(-ranks / 1_000), "flat": 3 + 0 * ranks}
    curves = pd.concat(
        pd.DataFrame({"workload": name, "distance": 0.9, "rank": ranks, "neighbours": counts})
        for name, counts in shapes.items()
    )
    fits = chapter.zipf_fits(curves).droplevel("distance")
    assert fits["power"] == pytest.approx(1) and fits["cliff"] < 0.9 and fits["flat"] < 0.9


def test_search_share_is_the_part_of_the_time_that_grows_with_capacity():
    capacities = np.array([1_000, 4_000])
    speeds = pd.DataFrame({"workload": "a", "distance": 0.9, "policy": "LRU", "capacity": capacities})
    assert chapter.search_shares(speeds.assign(rate=1 / (1_000 + capacities))).tolist() == pytest.approx(
        [0.8]
    )


def test_samples_can_name_the_papers_datasets():
    assert paper.named_samples("paper") == list(PAPER_DATASETS) and len(PAPER_DATASETS) == 9
    assert paper.named_samples(None) == list(SAMPLES)
    assert paper.named_samples("demo") == paper.named_samples(["demo"]) == ["demo"]
