"""Exact VOPT: a schedule with the most hits, found by an integer program. For small traces."""

import math
import time
from dataclasses import dataclass, replace
from numbers import Real
from threading import current_thread, main_thread

import numpy as np
from joblib import Parallel, delayed
from scipy import sparse
from scipy.optimize import Bounds, LinearConstraint, milp

from ..errors import SemcacheError, TooLargeError
from ..policies.base import RankedPolicy, Setting
from ..policies.future import Future
from ..policies.queues import NONE
from ..policies.registry import PolicyChoice, policy
from ..policies.request import Request
from ..units import no_bare_threshold, resolve_distance
from ..workloads.trace import Trace
from .bound import upper_bound
from .run import Plan, Run
from .simulate import checked_trace, execute

MOST_SPANS = 50_000  # with more, the solver overruns its time limit before it has begun to search


@dataclass(frozen=True, repr=False)
class Optimum:
    """The best schedule that was found, as the engine replayed it, and the most hits that any could have."""

    run: Run
    upper_bound: int

    @property
    def hits(self) -> int:
        return self.run.hits

    @property
    def hit_rate(self) -> float:
        return self.run.hit_rate

    @property
    def gap(self) -> int:
        """How many more hits a better schedule might have. Zero proves that this one is VOPT."""
        return self.upper_bound - self.hits

    def __repr__(self) -> str:
        hits = f"between {self.hits:,} and {self.upper_bound:,}" if self.gap else f"exactly {self.hits:,}"
        return f"<VOPT on {self.run.plan.trace.origin.title}: {hits} hits in {self.run.requests:,}>"


@no_bare_threshold
def vopt(
    trace: Trace,
    *,
    capacity: int,
    distance: float | None = None,
    cosine: float | None = None,
    admit: str = "miss",
    time_limit: float = 60.0,
) -> Optimum:
    """Find a schedule with the most hits, evicting only to make room. The arguments are `simulate`'s.

    If `time_limit` seconds do not prove one optimal, the result's `gap` says what is left open.
    """
    threshold = resolve_distance(distance, cosine, checked_trace(trace).normalized)
    if not (isinstance(time_limit, Real) and time_limit > 0):
        raise SemcacheError(f"time_limit must be a positive number of seconds, not {time_limit!r}.")
    plan = Plan(trace, policy("DiscountedCover"), threshold, capacity, admit)
    _require_few_pairs(trace, threshold)
    best = Optimum(_replay(plan), upper_bound(plan))
    deadline = time.monotonic() + time_limit
    # Evicting at will makes a far smaller program, and is no advantage unless it forces a useful miss.
    for evict_at_will in (True, False) if admit == "miss" else (True,):
        if best.gap and (seconds := deadline - time.monotonic()) > 0:
            best = solve(plan, best, evict_at_will, seconds)
    return best


def _require_few_pairs(trace: Trace, distance: float) -> None:
    """Count in ever longer beginnings of the trace, so that a long one is refused without its graph."""
    fitting = math.isqrt(2 * MOST_SPANS)
    while fitting < len(trace):
        beginning = trace if 2 * fitting >= len(trace) else trace[: 2 * fitting]
        future = Future.of(beginning, distance)
        if (future.counts @ future.degrees - len(beginning)) // 2 > MOST_SPANS:
            raise TooLargeError(
                f"Exact VOPT takes at most {MOST_SPANS:,} pairs of requests in range. Use the first "
                f"{fitting:,} requests, or sweep DiscountedCover and UpperBound, which bracket it."
            )
        fitting = len(beginning)


def solve(plan: Plan, known: Optimum, evict_at_will: bool, seconds: float) -> Optimum:
    """Narrow what is `known` from both sides, with one integer program."""
    future, requests = Future.of(plan.trace, plan.distance), len(plan.trace)
    last_cover = future.last_cover[future.point_ids]
    if not evict_at_will and np.maximum(last_cover - np.arange(requests), 1).sum() > MOST_SPANS:
        return known
    spans = Spans(future, evict_at_will)
    count, capacity = len(spans.entries), min(plan.capacity, requests)
    upper = np.repeat([1, 1, capacity, requests], [count, requests, requests, requests])
    program = delayed(milp)(
        np.repeat([0, -1, 0], [count, requests, 2 * requests]),
        constraints=spans.constraints(capacity, plan.admit == "miss"),
        integrality=np.arange(len(upper)) < count + requests,
        bounds=Bounds(0, upper),
        options={"time_limit": seconds, "mip_rel_gap": 0},
    )
    # The solver does not hear Ctrl-C, so the one thread that does leaves it to another process.
    [result] = Parallel(n_jobs=2 if current_thread() is main_thread() else 1, max_nbytes=None)([program])
    if result.x is None:
        return known
    held = result.x[:count] > 0.5
    leaves = np.arange(requests)
    np.maximum.at(leaves, spans.entries[held], spans.ends[held])
    run = _replay(replace(plan, policy=_Solved("VOPT", Schedule, {"leaves": leaves})))
    proved = math.floor(min(known.upper_bound, 1e-4 - result.mip_dual_bound))
    return Optimum(max(known.run, run, key=lambda each: each.hits), proved)


class Spans:
    """Stretches of time that an entry may stay for: from after one request until the lookup of a later one.

    An entry's spans follow each other from its own request to its last cover. They end at each cover or,
    if it matters exactly when an entry leaves, at every request.
    """

    def __init__(self, future: Future, evict_at_will: bool) -> None:
        self.requests, self.evict_at_will = len(future.point_ids), evict_at_will
        starts, covers = future.covers
        rows = []
        for entry, point in enumerate(future.point_ids[:-1]):
            later = covers[starts[point] : starts[point + 1]]
            later = later[later > entry]
            ends = later if evict_at_will else np.arange(entry, later.max(initial=entry + 1)) + 1
            rows.append([np.full(len(ends), entry), np.append(entry, ends)[:-1], ends, np.isin(ends, later)])
        self.entries, self.starts, self.ends, self.serves = np.hstack(rows)

    def constraints(self, capacity: int, misses_only: bool) -> list[LinearConstraint]:
        """On whether each span is held and, per request: whether it hits, the size, the stores so far."""
        count, requests = len(self.entries), self.requests
        variables = sparse.eye_array(count + 3 * requests, format="csr")
        held = variables[:count]
        hit, size, stores = (variables[count + part * requests :][:requests] for part in range(3))
        change = sparse.eye_array(requests) - sparse.eye_array(requests, k=-1)

        def total(chosen: sparse.sparray, times: np.ndarray) -> sparse.sparray:
            return sparse.eye_array(requests, format="csc")[:, times] @ chosen

        first, rest = np.flatnonzero(self.starts == self.entries), np.flatnonzero(self.starts > self.entries)
        serving = np.flatnonzero(self.serves)
        stored, cut_short = total(held[first], self.starts[first]), held[rest - 1] - held[rest]
        rules = [
            LinearConstraint(cut_short, lb=0),  # an entry that has left cannot return
            LinearConstraint(hit - total(held[serving], self.ends[serving]), ub=0),
            LinearConstraint(change @ size - total(held, self.starts) + total(held, self.ends), 0, 0),
        ]
        if misses_only:
            rules.append(LinearConstraint(stored + hit, ub=1))
            rules.append(LinearConstraint(held[serving] - hit[self.ends[serving]], ub=0))
        if not self.evict_at_will:  # an entry leaves before its last cover only for a store into a full cache
            evicted = total(cut_short, self.starts[rest])
            rules.append(LinearConstraint(change @ stores - stored, 0, 0))
            rules.append(LinearConstraint(evicted - stored, ub=0))
            rules.append(LinearConstraint(capacity * evicted + stored - stores, ub=0))
        return rules


class Schedule(RankedPolicy):
    """Follows a solution: request i stays until request `leaves[i]`, or until its room is needed."""

    clairvoyant = True

    def __init__(self, setting: Setting, leaves: np.ndarray) -> None:
        super().__init__(setting)
        assert setting.future is not None
        self.leaves, self.last_cover = leaves, setting.future.last_cover[setting.future.point_ids]
        self.due = np.full(len(leaves), NONE)  # by request: a slot that must go then, with covers still ahead

    def admits(self, request: Request) -> bool:
        return self.leaves[request.index] > request.index

    def choose_victim(self, request: Request) -> int:
        return self.ranks.lowest() if self.due[request.index] == NONE else self.due[request.index]

    def on_store(self, request: Request, slot: int) -> None:
        leaves = self.leaves[request.index]
        self.ranks.push(slot, float(leaves), 0.0)
        if leaves < self.last_cover[request.index]:
            self.due[leaves] = slot


class _Solved(PolicyChoice):
    def __str__(self) -> str:
        return self.name


def _replay(plan: Plan) -> Run:
    return execute(plan, lambda _: Future.of(plan.trace, plan.distance).graph)
