"""The tables behind a decision, for the report and the chapter. Each is made when it is first asked for."""

from __future__ import annotations

import math
import re
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from ...simulation.run import costs_of
from ...units import cosine_of, distance_of
from ..closeness import pooled
from .replays import Hits, Replays, Setup
from .sizing import capacities, lead
from .summary import duration, entries

if TYPE_CHECKING:
    from .advice import Advice

WARM_UP = 0.1  # of the log
_FEW_APART = 0.01  # of the requests
_EXAMPLES = 10
_EXAMPLE_TTLS = (3_600.0, 86_400.0)
_NEGATION = re.compile(r"\b(?:no|not|never|without|cannot)\b|n['\u2019]t\b")


class Tables:
    """Rates are those of the later half, unless a table says otherwise."""

    def __init__(self, advice: Advice) -> None:
        self._advice, self._replays, self._trace = advice, advice.replays, advice.trace
        self._evidence = advice.evidence
        self._examined = advice.decision.setup  # the advised cache or, failing that, the nearest miss

    def cost_saved(self, setup: Setup) -> float:
        if self._trace.costs is None:
            return math.nan
        return float(costs_of(self._trace)[self._later(setup).rows].sum())

    @cached_property
    def thresholds(self) -> pd.DataFrame:
        """A row for each threshold and period, in a cache with no limit."""
        replays, evidence = self._replays, self._evidence
        periods = {"later half": replays.later}
        if evidence and evidence.held_out:
            periods = {"earlier half": replays.earlier, **periods}
        elif evidence:
            periods = {"whole log": replays.whole}
        cosines = evidence.cosines if evidence else replays.cosines
        replays.each_threshold(cosines)
        return pd.DataFrame(
            {"cosine": cosine, "distance": distance_of(cosine), "period": name}
            | self._measured(replays.unlimited(cosine), period)
            for name, period in periods.items()
            for cosine in cosines
        )

    @cached_property
    def periods(self) -> pd.DataFrame:
        """The cold start apart from the steady state."""
        earlier, warm = self._replays.earlier, int(WARM_UP * len(self._trace))
        periods = {
            f"Warm-up (first {WARM_UP:.0%})": earlier[:warm],
            "Rest of the earlier half": earlier[warm:],
            "Later half": self._replays.later,
        }
        return pd.DataFrame(
            {"period": name, "requests": len(period)} | self._measured(self._examined, period)
            for name, period in periods.items()
            if period
        )

    @cached_property
    def savings(self) -> pd.DataFrame:
        advice, replays = self._advice, self._replays
        exact = advice.exact
        caches = {f"Exact matching, {entries(exact.capacity)}": exact} if advice.capacity else {}
        caches["Exact matching, no limit"] = replays.unlimited(None)
        if advice.safe:
            caches[f"Semantic, {entries(advice.capacity)} (advised)"] = advice.setup
            caches["Semantic, no limit"] = replays.unlimited(advice.cosine)
        else:
            caches[f"Semantic at cosine {self._examined.cosine} (not advised)"] = self._examined
        return pd.DataFrame(
            {
                "cache": name,
                "hit_rate": replays.hit_rate(setup),
                "calls_saved": len(self._later(setup).rows),
                "cost_saved": self.cost_saved(setup),
            }
            for name, setup in caches.items()
        ).dropna(axis="columns")

    @cached_property
    def expiry(self) -> pd.DataFrame | None:
        """What a TTL costs in hits, and buys in freshness."""
        times = self._trace.times
        if times is None or times.dtype.kind not in "fiu" or not (np.diff(times) >= 0).all():
            return None
        cache = self._examined
        ttls = [cache.ttl] if cache.ttl else [ttl for ttl in _EXAMPLE_TTLS if ttl < times[-1] - times[0]]
        setups = {"None": cache._replace(ttl=None, sliding=False)} | {
            f"{duration(ttl, exactly=True)}, {kind}": cache._replace(ttl=ttl, sliding=kind == "sliding")
            for ttl in ttls
            for kind in ("fixed", "sliding")
        }
        self._replays.prepare(list(setups.values()))
        rows = []
        for name, setup in setups.items():
            hits = self._later(setup)
            ages = times[hits.rows] - times[hits.served_by]
            median, oldest = map(duration, np.quantile(ages, [0.5, 1])) if len(ages) else (None, None)
            measured = self._measured(setup, self._replays.later)
            rates = {column: measured[column] for column in ("hit_rate", "false_hit_rate")}
            rows.append({"TTL": name, **rates, "median_age": median, "oldest_answer": oldest})
        return pd.DataFrame(rows)

    @cached_property
    def scopes(self) -> pd.DataFrame | None:
        """What keeping requests apart costs in hits. A few blind spots are not worth its second graph."""
        trace = self._trace
        scopes = 1 if trace.scopes is None else len(pd.unique(trace.scopes))
        together = np.bincount(trace.points.partitions[trace.point_ids]).max()
        if scopes == 1 and together > (1 - _FEW_APART) * len(trace):
            return None
        ways = [("Kept apart", scopes, self._replays), ("All in one pool", 1, Replays(pooled(trace)))]
        return pd.DataFrame(
            {
                "requests": name,
                "scopes": count,
                "hit_rate": replays.hit_rate(self._examined),
                "exact_hit_rate": replays.hit_rate(self._examined._replace(cosine=None, policy="Exact")),
            }
            for name, count, replays in ways
        )

    @cached_property
    def sizes(self) -> pd.DataFrame | None:
        """The advised policy at each capacity."""
        advice = self._advice
        if advice.capacity is None:
            return None
        sizes = sorted({*capacities(self._replays, advice.cosine), advice.capacity})
        setups = [advice.setup._replace(capacity=size) for size in sizes]
        self._replays.prepare(setups)
        return pd.DataFrame(
            {"capacity": setup.capacity, "megabytes": advice.bytes_of(setup) / 1e6}
            | self._measured(setup, self._replays.later)
            for setup in setups
        )

    @cached_property
    def policies(self) -> pd.DataFrame | None:
        """Each policy against the advised one, at the advised capacity."""
        advice, rows = self._advice, []
        for name in advice.policies if advice.safe else ():
            setup = advice.setup._replace(policy=name)
            gap, noise = lead(self._replays, setup, advice.setup)
            verdict = "within noise" if abs(gap) <= noise else "better" if gap > 0 else "worse"
            rows.append(
                {
                    "policy": name,
                    "hit_rate": self._replays.hit_rate(setup),
                    "points_ahead": 100 * gap,
                    "noise": 100 * noise,
                    "false_hit_rate": advice.rate(setup, self._replays.later).rate,
                    "verdict": "advised" if name == advice.policy else verdict,
                }
            )
        return pd.DataFrame(rows) if rows else None

    @cached_property
    def riskiest(self) -> pd.DataFrame | None:
        """False hits, commonest and then nearest first. With no evidence, the likeliest suspects."""
        pairs = self._pairs
        if pairs is None or self._evidence:
            return None if pairs is None else pairs.head(_EXAMPLES)
        why = [_suspicion(*pair) for pair in zip(pairs["query"], pairs["cached_query"], strict=True)]
        pairs = pairs.assign(why=why).sort_values("cosine", kind="stable")
        suspects = pairs[pairs["why"] != ""].sort_values("hits", ascending=False, kind="stable")
        return pd.concat([suspects, pairs[pairs["why"] == ""].assign(why="farthest")]).head(_EXAMPLES)

    @cached_property
    def worst_entries(self) -> pd.DataFrame | None:
        """The entries behind most false hits."""
        if self._pairs is None or not self._evidence:
            return None
        by_entry = self._pairs.groupby("cached_query", sort=False)["hits"]
        worst = by_entry.agg(false_hits="sum", queries="size")
        worst["share"] = worst["false_hits"] / worst["false_hits"].sum()
        return worst.nlargest(_EXAMPLES // 2, "false_hits").reset_index()

    @cached_property
    def _pairs(self) -> pd.DataFrame | None:
        hits = self._replays.hits(self._examined)
        hits = self._evidence.mistakes(hits) if self._evidence else hits.inexact()
        if self._trace.texts is None or not len(hits.rows):
            return None
        texts = np.array(self._trace.texts, object)
        pairs = pd.DataFrame({"query": texts[hits.rows], "cached_query": texts[hits.served_by]})
        pairs["cosine"] = [cosine_of(distance) for distance in hits.distances.tolist()]
        pairs = pairs.groupby(["query", "cached_query"])["cosine"].agg(cosine="first", hits="size")
        return pairs.sort_values(["hits", "cosine"], ascending=False).reset_index()

    def _later(self, setup: Setup) -> Hits:
        return self._replays.hits(setup).during(self._replays.later)

    def _measured(self, setup: Setup, period: range) -> dict[str, Any]:
        hits, rate = self._replays.hits(setup).during(period), self._advice.rate(setup, period)
        return {
            "hit_rate": len(hits.rows) / len(period),
            "inexact_hits": int(hits.semantic.sum()),
            "false_hit_rate": rate.rate,
            "low": rate.low if rate.queries else math.nan,
            "high": rate.high if rate.queries else math.nan,
            "false_share_of_all_hits": self._evidence.rate_over_all(hits) if self._evidence else math.nan,
        }


def _suspicion(query: str, cached_query: str) -> str:
    """Differences that embedders are known to overlook. The words are English."""
    one, other = query.lower(), cached_query.lower()
    ours, theirs = ((re.findall(r"\d+", text), len(_NEGATION.findall(text))) for text in (one, other))
    if ours != theirs:
        return "a number or a negation differs"
    words, others = re.findall(r"\w+", one), re.findall(r"\w+", other)
    return "the same words in another order" if words != others and sorted(words) == sorted(others) else ""
