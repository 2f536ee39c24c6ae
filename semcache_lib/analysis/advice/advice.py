"""`advise`, and what it returns."""

import json
import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from numbers import Real
from pathlib import Path
from typing import Any

import pandas as pd

from ...errors import SemcacheError, whole_number
from ...policies.registry import policy
from ...simulation.expiry import check_ttl
from ...storage import atomic_path
from ...units import distance_of
from ...workloads.load import load
from ..footprint import footprint
from . import products, sheet, summary
from .labels import Labels
from .marks import Judge, Marks
from .rates import Rate
from .replays import Replays, Setup
from .rule import Decision, Rule
from .sizing import POLICIES, sized
from .tables import Tables

FORMAT_VERSION = 1
_ASSUMED_ANSWER_BYTES = 2_000
_COMMON_COSINE = 0.9  # RedisVL's default: the example, where there is no evidence to choose by
_SECONDS = {"": 1, "s": 1, "m": 60, "min": 60, "h": 3_600, "d": 86_400, "w": 604_800}


def advise(
    source: Any,
    *,
    max_false_hits: float | str = 0.02,
    marks: str | Path | pd.DataFrame | None = None,
    judge: Judge | None = None,
    pairs: int | None = None,
    ttl: float | str | None = None,
    sliding: bool = False,
    capacity: int | None = None,
    policies: Sequence[str] | None = None,
    **reading: Any,
) -> "Advice":
    """Whether a semantic cache is safe for a log, and with which threshold, capacity and policy.

    `source` and `reading` are as for `load`. `max_false_hits` is a share of the hits whose text is not
    identical. The evidence is a marked sheet (`marks`), or `judge(query, cached_query, response)`, which
    returns whether the response would do, or else the log's labels. With none, no threshold is advised.
    `pairs` is the size of the sample in each band of distance. `ttl` is seconds, or a string such as "1h".
    """
    budget, seconds, names = _budget(max_false_hits), _seconds(ttl), _policies(policies)
    capacity = None if capacity is None else whole_number("capacity", capacity)
    pairs = None if pairs is None else whole_number("pairs", pairs)
    if sliding and seconds is None:
        raise SemcacheError("Only a TTL can slide. Give a ttl too.")
    if judge is not None and (marks is not None or not callable(judge)):
        raise SemcacheError(
            "judge must be a function of (query, cached_query, response), and excludes marks."
        )
    right = None if marks is None else sheet.read_marks(marks)

    trace = load(source, **reading)
    if not trace.normalized:
        raise SemcacheError("Advice is in cosines, which need unit vectors. Leave out normalize=False.")
    if len(trace) < 2:
        raise SemcacheError(f"{trace.name} has one request, so nothing could hit. Give a longer log.")
    if seconds is not None:
        check_ttl(seconds, trace.times)
    replays = Replays(trace, seconds, bool(sliding))

    evidence: Labels | Marks
    if judge is not None:
        evidence = Marks(replays)
        evidence.ask(judge, budget, pairs)
    elif right is not None:
        evidence = Marks(replays)
        evidence.accept(right)
    elif trace.labels is not None:
        evidence = Labels(replays)
    else:
        example = replays.unlimited(min(replays.cosines, key=lambda cosine: abs(cosine - _COMMON_COSINE)))
        return Advice(replays, None, Decision(None, "unlabelled", example), budget, names, capacity, pairs)
    rule = Rule(replays, evidence)
    return Advice(replays, rule, rule.decide(budget, names, capacity), budget, names, capacity, pairs)


@dataclass(repr=False)
class Advice:
    """A decision. Rates are those of the log's later half. Unless `safe`, the advice is exact matching."""

    replays: Replays
    rule: Rule | None
    decision: Decision
    budget: float
    policies: Sequence[str]
    given_capacity: int | None
    pairs: int | None

    def __post_init__(self) -> None:
        self.trace, self.safe = self.replays.trace, self.decision.safe
        self.evidence = self.rule.evidence if self.rule else None
        exact = sized(self.replays, None, ["Exact"], self.given_capacity)
        self.setup = self.decision.setup if self.safe else exact
        # A few entries may do for a semantic cache, where exact matching needs many to be a fair rival.
        self.exact = exact._replace(capacity=max(exact.capacity or 0, self.setup.capacity or 0))
        self.cosine = self.setup.cosine
        self.distance = None if self.cosine is None else distance_of(self.cosine)
        self.hit_rate, self.exact_hit_rate = map(self.replays.hit_rate, (self.setup, self.exact))
        self.policy: str | None = self.setup.policy if self.hit_rate else None
        self.capacity: int | None = self.setup.capacity if self.hit_rate else None
        self.false_hits = self.rate(self.setup, self.replays.later)
        self.false_hit_rate = self.false_hits.rate if self.safe else None
        responses = self.trace.requests.get("response", [])
        sizes = [len(text.encode()) for text in responses if isinstance(text, str) and text]
        self.has_responses = bool(sizes)
        self.answer_bytes = round(sum(sizes) / len(sizes)) if sizes else _ASSUMED_ANSWER_BYTES
        self.tables = Tables(self)

    def rate(self, setup: Setup, period: range) -> Rate:
        return self.rule.rate(setup, period) if self.rule else Rate()

    def bytes_of(self, setup: Setup) -> int:
        capacity = setup.capacity or self.replays.most_entries(setup)
        dimensions = self.trace.points.vectors.shape[1]
        return footprint(setup.policy, capacity, dimensions=dimensions, answer_bytes=self.answer_bytes).total

    @cached_property
    def summary(self) -> list[str]:
        """The decision in five lines."""
        return summary.five_lines(self)

    @cached_property
    def settings(self) -> list[products.Settings]:
        """What to paste into each product. Empty unless `safe`."""
        if not (self.safe and self.rule):
            return []
        needs_guard = self.unguarded_false_hit_rate > self.budget
        given = self.rule, self.setup, self.budget, self.policies, needs_guard
        return [products.settings(product, *given) for product in products.PRODUCTS]

    @cached_property
    def unguarded_false_hit_rate(self) -> float:
        """What the advised threshold would do in a product with no guard. NaN if that makes no difference."""
        return self.rule.unguarded_rate(self.setup) if self.safe and self.rule else math.nan

    @property
    def notes(self) -> list[str]:
        return [*self.trace.origin.notes, *(self.evidence.notes if self.evidence else ())]

    @cached_property
    def sample(self) -> pd.DataFrame:
        """The hit pairs to mark, with any marks so far."""
        marks = self.evidence if isinstance(self.evidence, Marks) else Marks(self.replays)
        return marks.sample(self.budget, self.pairs)

    def write_sheet(self, path: str | Path) -> Path:
        """Write `sample` as CSV. A file with marks is never replaced, so use the path that is returned."""
        return sheet.write_sheet(self.sample, Path(path))

    def write_report(
        self, path: str | Path, *, show_text: bool = True, sheet: str | Path | None = None
    ) -> None:
        """Write one HTML file. Without `show_text` it holds no query, response or label."""
        from ...views.advice_report import report_html

        _write(path, report_html(self, show_text, Path(sheet).name if sheet else None))

    def write_json(self, path: str | Path) -> None:
        _write(path, json.dumps(self.to_dict(), indent=1, allow_nan=False) + "\n")

    def to_dict(self) -> dict[str, Any]:
        """The decision, with no queries."""
        evidence, later = self.evidence, self.replays.later
        hits, whole = self.replays.hits(self.setup), len(self.trace)
        examined = self.decision.setup
        values = {
            "format_version": FORMAT_VERSION,
            "workload": self.trace.name,
            "synthetic": self.trace.origin.synthetic,
            "model": self.trace.origin.model,
            "precision": self.trace.origin.precision,
            "requests": whole,
            "later_requests": len(later),
            "max_false_hits": self.budget,
            "evidence": evidence and evidence.source,
            "safe": self.safe,
            "reason": self.decision.reason,
            "cosine": self.cosine,
            "distance": self.distance,
            "capacity": self.capacity,
            "policy": self.policy,
            "ttl": self.setup.ttl,
            "sliding": self.setup.sliding,
            "bytes": self.capacity and self.bytes_of(self.setup),
            "hit_rate": self.hit_rate,
            "exact_hit_rate": self.exact_hit_rate,
            "exact_capacity": self.exact.capacity,
            "whole_log_hit_rate": len(hits.rows) / whole,
            "whole_log_exact_hit_rate": len(self.replays.hits(self.exact).rows) / whole,
            "false_hit_rate": self.false_hit_rate,
            "false_hit_bounds": [self.false_hits.low, self.false_hits.high] if self.safe else None,
            "false_share_of_all_hits": evidence and evidence.rate_over_all(hits.during(later)),
            "unguarded_false_hit_rate": self.unguarded_false_hit_rate,
            "cost_saved": self.tables.cost_saved(self.setup),
            "exact_cost_saved": self.tables.cost_saved(self.exact),
            "rejected_cosine": None if self.safe or not evidence else examined.cosine,
            "rejected_false_hit_rate": None if self.safe else self.rate(examined, later).rate,
            "settings": {each.product: each.values for each in self.settings if each.code},
            "summary": self.summary,
            "notes": self.notes,
        }
        return {key: None if isinstance(x, float) and math.isnan(x) else x for key, x in values.items()}

    def __repr__(self) -> str:
        return "\n".join(self.summary)


def _write(path: str | Path, text: str) -> None:
    with atomic_path(Path(path)) as scratch:
        scratch.write_text(text, "utf-8")


def _budget(given: float | str) -> float:
    share: Any = given
    if isinstance(given, str) and (match := re.fullmatch(r"(\d*\.?\d+(?:e-\d+)?) ?(%?)", given.strip())):
        share = float(match[1]) / (100 if match[2] else 1)
    if not isinstance(share, Real) or not 1e-6 <= float(share) < 0.5:
        raise SemcacheError(
            f"The budget for false hits must be above 0 and below 50%, as in 0.02 or 2%, not {given!r}."
        )
    return float(share)


def _seconds(ttl: float | str | None) -> float | None:
    if not isinstance(ttl, str):
        return ttl
    match = re.fullmatch(r"(\d*\.?\d+) ?([a-z]*)", ttl.strip())
    if not match or match[2] not in _SECONDS or not float(match[1]):
        raise SemcacheError(f"Cannot read the TTL {ttl!r}. Write it as 90s, 30m, 1h, 7d or 2w.")
    return float(match[1]) * _SECONDS[match[2]]


def _policies(given: Sequence[str] | None) -> list[str]:
    choices = [policy(name) for name in ([given] if isinstance(given, str) else given or POLICIES)]
    for choice in choices:
        if choice.kind.clairvoyant or choice.kind.unbounded or choice.kind.exact:
            raise SemcacheError(
                f"{choice} cannot run a semantic cache of a fixed size. Name an online policy."
            )
    return list(dict.fromkeys(map(str, choices)))
