"""Generated traces, and the comparison with the simulator, for the live cache's tests."""

import numpy as np
import pandas as pd

import semcache_lib as sc
from semcache_lib.live.drive import drive

A, B, C, D = np.eye(4)
WORDS = ["the", "cache", "river", "quokka", "is", "why", "zymurgy"]


def lattice(requests, seed=0, side=5):
    """Points of a small grid in two scopes: full of repeats, ties, and pairs at exactly distance 2."""
    rng = np.random.default_rng(seed)
    cells = rng.integers(side, size=(requests, 3))
    spellings = rng.integers(2, size=requests)  # two texts share each vector
    texts = [
        " ".join(WORDS[i] for i in cell) + "?" * mark for cell, mark in zip(cells, spellings, strict=True)
    ]
    scopes, costs = rng.choice(["a", "b"], requests, p=[0.8, 0.2]), rng.integers(1, 9, requests)
    return sc.Trace.from_vectors(cells, texts, normalize=False, scopes=scopes, costs=costs)


def clusters(requests, seed=0, dimensions=24, topics=60):
    rng = np.random.default_rng(seed)
    centres = rng.normal(size=(topics, dimensions))
    noise = rng.normal(size=(requests, dimensions)) * rng.uniform(0.1, 0.8, (requests, 1))
    return sc.Trace.from_vectors(centres[rng.zipf(1.3, requests) % topics] + noise)


def assert_agrees(trace, policy, capacity, distance, batch_size=1, k=1, admit="miss", **index):
    setting = {"distance": distance, "admit": admit, "seed": 3}
    run = sc.simulate(trace, policy, capacity=capacity, batch_size=batch_size, k=k, **setting)
    with sc.SemanticCache(capacity, policy=policy, normalize=trace.normalized, **setting, **index) as cache:
        live = drive(cache, trace, batch_size=batch_size, k=k)
        stats = cache.stats
    expected = run.to_frame().drop(columns="evicted").assign(matches=run.outcomes.matches.astype(np.int64))
    pd.testing.assert_frame_equal(live, expected, check_exact=True)
    assert stats.hits == run.hits < len(trace)
    assert run.hits or (run.policy.exact and len(set(trace.texts)) == len(trace))
    assert stats.size == len(run.residents(len(trace) - 1)) == stats.stored - stats.evicted
