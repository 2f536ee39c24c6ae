"""The baseline: the design of the paper's code, written plainly."""

import time
from functools import cache

import numpy as np
from threadpoolctl import threadpool_limits

import semcache_lib as sc

DISTANCE = 0.9


@cache
def quora(requests: int) -> sc.Trace:
    return sc.load("quora-sample", limit=requests, guard=False)


def capacity_for(requests: int) -> int:
    return max(1, requests // 20)


@cache
def baseline_run(requests: int) -> tuple[np.ndarray, int]:
    """LFU with admit="always": one search per request on one thread, and `min` over a dict.

    Returns the seconds taken up to each request, so that every part shares one run, and the hits.
    """
    vectors, capacity = quora(requests).vectors, capacity_for(requests)
    stored = np.empty((capacity, vectors.shape[1]), np.float32)
    counts: dict[int, int] = {}  # by row, oldest first
    least_cosine, hits, clock = 1 - DISTANCE**2 / 2, 0, []
    with threadpool_limits(1):
        start = time.perf_counter()
        for vector in vectors:
            if counts:
                cosines = stored[: len(counts)] @ vector
                nearest = int(cosines.argmax())
                if cosines[nearest] > least_cosine:
                    counts[nearest] += 1
                    hits += 1
            row = len(counts)
            if row == capacity:
                row = min(counts, key=counts.__getitem__)
                del counts[row]
            stored[row], counts[row] = vector, 0
            clock.append(time.perf_counter() - start)
    return np.array(clock), hits
