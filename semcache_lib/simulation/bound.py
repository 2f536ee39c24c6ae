"""A certified upper bound on the hits of any schedule, by Lagrangian relaxation.

Let each request offer a reward between 0 and 1 to every resident that covers it, and keep the rest for
itself. Lift the capacity, and charge a rent for each step in the cache instead. Each point then plans
alone, and whatever the rewards and rents, no real schedule has more hits than

    the rewards not offered + capacity * all the rents + every point's greatest profit.

Where only misses are stored, a stored request did not hit, so it hands back the part that it kept.
The search for rewards and rents decides only how tight the bound is, never whether it holds.
"""

import numpy as np
from numba import njit

from ..errors import CannotRunError
from ..machine import checkpoint
from ..memory import within_memory
from ..policies.future import Future
from .run import Plan

_HIT = 2**30  # amounts are whole multiples of 1 / _HIT hits, so that no rounding can break the bound
_MOST_STEPS, _FEWEST_STEPS = 300, 60
_WORK = 1.5e9  # covers read over all the steps, which a dense trace spreads over fewer


@within_memory()
def upper_bound(plan: Plan) -> int:
    """No cache with this plan's trace, distance, capacity and admission has more hits."""
    if plan.batch_size > 1:
        raise CannotRunError("UpperBound holds for single requests, not for batches. Use batch_size=1.")
    future = Future.of(plan.trace, plan.distance, covers=True)
    requests, capacity = len(plan.trace), min(plan.capacity, len(plan.trace))
    best = int(np.count_nonzero(future.previous_cover >= 0))  # the hits of a cache that keeps everything
    if plan.admit == "always" and _ample_capacity(future) <= capacity:
        return best

    relaxation = Relaxation(future, capacity, plan.admit == "miss")
    prices = np.empty((2, requests))  # a row of rewards and a row of rents
    prices[0], prices[1] = np.maximum(future.degrees[future.point_ids] / 2, 1) ** -0.5, 1 / (8 * capacity)
    velocity = np.zeros_like(prices)
    steps = int(np.clip(_WORK / len(future.covers[1]), _FEWEST_STEPS, _MOST_STEPS))
    for stride in np.geomspace(2, 0.02, steps):
        checkpoint()
        value, slopes = relaxation.solve(*prices)
        best = min(best, value)
        _descend(prices.ravel(), velocity.ravel(), slopes.ravel(), stride)
    return best


def _ample_capacity(future: Future) -> int:
    """The room to serve every request that can hit from the latest one in range before it."""
    times, served = np.arange(len(future.point_ids)), np.flatnonzero(future.previous_cover >= 0)
    leaves = times.copy()
    np.maximum.at(leaves, future.previous_cover[served], served)
    return int(np.cumsum(1 - np.bincount(leaves)).max())


@njit(cache=True, nogil=True, error_model="numpy")
def _descend(prices: np.ndarray, velocity: np.ndarray, slopes: np.ndarray, stride: float) -> None:
    """A subgradient step with momentum. It scales each price, since they span orders of magnitude."""
    for place in range(len(prices)):
        velocity[place] += 0.3 * (max(-1.0, min(slopes[place], 3.0)) - velocity[place])
        step = stride * velocity[place]
        prices[place] = max(1e-9, min(prices[place] * (1 + max(0.0, -step)) / (1 + max(0.0, step)), 1.0))


class Relaxation:
    def __init__(self, future: Future, capacity: int, misses_only: bool) -> None:
        self.point_ids, self.capacity, self.misses_only = future.point_ids, capacity, misses_only
        starts, self.covers = future.covers
        self.starts, self.ends = _own_first_requests(self.point_ids, starts, self.covers), starts[1:]

    def solve(self, rewards: np.ndarray, rents: np.ndarray) -> tuple[int, np.ndarray]:
        """The bound that these give, and its slope in each reward and, per slot, in each rent."""
        offered = (rewards * _HIT).astype(np.int64)
        kept = _HIT - offered
        rent_before = np.append(0, np.cumsum((rents * _HIT).astype(np.int64)))
        profit, slopes = _plan_alone(
            self.point_ids, self.starts, self.ends, self.covers, offered, self.misses_only, rent_before
        )
        slopes[0] -= 1
        slopes[1] = 1 - np.cumsum(slopes[1]) * (1 / self.capacity)
        return (int(kept.sum()) + self.capacity * int(rent_before[-1]) + profit) // _HIT, slopes


@njit(cache=True, nogil=True)
def _own_first_requests(point_ids: np.ndarray, starts: np.ndarray, covers: np.ndarray) -> np.ndarray:
    """Where each point is first requested among its covers. Those before do not matter."""
    places = starts[:-1].copy()
    for point in range(len(places)):
        while point_ids[covers[places[point]]] != point:
            places[point] += 1
    return places


@njit(cache=True, nogil=True)
def _plan_alone(
    point_ids: np.ndarray,
    starts: np.ndarray,
    ends: np.ndarray,
    covers: np.ndarray,
    rewards: np.ndarray,
    misses_only: bool,
    rent_before: np.ndarray,
) -> tuple[int, np.ndarray]:
    """The points' greatest profits in all. Per request: the claims on it, and the change in residents."""
    tally = np.zeros((2, len(point_ids)))
    claims, arrivals = tally[0], tally[1]
    worth = np.empty(len(point_ids), np.int64)  # of being in the cache just after each cover
    total = 0
    for point in range(len(starts)):
        requests = covers[starts[point] : ends[point]]
        profit, ahead = 0, -rent_before[-1]  # `ahead` is the next cover's worth, less all the rent before it
        for place in range(len(requests) - 1, -1, -1):
            request = requests[place]
            value = worth[place] = max(0, ahead + rent_before[request])
            if point_ids[request] == point:
                fee = min(value, (_HIT - rewards[request]) * misses_only)
                profit += value - fee
                value = fee  # to be in the cache already saves only the fee
            ahead = value + rewards[request] - rent_before[request]
        if not profit:
            continue
        total = min(total + profit, len(point_ids) * _HIT)  # more would bound nothing, and might overflow
        resident = False
        for place, request in enumerate(requests):
            if resident:
                claims[request] += 1
                resident = worth[place] > 0
                arrivals[request] -= not resident
            elif point_ids[request] == point and worth[place] > (_HIT - rewards[request]) * misses_only:
                resident = True
                claims[request] += misses_only
                arrivals[request] += 1
    return total, tally
