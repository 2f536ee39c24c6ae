"""SemanticCache, on quora-sample's vectors.

In each race both sides start empty and get the same requests, already embedded, on one thread, with LFU
and the same admission: GPTCache stores misses, and the baseline stores everything. GPTCache's race is
shorter, to save time. Needs the faiss extra and the `benchmark` dependency group.
"""

import gc
import sys
from argparse import Namespace
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import psutil
from threadpoolctl import threadpool_limits

import semcache_lib as sc
from semcache_lib.errors import import_extra

from .baseline import DISTANCE, baseline_run, capacity_for, quora
from .timing import RATIOS, in_new_process, ratio_row, timed, verdict

BATCH = 64
MEMORY_CAPACITY, MOST_GROWTH_BYTES = 1_000, 4e6


def ours(vectors: np.ndarray, capacity: int, admit: str, batch_size: int = 1) -> int:
    cache = sc.SemanticCache(capacity, distance=DISTANCE, policy="LFU", admit=admit)
    if batch_size == 1:
        for vector in vectors:
            cache.get_or_compute(vector, lambda _: "answer")
    else:
        for start in range(0, len(vectors), batch_size):
            cache.get_or_compute_many(vectors[start : start + batch_size], answers)
    return cache.stats.hits


def answers(queries: list[np.ndarray]) -> list[str]:
    return ["answer"] * len(queries)


@contextmanager
def offline() -> Iterator[None]:
    """Refuse child processes and connections: GPTCache runs pip, and fetches files, for whatever it lacks."""
    active = True

    def refuse(event: str, _: object) -> None:
        if active and event in ("subprocess.Popen", "os.system", "socket.connect", "socket.getaddrinfo"):
            raise SystemExit(f"GPTCache was refused {event}. Install the `benchmark` dependency group.")

    sys.addaudithook(refuse)  # a hook cannot be removed
    try:
        yield
    finally:
        active = False


def gptcache_run(vectors: np.ndarray, capacity: int) -> int:
    """GPTCache's defaults, on SQLite and faiss, less the token counter, which downloads its vocabulary."""
    in_memory = "/dev/shm" if Path("/dev/shm").is_dir() else None  # so that it never waits for a disk
    with offline(), TemporaryDirectory(dir=in_memory) as folder:
        from gptcache import Cache, Config
        from gptcache.adapter.api import get, put
        from gptcache.manager import manager_factory
        from gptcache.processor.pre import get_prompt
        from gptcache.similarity_evaluation import SearchDistanceEvaluation

        manager = manager_factory(
            "sqlite,faiss",
            folder,
            vector_params={"dimension": vectors.shape[1]},
            eviction_params={"max_size": capacity, "eviction": "LFU"},
        )
        cache, hits = Cache(), 0
        cache.init(
            pre_embedding_func=get_prompt,
            embedding_func=lambda row, **_: vectors[int(row)],
            data_manager=manager,
            similarity_evaluation=SearchDistanceEvaluation(),
            config=Config(similarity_threshold=(1 + sc.cosine_of(DISTANCE)) / 2, enable_token_counter=False),
        )
        for row in map(str, range(len(vectors))):
            if get(row, cache_obj=cache) is None:
                put(row, "answer", cache_obj=cache)
            else:
                hits += 1
        manager.close = lambda: None  # at exit it would write to the folder, which is gone by then
    return hits


def race(side: Callable[[np.ndarray], int], vectors: np.ndarray) -> tuple[float, int]:
    """Seconds and hits."""
    import_extra("faiss", "faiss")  # first, so that the limit on threads covers it
    with threadpool_limits(1):
        side(vectors[:BATCH])  # imports and compiling are not timed
        return timed(partial(side, vectors))


def memory_growth(vectors: np.ndarray, requests: int) -> int:
    """The second half's most resident bytes, less the first's. Each pass over the vectors has a scope."""
    cache, used = sc.SemanticCache(MEMORY_CAPACITY, distance=DISTANCE), []
    with threadpool_limits(1):
        for tenth in range(1, 11):
            while (served := cache.stats.requests) < tenth * requests // 10:
                scope, start = divmod(served, len(vectors))
                batch = vectors[start : start + BATCH]
                cache.get_or_compute_many(batch, answers, scopes=[scope] * len(batch))
                cache.get(batch[0], scope="never answered")
                cache.invalidate(batch[-1], scope=scope)
            if tenth == 1:  # any later, it would hide a leak
                cache.refresh()
            gc.collect()
            used.append(psutil.Process().memory_info().rss)
    return max(used[5:]) - max(used[:5])


def run(options: Namespace) -> Iterator[str]:
    requests = max(options.sizes)
    vectors, capacity = quora(requests).vectors[: requests * 3 // 10], capacity_for(requests)
    fewer, baseline = vectors[: requests // 10], baseline_run(requests)[0][len(vectors) - 1]

    yield RATIOS
    peer, peers_hits = in_new_process(race, partial(gptcache_run, capacity=capacity), fewer).value
    taken, hits = race(partial(ours, capacity=capacity, admit="miss"), fewer)
    measure = f"The first {len(fewer):,} requests; {hits:,} hits to the peer's {peers_hits:,}"
    yield ratio_row(measure, taken, "GPTCache on SQLite and faiss", peer, 10)
    for measure, batch_size, target in [
        (f"The first {len(vectors):,} requests", 1, 1.5),
        (f"The same in batches of {BATCH}", BATCH, 3),
    ]:
        taken, _ = race(partial(ours, capacity=capacity, admit="always", batch_size=batch_size), vectors)
        yield ratio_row(measure, taken, "the baseline", baseline, target)

    growth = in_new_process(memory_growth, vectors, 10 * requests).value  # freed memory would hide a leak
    limit = verdict(f"under {MOST_GROWTH_BYTES / 1e6:.0f} MB", growth < MOST_GROWTH_BYTES)
    yield f"\nMemory grows {growth / 1e6:.1f} MB in the last half of {10 * requests:,} requests ({limit})."
