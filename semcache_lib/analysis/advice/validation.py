"""The rule on trial: its choices on shuffles of a labelled trace, scored on the half that it did not see."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from ...workloads.trace import Trace
from .labels import Labels
from .marks import Marks
from .rates import OVERSHOOT
from .replays import Replays, Setup
from .rule import Rule
from .sizing import POLICIES


def trial(trace: Trace, seed: int, budgets: Sequence[float], marked: bool = False) -> pd.DataFrame:
    """One shuffle: a row for each budget and way of choosing, with no cosine where that way declines.

    These are the choices before `advise` checks them on the later half, which would hide every failure.
    With `marked`, the labels also stand in for a person who marks the sheet, and for a judge.
    """
    replays = Replays(trace.shuffled(seed))
    labels = Labels(replays)
    rule = Rule(replays, labels)

    def scored(setup: Setup | None) -> dict[str, Any]:
        if setup is None:
            return {"hits": 0}
        hits = replays.hits(setup).during(replays.later)
        wrong = labels.wrong(hits.inexact())
        score = {"hits": len(hits.rows), "false_hit_rate": wrong.mean() if len(wrong) else 0.0}
        return {"cosine": setup.cosine, "capacity": setup.capacity} | score

    hindsight = [scored(replays.unlimited(cosine)) for cosine in replays.cosines]
    best_f1 = replays.unlimited(_best_f1(replays, labels))
    rows = []
    for budget in budgets:
        choices = {
            "rule, no limit": _unlimited_choice(rule, budget),
            "rule, advised capacity": rule.choose(budget, POLICIES),
            "best F1": best_f1,
        }
        if marked:
            choices |= _by_marks(replays, budget)
        best = max((run["hits"] for run in hindsight if run["false_hit_rate"] <= budget), default=0)
        cell = {"workload": trace.name, "seed": seed, "budget": budget, "best_safe_hits": best}
        rows += [cell | {"method": method} | scored(setup) for method, setup in choices.items()]
    return pd.DataFrame(rows)


def scorecard(trials: pd.DataFrame) -> pd.DataFrame:
    """A row for each workload, budget and method. Declining is within the budget, and keeps no hits."""
    trials = trials.assign(
        declined=trials["cosine"].isna(),
        within=~(trials["false_hit_rate"] > trials["budget"]),
        ratio=trials["false_hit_rate"] / trials["budget"],
        kept=trials["hits"] / trials["best_safe_hits"].replace(0, np.nan),
    )
    card = trials.groupby(["method", "workload", "budget"], sort=False).agg(
        runs=("seed", "size"),
        declined=("declined", "mean"),
        within_budget=("within", "mean"),
        worst_ratio=("ratio", "max"),
        hits_kept=("kept", "mean"),
        median_cosine=("cosine", "median"),
        mean_false_hit_rate=("false_hit_rate", "mean"),
    )
    card["safety_met"] = (card["within_budget"] >= 0.9) & ~(card["worst_ratio"] > OVERSHOOT)
    return card.reset_index()


def _best_f1(replays: Replays, labels: Labels) -> float:
    """On the earlier half. A request should hit if one with its label came before it."""
    should_hit = replays.trace.requests["label"][: len(replays.earlier)].duplicated().sum()
    earlier = [hits.during(replays.earlier) for hits in replays.each_threshold(replays.cosines)]
    scores = [2 * (~labels.wrong(hits)).sum() / max(1, len(hits.rows) + should_hit) for hits in earlier]
    return replays.cosines[int(np.argmax(scores))]


def _by_marks(replays: Replays, budget: float) -> dict[str, Setup | None]:
    label_of = dict(zip(replays.trace.requests["text"], replays.trace.requests["label"], strict=True))
    marks = Marks(replays)

    def judge(query: str, cached_query: str, _: str | None) -> bool:
        return bool(label_of[query] == label_of[cached_query])

    sheet = marks.sample(budget).itertuples()
    marks.accept({row.pair: judge(row.query, row.cached_query, None) for row in sheet})
    by_sheet = _unlimited_choice(Rule(replays, marks), budget)
    marks.ask(judge, budget, None)
    return {"sheet, no limit": by_sheet, "judge, no limit": _unlimited_choice(Rule(replays, marks), budget)}


def _unlimited_choice(rule: Rule, budget: float) -> Setup | None:
    return next(map(rule.replays.unlimited, rule.candidates(budget)), None)
