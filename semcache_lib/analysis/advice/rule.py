"""The rule: choose a threshold on the earlier half, size the cache, then check both on the later half."""

import math
from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ..closeness import pooled
from .labels import Labels
from .marks import Marks
from .rates import Rate
from .replays import Replays, Setup
from .sizing import sized

WORTHWHILE = 0.01  # hits that are not exact repeats, as a share of the requests

Evidence = Labels | Marks


class Decision(NamedTuple):
    safe: bool | None
    reason: str  # within_budget, failed_later, over_budget, too_little_evidence, too_few_hits or unlabelled
    setup: Setup  # advised only if `safe`; otherwise the nearest miss, to show what would happen


class Rule:
    def __init__(self, replays: Replays, evidence: Evidence) -> None:
        self.replays, self.evidence = replays, evidence
        self._hits = [hits.during(evidence.chosen_on) for hits in replays.each_threshold(evidence.cosines)]

    @cached_property
    def rates(self) -> list[Rate]:
        """At each of the evidence's thresholds, in a cache with no limit."""
        return [self.evidence.rate(hits) for hits in self._hits]

    def candidates(self, budget: float) -> list[float]:
        """The thresholds that the evidence supports, with the most hits first.

        The rate is not monotone, so a strict threshold that fails rules out no looser one. Among equals the
        strictest comes first: nothing was seen in the range beyond it, so nothing there was checked.
        """
        passes, run = [rate.supports(budget) for rate in self.rates], self.evidence.neighbours
        kept = [index for index in range(run, len(passes)) if all(passes[index - run : index + 1])]
        kept.sort(key=lambda index: -len(self._hits[index].rows))
        return [self.evidence.cosines[index] for index in kept]

    def choose(self, budget: float, policies: Sequence[str], capacity: int | None = None) -> Setup | None:
        """The first candidate that is still supported at its own capacity and policy."""
        for cosine in self.candidates(budget):
            setup = sized(self.replays, cosine, policies, capacity)
            if self.rate(setup, self.evidence.chosen_on).supports(budget):
                return setup
        return None

    def decide(self, budget: float, policies: Sequence[str], capacity: int | None = None) -> Decision:
        setup = self.choose(budget, policies, capacity)
        if setup is None:
            return self._declined(budget, policies, capacity)
        # There is no second choice after this check, or the later half would no longer be a test.
        later = self.rate(setup, self.replays.later)
        if later.rate <= budget:
            return Decision(True, "within_budget", setup)
        if not later.queries:
            return Decision(None, "too_little_evidence", setup)
        return Decision(False if later.low > budget else None, "failed_later", setup)

    def rate(self, setup: Setup, period: range) -> Rate:
        return self.evidence.rate(self.replays.hits(setup).during(period))

    def holds(self, setup: Setup, budget: float) -> bool:
        """Whether the advised threshold is also within the budget under another policy, size or TTL."""
        high = min(self.rate(setup, period).high for period in (self.evidence.chosen_on, self.replays.whole))
        return high <= budget and self.rate(setup, self.replays.later).rate <= budget

    def unguarded_rate(self, setup: Setup) -> float:
        """On the later half, in a cache that has scopes but lets hits cross conversations and blind spots.

        NaN if none would cross. Nobody has marked those that do, so without labels they count as false.
        """
        trace, later = self.replays.trace, self.replays.later
        partitions = trace.points.partitions[trace.point_ids]
        if len(set(partitions)) == (1 if trace.scopes is None else len(set(trace.scopes))):
            return math.nan
        hits = Replays(pooled(trace, keep_scopes=True)).hits(setup).during(later)
        crossed = partitions[hits.rows] != partitions[hits.served_by]
        if not crossed.any():
            return math.nan
        if isinstance(self.evidence, Labels):
            wrong = self.evidence.wrong(hits)
        else:
            wrong = np.where(crossed, 1, self.rate(setup, later).rate)
        return float(wrong[crossed | hits.semantic].mean())

    def _declined(self, budget: float, policies: Sequence[str], capacity: int | None) -> Decision:
        """Unsafe only if every threshold that would be worth having is shown to be over the budget."""
        enough = WORTHWHILE * len(self.evidence.chosen_on)
        worthwhile = {
            cosine: rate
            for cosine, rate, hits in zip(self.evidence.cosines, self.rates, self._hits, strict=True)
            if hits.semantic.sum() >= enough
        }
        if not worthwhile:
            return Decision(None, "too_few_hits", self.replays.unlimited(self.evidence.cosines[-1]))
        closest = min(
            worthwhile, key=lambda cosine: (worthwhile[cosine].high, not worthwhile[cosine].queries)
        )
        setup = self.replays.unlimited(closest)
        if capacity:
            setup = sized(self.replays, closest, policies, capacity)
        if all(rate.low > budget for rate in worthwhile.values()):
            return Decision(False, "over_budget", setup)
        return Decision(None, "too_little_evidence", setup)
