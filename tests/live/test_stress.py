"""SemanticCache under many threads, and over many requests."""

import gc
import sys
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from live.live_support import clusters

import semcache_lib as sc
from semcache_lib.live import staleness
from semcache_lib.live.drive import drive


@pytest.mark.parametrize("index", ["numpy", "hnswlib"])
def test_eight_threads_see_no_stale_or_evicted_answer(extra, index):
    extra(index)
    evicted = {}  # by the number of the request that stored it: how many lookups had been made by then
    cache, vectors = None, clusters(200).vectors

    class Watched(sc.policy("LRU").kind):
        def __init__(self, setting):
            super().__init__(setting)
            self.stored_by = {}

        def on_store(self, request, slot):
            super().on_store(request, slot)
            self.stored_by[slot] = request.cost

        def on_remove(self, slot):
            super().on_remove(slot)
            evicted[self.stored_by[slot]] = cache.stats.requests

    def work(thread):
        rng, lookups = np.random.default_rng(thread), 0
        for step in range(400):
            action, row, scope, serial = rng.random(), rng.integers(200), step % 2, 400 * thread + step
            about, before = {"scope": scope, "cost": serial}, cache.stats

            def compute(_=None, row=row, scope=scope, serial=serial):
                return row, scope, serial, cache.stats.generation

            if action < 0.01:
                cache.refresh()
                continue
            lookups += 1
            if action < 0.5:
                answer = cache.get_or_compute(vectors[row], compute, **about)
            elif hit := cache.get(vectors[row], **about):
                answer = hit.value
                if action > 0.9:
                    cache.invalidate(hit)
            else:
                cache.put(vectors[row], answer := compute(), **about)
            assert np.linalg.norm(vectors[answer[0]] - vectors[row]) < 0.7
            assert answer[1] == scope
            assert answer[2] == serial or evicted.get(answer[2], np.inf) > before.requests
            assert answer[3] >= before.generation
        return lookups

    cache, interval = sc.SemanticCache(10, distance=0.7, policy=Watched, index=index), sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    try:
        with ThreadPoolExecutor(8) as pool:
            lookups = sum(pool.map(work, range(8)))
    finally:
        sys.setswitchinterval(interval)
    stats = cache.stats
    assert (stats.requests, stats.generation) == (lookups, 8 * 400 - lookups)
    assert stats.stored == stats.size + stats.evicted + stats.invalidated + stats.flushed
    assert min(stats.hits, stats.evicted, stats.invalidated, stats.flushed, stats.stale) > 0


def test_memory_stays_flat(monkeypatch):
    """The short form of the check in benchmarks/live.py."""
    monkeypatch.setattr(staleness, "MOST_MISSES", 50)
    monkeypatch.setattr(staleness, "MOST_INVALIDATIONS", 50)
    cache, rng, used = sc.SemanticCache(50, cosine=0.9, policy="ARC"), np.random.default_rng(0), []
    drive(cache, clusters(200, dimensions=8))
    cache.invalidate(cache.get(clusters(200, dimensions=8).vectors[-1]))
    tracemalloc.start()
    try:
        for _ in range(3):
            for vectors in rng.normal(size=(51, 3, 20, 8)):
                cache.get_or_compute_many(vectors[0], list, scopes=rng.random(20))
                cache.get_many(vectors[1])
                cache.invalidate(vectors[2, 0])
            gc.collect()
            used.append(tracemalloc.get_traced_memory()[0])
    finally:
        tracemalloc.stop()
    assert used[2] - used[1] < 8 * 51 * 40  # under 8 bytes a request
