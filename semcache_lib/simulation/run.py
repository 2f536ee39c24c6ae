"""One run: what was asked for, and what happened to every request."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from ..errors import whole_number
from ..policies.base import Policy, checked_admit
from ..policies.queues import NONE
from ..policies.registry import PolicyChoice
from ..units import cosine_of
from ..workloads.trace import Trace
from .expiry import check_ttl
from .replay import Outcomes

METRICS = (
    "hits",
    "hit_rate",
    "mean_hit_distance",
    "backend_calls",
    "recall_at_k",
    "false_hit_rate",
    "cost_saved",
)


@dataclass(frozen=True)
class Plan:
    """The settings of one run."""

    trace: Trace
    policy: PolicyChoice
    distance: float
    capacity: int
    admit: str = "miss"
    batch_size: int = 1
    k: int = 1
    seed: int = 0
    ttl: float | None = None
    sliding: bool = False

    def __post_init__(self) -> None:
        checked_admit(self.admit)
        for name, least in (("capacity", 1), ("batch_size", 1), ("k", 1), ("seed", 0)):
            object.__setattr__(self, name, whole_number(name, getattr(self, name), least))
        object.__setattr__(self, "sliding", bool(self.sliding))
        if self.ttl is not None or self.sliding:
            check_ttl(self.ttl, self.trace.times)

    def to_dict(self) -> dict[str, Any]:
        return {
            "workload": self.trace.name,
            "model": self.trace.origin.model,
            "precision": self.trace.origin.precision,
            "synthetic": self.trace.origin.synthetic,
            "policy": str(self.policy),
            "admit": self.admit,
            "distance": self.distance,
            "cosine": round(cosine_of(self.distance), 12) if self.trace.normalized else math.nan,
            "capacity": self.capacity,
            "batch_size": self.batch_size,
            "k": self.k,
            "seed": self.seed,
            "ttl": math.nan if self.ttl is None else float(self.ttl),
            "sliding": self.sliding,
            "requests": len(self.trace),
        }


@dataclass(frozen=True, repr=False)
class Run:
    """The result of `simulate`."""

    plan: Plan
    outcomes: Outcomes
    policy: Policy  # as the last request left it

    @property
    def hit(self) -> np.ndarray:
        """Whether each request hit."""
        return self.outcomes.served_by != NONE

    @property
    def requests(self) -> int:
        return len(self.plan.trace)

    @property
    def hits(self) -> int:
        return int(np.count_nonzero(self.hit))

    @property
    def hit_rate(self) -> float:
        return self.hits / self.requests

    @property
    def mean_hit_distance(self) -> float:
        """The mean L2 distance to the entry that served, over the requests that hit; NaN if none did."""
        distances = self.outcomes.distance[self.hit]
        return float(distances.mean(dtype=np.float64)) if len(distances) else math.nan

    @property
    def backend_calls(self) -> int:
        """Misses, plus hits that were stored: a stored entry needs an answer of its own."""
        return int(np.count_nonzero(~self.hit | self.outcomes.stored))

    @property
    def recall_at_k(self) -> float:
        """The share of the K nearest residents that were in range, over all requests."""
        return int(self.outcomes.matches.sum()) / (self.requests * self.plan.k)

    @property
    def false_hit_rate(self) -> float:
        """Of the hits between labelled requests whose texts differ, the share whose labels do too."""
        trace, rows = self.plan.trace, np.flatnonzero(self.hit)
        servers = self.outcomes.served_by[rows]
        ours, theirs = trace.label_ids[rows], trace.label_ids[servers]
        judged = (ours >= 0) & (theirs >= 0) & (trace.exact_ids[rows] != trace.exact_ids[servers])
        return float((ours != theirs)[judged].mean()) if judged.any() else math.nan

    @property
    def cost_saved(self) -> float:
        """The cost of the requests that made no backend call; NaN if the trace has no costs."""
        trace = self.plan.trace
        return (
            math.nan
            if trace.costs is None
            else float(costs_of(trace)[self.hit & ~self.outcomes.stored].sum())
        )

    def residents(self, after: int) -> np.ndarray:
        """The requests that were in the cache once request `after` had been handled."""
        evicted_by = self.outcomes.evicted_by[: after + 1]
        return np.flatnonzero(
            self.outcomes.stored[: after + 1] & ((evicted_by == NONE) | (evicted_by > after))
        )

    def to_frame(self) -> pd.DataFrame:
        """One row per request. `served_by` and `evicted` are row numbers, or missing.

        A request that evicts several entries lists the newest of them. Entries that expired are not listed.
        """
        outcomes = self.outcomes
        evicted = np.full(self.requests, NONE)
        gone = np.flatnonzero((outcomes.evicted_by != NONE) & ~outcomes.expired)
        np.maximum.at(evicted, outcomes.evicted_by[gone], gone)
        columns = {
            "hit": self.hit,
            "served_by": pd.arrays.IntegerArray(outcomes.served_by.astype(np.int64), ~self.hit),
            "distance": outcomes.distance.astype(np.float64),
            "stored": outcomes.stored,
            "evicted": pd.arrays.IntegerArray(evicted, evicted == NONE),
        }
        return pd.DataFrame(columns).rename_axis("request")

    def to_dict(self) -> dict[str, Any]:
        """Its row in a sweep's table."""
        return self.plan.to_dict() | {metric: getattr(self, metric) for metric in METRICS}

    def __repr__(self) -> str:
        plan = self.plan
        return (
            f"<Run of {plan.policy} on {plan.trace.origin.title}, distance {plan.distance:.3g}, "
            f"capacity {plan.capacity:,}: {self.hits:,} hits in {self.requests:,} ({self.hit_rate:.1%})>"
        )


def costs_of(trace: Trace) -> np.ndarray:
    """Each request's cost: the mean of the others where it is missing, and 1 where all are."""
    costs = np.full(len(trace), np.nan) if trace.costs is None else trace.costs.astype(np.float64)
    known = np.isfinite(costs)
    return np.where(known, costs, costs[known].mean() if known.any() else 1.0)
