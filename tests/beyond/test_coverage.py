"""Coverage, and the sketched history that it reads."""

import numpy as np
import pytest
from brute_force import brute_force, clustered_trace, near_past
from live.live_support import assert_agrees

import semcache_lib as sc
from semcache_lib.neighbours.past import Past
from semcache_lib.neighbours.sketches import DISTANCES, sketch
from semcache_lib.policies.base import Setting
from semcache_lib.policies.coverage import Coverage
from semcache_lib.policies.forecast import Forecast
from semcache_lib.policies.queues import NONE
from semcache_lib.policies.slots import RESIDENT


def keyed(keys, dimensions=64):
    """Unit vectors that are far apart unless their keys are equal."""
    keys = np.unique(keys, return_inverse=True)[1]
    return sc.Trace.from_vectors(np.random.default_rng(0).normal(size=(keys.max() + 1, dimensions))[keys])


def hits(trace, policy, capacity, **options):
    return sc.simulate(trace, policy, distance=0.5, capacity=capacity, **options).hits


@pytest.mark.parametrize("dimensions", [2, 384, 1536])
@pytest.mark.parametrize("angle", [0.3, 0.9, 2.0])
def test_sketches_estimate_distance(dimensions, angle):
    one, other = np.random.default_rng(1).normal(size=(2, 300, dimensions))
    one /= np.linalg.norm(one, axis=1, keepdims=True)
    other -= one * (one * other).sum(axis=1, keepdims=True)
    other = np.cos(angle) * one + np.sin(angle) * other / np.linalg.norm(other, axis=1, keepdims=True)
    differing = sketch(one.astype(np.float32)) ^ sketch(other.astype(np.float32))
    errors = DISTANCES[np.unpackbits(differing.view(np.uint8), axis=1).sum(axis=1)] - 2 * np.sin(angle / 2)
    assert abs(errors.mean()) < 0.02
    assert errors.std() < 0.075  # independent planes give up to 0.066


@pytest.mark.parametrize("scan", [False, True])
@pytest.mark.parametrize("capacity", [1, 30])
def test_the_graph_and_the_ring_recall_what_brute_force_does(scan, capacity):
    trace, policy = clustered_trace(0, 700, topics=3, scopes=2), Coverage(Setting(capacity, 0.7))
    past, found = Past(trace, policy.history, policy.radius, scan), []
    ages, distances = (
        np.zeros((100, policy.past_seen), np.int64),
        np.zeros((100, policy.past_seen), np.float32),
    )
    for first in range(0, len(trace), 100):
        past.recall(first, ages, distances)
        found += [list(zip(d[a > 0], a[a > 0], strict=True)) for d, a in zip(distances, ages, strict=True)]
    assert found == near_past(trace, policy)
    assert capacity == 1 or max(map(len, found)) == policy.past_seen


@pytest.mark.parametrize(("admit", "batch_size", "k"), [("miss", 1, 1), ("always", 7, 3), ("miss", 200, 1)])
def test_graph_scan_plain_python_and_live_cache_agree(admit, batch_size, k):
    trace, choice = clustered_trace(1, 900, topics=5, scopes=2), "Coverage:half_life=1"  # so weights rescale
    settings = {"distance": 0.55, "capacity": 10, "admit": admit, "batch_size": batch_size, "k": k}
    graph, scan = (sc.simulate(trace, choice, neighbours=way, **settings) for way in ("graph", "scan"))
    assert graph.hits > 20
    assert graph.to_frame().equals(scan.to_frame())
    assert graph.outcomes.served_by.tolist() == brute_force(graph.plan)[0]
    assert_agrees(trace, choice, 10, 0.55, batch_size, k, admit)


@pytest.mark.parametrize("admit", ["miss", "always"])
@pytest.mark.parametrize("ttl", [None, 60])
def test_worth_equals_its_definition_after_evictions_and_expiry(admit, ttl):
    vectors = clustered_trace(2, 600, topics=8).vectors
    trace = sc.Trace.from_vectors(vectors, times=np.arange(600))
    choice = "Coverage:history=30:half_life=1"  # no note is overwritten, which would leave its credit behind
    policy = sc.simulate(trace, choice, distance=0.55, capacity=20, admit=admit, ttl=ttl).policy
    demand, expected = policy.demand, np.zeros(policy.cache.count)
    for link in np.flatnonzero(demand.links.queue_of != NONE):
        chance, other = demand.chances[[link, link ^ 1]] / 255
        expected[demand.links.queue_of[link]] += demand.weights[link // 2] * chance * (1 - other)
    residents = policy.cache.state == RESIDENT
    assert expected[residents].any()
    assert not expected[~residents].any()
    assert demand.worth == pytest.approx(expected, abs=1e-6 * demand.unit)
    assert sorted(policy.ranks.slots[: policy.ranks.size]) == np.flatnonzero(residents).tolist()


def test_a_request_that_returns_after_its_eviction_is_credited_with_its_past():
    trace = keyed([key for turn in range(30) for key in (-1, *range(10 * turn, 10 * turn + 10))])
    assert hits(trace, "LRU", 4) == hits(trace, "LFU", 4) == hits(trace, "Coverage:history=0", 4) == 0
    assert hits(trace, "Coverage", 4) == 28  # all but its first two requests


def test_a_popular_entry_goes_first_if_another_serves_the_same_requests():
    trace = keyed([0, 1, 1] + [0] * 40 + [1])
    assert sc.simulate(trace, "Coverage", distance=0.5, capacity=3, admit="always").hit[-1]
    assert not sc.simulate(trace, "Coverage:overlap=False", distance=0.5, capacity=3, admit="always").hit[-1]


def test_pairs_that_arrive_back_to_back_all_hit():
    keys = np.repeat(np.random.default_rng(0).zipf(1.2, 1_500), 2)
    assert sc.simulate(keyed(keys), "Coverage", distance=0.5, capacity=20).hit[1::2].all()


@pytest.mark.parametrize(("lag", "capacity"), [(40, 120), (10, 100), (100, 400), (25, 400)])
def test_it_recovers_from_a_cache_full_of_entries_that_have_had_their_only_repeat(lag, capacity):
    first = np.arange(5_000)
    trace = keyed(np.argsort([*first, *first + lag], kind="stable") % len(first))
    assert hits(trace, "LRU", capacity) == len(first)
    assert hits(trace, "Coverage", capacity) > 0.95 * len(first)


def test_a_popular_query_does_not_hide_that_new_entries_never_hit():
    first = np.arange(5_000)
    keys = np.insert(np.argsort([*first, *first + 100], kind="stable") % len(first), np.s_[::10], -1)
    run = sc.simulate(keyed(keys), "Coverage", distance=0.5, capacity=400)
    assert run.hit[keys >= 0].sum() > 0.95 * len(first)


def test_a_repeat_within_a_batch_teaches_it_nothing():
    run = sc.simulate(keyed(np.arange(2_000) // 2), "Coverage", distance=0.5, capacity=20, batch_size=50)
    assert run.hits == run.policy.regrets == 0


def test_it_follows_a_moving_working_set_as_lru_does():
    keys = np.arange(20_000) // 10 + np.random.default_rng(0).integers(80, size=20_000)
    trace = keyed(keys)
    assert hits(trace, "Coverage", 100) > 0.97 * hits(trace, "LRU", 100)
    assert hits(trace, "Coverage:adaptive=False", 100) < 0.8 * hits(trace, "LRU", 100)


def test_a_passing_burst_of_quick_repeats_does_not_cost_it_what_it_knows():
    rng = np.random.default_rng(0)
    steady = rng.zipf(1.1, 12_000)
    burst = -np.arange(600) // 10 - rng.integers(30, size=600) - 1
    trace = keyed(np.concatenate([steady[:6_000], burst, steady[6_000:]]))
    learning, fixed, lru = (
        sc.simulate(trace, name, distance=0.5, capacity=100).hit[6_600:].sum()
        for name in ("Coverage", "Coverage:adaptive=False", "LRU")
    )
    assert learning > 0.97 * fixed > 1.1 * lru


@pytest.mark.parametrize("recency", [False, True])
def test_the_forecast_learns_whichever_of_worth_and_recency_makes_the_hits(recency):
    rng, forecast = np.random.default_rng(0), Forecast(100)
    worths, idles = rng.exponential(size=500), rng.integers(1_000, size=500)
    rates = np.exp(-idles / 50) if recency else worths
    for served in rng.choice(500, 400, p=rates / rates.sum()):
        for other in rng.integers(500, size=16):
            forecast.score(worths[other], True, idles[other])
            forecast.survey()
        forecast.learn(forecast.score(worths[served], True, idles[served]))
    scores = [forecast.score(worth, True, idle) for worth, idle in zip(worths, idles, strict=True)]
    assert np.corrcoef(scores, rates)[0, 1] > 0.9


@pytest.mark.parametrize(
    "parameters",
    [
        "history=-1",
        "history=1.5",
        "history=1000000000",
        "half_life=0",
        "softness=2",
        "merge='a'",
        "overlap=2",
    ],
)
def test_bad_parameters_are_refused(parameters):
    with pytest.raises(sc.SemcacheError):
        hits(keyed([0, 1, 2]), f"Coverage:{parameters}", 2)
