from collections import OrderedDict

import numpy as np
import pandas as pd
import pytest
from book_support import definitions
from scipy.spatial.distance import cdist, pdist, squareform
from scipy.stats import entropy
from sklearn.decomposition import PCA

from semcache_lib.analysis import neighbour_tally
from semcache_lib.analysis.geometry import measure_geometry
from semcache_lib.analysis.locality import NEVER, reuse_distances
from semcache_lib.errors import SemcacheError
from semcache_lib.publish.sources import BUILD_VARIABLE, SHOW_TEXT_VARIABLE
from semcache_lib.views.workload_figures import map_chart
from semcache_lib.workloads.trace import Trace

chapter = definitions("workloads")


def clumpy_trace(seed, requests=600):
    """Clumps of unit vectors, with exact repeats and two scopes."""
    rng = np.random.default_rng(seed)
    clumps = rng.integers(20, size=400)
    points = rng.normal(size=(20, 12))[clumps] + 0.4 * rng.normal(size=(400, 12))
    rows = rng.integers(400, size=requests)
    return Trace.from_vectors(points[rows], labels=clumps[rows], scopes=rng.integers(2, size=requests))


def statistics(trace, **options):
    return measure_geometry(trace, **options).statistics.set_index("statistic")


@pytest.fixture(autouse=True)
def small_tiles(monkeypatch):
    monkeypatch.setattr(neighbour_tally, "TILE", 37)


@pytest.mark.parametrize("seed", range(3))
def test_table_1_equals_brute_force(seed):
    trace = clumpy_trace(seed)
    vectors = trace.vectors.astype(float)
    distances, cosines = pdist(vectors), 1 - pdist(vectors, "cosine")
    expected = [cosines.mean(), cosines.std(), distances.mean(), distances.std()]
    expected.append(entropy(PCA().fit(vectors).explained_variance_ratio_, base=2))
    values = statistics(trace).value
    assert values.tolist()[:5] == pytest.approx(expected, abs=2e-5)

    draws = np.random.default_rng(99).uniform(vectors.min(0), vectors.max(0), (5_000, 12))
    uniform = cdist(draws, vectors).min(axis=1).mean()
    nearest = np.sort(squareform(distances))[:, 1].mean()
    assert values["Hopkins"] == pytest.approx(uniform / (uniform + nearest), abs=0.003)


def test_clusters_count_requests_across_scopes():
    vectors = [[1, 0, 0], [1, 0, 0], [1, 0.1, 0], [0, 1, 0], [0, 0, 1], [0, 0.1, 1]]
    values = statistics(Trace.from_vectors(vectors, scopes=list("ababab"))).value
    assert values["Cluster size, mean"] == 2
    assert values["Cluster size, std"] == pytest.approx(np.std([3, 1, 2]))


@pytest.mark.parametrize("first", [1, 37, 100, 250])
def test_every_tally_equals_brute_force(first):
    rng = np.random.default_rng(first)
    vectors = Trace.from_vectors(rng.normal(size=(250, 5))).vectors
    weights, cosines = rng.choice([1, 1, 1, 4], 250), np.array([0.9, 0.5, -0.2])
    tally = neighbour_tally.tally_pairs(vectors, weights, cosines, first)

    distances = cdist(vectors[:first], vectors.repeat(weights, axis=0))
    to_others = np.sort(distances)[:, 1:]
    for counts, cosine in zip(tally.neighbours, cosines, strict=True):
        assert counts.tolist() == (to_others < np.sqrt(2 - 2 * cosine)).sum(axis=1).tolist()
    assert tally.distance_sums == pytest.approx(to_others.sum(axis=1), rel=1e-5)
    assert tally.nearest_cosines == pytest.approx(1 - to_others[:, 0] ** 2 / 2, abs=1e-5)


def test_figure_7_equals_brute_force():
    trace = clumpy_trace(0)
    distances = squareform(pdist(trace.vectors.astype(float)))
    table = measure_geometry(trace).neighbours
    assert set(table.method) == {"exact"}
    assert table.distance.nunique() == 10
    for distance, curve in table.groupby("distance"):
        ranked = np.sort((distances < distance).sum(axis=1) - 1)[::-1]
        assert curve["rank"].iloc[[0, -1]].tolist() == [1, len(trace)]
        assert curve.neighbours.tolist() == ranked[curve["rank"] - 1].tolist()


def test_a_sample_is_close_and_says_that_it_is_one():
    trace = clumpy_trace(0)
    exact, sampled = statistics(trace), statistics(trace, sample=200)
    assert sampled.value.tolist() == pytest.approx(exact.value.tolist(), abs=0.02)
    assert sampled.index[sampled.method.str.contains("sample of 200")].tolist() == [
        "L2, mean",
        "L2, std",
        "Hopkins",
    ]
    curves = measure_geometry(trace, sample=200).neighbours
    assert set(curves.method) == {"sample of 200 requests"}
    assert curves["rank"].max() == len(trace)


def test_identical_requests_have_no_spread():
    values = statistics(Trace.from_vectors([[1, 2, 3]] * 5)).value
    assert values.tolist()[:7] == pytest.approx([1, 0, 0, 0, 0, 5, 0], abs=1e-6)


def test_the_map_keeps_clumps_together():
    trace = clumpy_trace(0)
    spots = chapter.embedding_map(trace, points=150)
    labels = trace.labels[spots.request]
    nearest = np.argsort(squareform(pdist(spots[["x", "y"]])))[:, 1]
    assert (labels[nearest] == labels).mean() > 0.8
    copies = (cdist(trace.vectors[spots.request], trace.vectors) == 0).sum(axis=1)
    assert spots.requests.tolist() == copies.tolist()


def test_the_map_escapes_text_and_keeps_private_text_out_of_a_site(monkeypatch):
    trace = Trace.from_vectors(np.eye(2), texts=["<b>secret</b>", "other"])
    spots = pd.DataFrame({"x": [0.0, 1], "y": [0.0, 1], "request": [1, 0], "requests": [1, 2]})
    for variable in (BUILD_VARIABLE, SHOW_TEXT_VARIABLE):
        monkeypatch.delenv(variable, raising=False)
    hovers = [series.hovertext for series in map_chart(trace, spots).data]
    assert hovers == [("other<br>Requests: 1",), ("&lt;b&gt;secret&lt;/b&gt;<br>Requests: 2",)]
    monkeypatch.setenv(BUILD_VARIABLE, "semcache book")
    assert "secret" not in map_chart(trace, spots).to_json()


@pytest.mark.parametrize("seed", range(3))
def test_reuse_distances_equal_their_definition(seed):
    keys = (np.random.default_rng(seed).zipf(1.3, 500) % 60).tolist()
    expected = []
    for position, key in enumerate(keys):
        past = keys[:position][::-1]
        expected.append(len(set(past[: past.index(key)])) if key in past else NEVER)
    assert reuse_distances(keys).tolist() == expected


def lru_hit_rate(keys, capacity):
    cache, hits = OrderedDict(), 0
    for key in keys:
        hits += cache.pop(key, False)
        cache[key] = True
        if len(cache) > capacity:
            cache.popitem(last=False)
    return hits / len(keys)


def test_reuse_curves_equal_textbook_lru_within_scopes():
    trace = clumpy_trace(1)
    keys = {
        "same vector": list(zip(map(bytes, trace.vectors), trace.scopes, strict=True)),
        "same label": list(zip(trace.labels, trace.scopes, strict=True)),
    }
    curves = chapter.reuse_curves(trace, distance=1e-4, steps=12)
    keys["same cluster"] = keys["same vector"]  # at so small a distance
    assert set(curves.same) == set(keys)
    for row in curves.itertuples():
        assert row.hit_rate == lru_hit_rate(keys[row.same], row.capacity)


def test_unlabelled_requests_do_not_repeat_each_other():
    curves = chapter.reuse_curves(Trace.from_vectors(np.eye(4), labels=["a", None, None, "a"]), distance=0.5)
    assert curves[curves.same == "same label"].hit_rate.max() == 0.25


def test_drift_falls_with_lag_unless_shuffled():
    # Window w holds topics w and w + 1, so it shares half its requests with the next window alone.
    topics = np.repeat(np.arange(4), 100) + np.tile([0, 1], 200)
    curves = chapter.drift_curves(Trace.from_vectors(np.eye(5)[topics]), distance=0.5, windows=4)
    shares = curves.pivot(index="lag", columns="order", values="share")
    assert shares["as given"].to_dict() == {100: 0.5, 200: 0, 300: 0}
    assert (shares["shuffled"] == 1).all()


def test_drift_respects_scopes():
    trace = Trace.from_vectors(np.ones((4, 2)), scopes=list("aabb"))
    assert chapter.drift_curves(trace, distance=0.5, windows=2).set_index("order").share["as given"] == 0


@pytest.mark.parametrize(
    "call",
    [
        lambda: measure_geometry(Trace.from_vectors([[1, 0]])),
        lambda: measure_geometry(Trace.from_vectors([[1, 0], [3, 4]], normalize=False)),
        lambda: measure_geometry(clumpy_trace(0), distances=[2.5]),
        lambda: chapter.embedding_map(Trace.from_vectors(np.eye(2))),
        lambda: chapter.drift_curves(Trace.from_vectors(np.eye(2)), distance=0.5),
    ],
)
def test_bad_input_is_refused(call):
    with pytest.raises(SemcacheError):
        call()
