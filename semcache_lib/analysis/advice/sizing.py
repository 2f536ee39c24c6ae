"""How large a cache, and which policy. Neither choice reads a label."""

import math
from bisect import bisect_left
from collections.abc import Sequence

import numpy as np
from scipy.special import stdtrit

from .replays import Replays, Setup

POLICIES = ("LRU", "LFU", "FIFO", "Random", "SphereLFU")  # in order of preference, where hits are alike
KEPT = 0.95  # of the hits of a cache with no limit
_SHARES = (0.01, 0.02, 0.04, 0.08, 0.125, 0.1875, 0.25, 0.375, 0.5, 0.625, 0.75, 0.875, 1)
_BLOCKS = 20
_CONFIDENCE = 0.99  # higher than usual, since several policies are compared


def capacities(replays: Replays, cosine: float | None) -> list[int]:
    """Round numbers, up to all that a cache with no limit ever holds."""
    most = replays.most_entries(replays.unlimited(cosine))
    return sorted({_rounded_up(share * most) for share in _SHARES})


def sized(replays: Replays, cosine: float | None, policies: Sequence[str], capacity: int | None) -> Setup:
    """The best policy at `capacity` or, given none, at the smallest that keeps nearly all of the hits."""
    unlimited = replays.unlimited(cosine)

    def best_at(size: int) -> Setup:
        return _preferred(replays, [unlimited._replace(policy=name, capacity=size) for name in policies])

    if capacity is None:
        sizes, wanted = capacities(replays, cosine), KEPT * replays.hit_rate(unlimited)
        if cosine is not None:  # and it must not lose to exact matching for want of room
            wanted = max(wanted, replays.hit_rate(replays.unlimited(None)))
        capacity = sizes[bisect_left(sizes[:-1], wanted, key=lambda size: replays.hit_rate(best_at(size)))]
    return best_at(capacity)


def lead(replays: Replays, one: Setup, other: Setup) -> tuple[float, float]:
    """How far one hit rate is above another on the later half, and the most that noise would explain.

    Neighbouring requests are alike, so the noise is measured between long stretches of them.
    """
    later = replays.later
    edges = np.linspace(later.start, later.stop, min(_BLOCKS, len(later)) + 1).astype(int)
    ours, theirs = (np.diff(np.searchsorted(replays.hits(setup).rows, edges)) for setup in (one, other))
    gaps = (ours - theirs) * len(ours) / len(later)
    if len(gaps) < 2:
        return float(gaps.mean()), math.inf
    error = gaps.std(ddof=1) / math.sqrt(len(gaps))
    return float(gaps.mean()), float(stdtrit(len(gaps) - 1, (1 + _CONFIDENCE) / 2) * error)


def _preferred(replays: Replays, setups: list[Setup]) -> Setup:
    """The first that the best does not beat by more than noise."""
    replays.prepare(setups)
    best = max(setups, key=replays.hit_rate)
    leads = (lead(replays, best, setup) for setup in setups)
    return next(setup for setup, (gap, noise) in zip(setups, leads, strict=True) if gap <= noise)


def _rounded_up(entries: float) -> int:
    """To two significant digits."""
    unit = 10 ** max(0, len(str(math.ceil(entries))) - 2)
    return unit * math.ceil(entries / unit)
