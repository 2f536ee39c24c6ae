"""How advice's tables and curves are shown, in the report and in the chapter alike."""

from typing import Any

import pandas as pd
import plotly.graph_objects as go

from ..analysis.advice.advice import Advice
from . import style

_SHARES = ("exact_hit_rate", "low", "high", "false_share_of_all_hits", "share")
FORMATS = dict.fromkeys(_SHARES, ".1%") | {
    "cost_saved": ",.2f",
    "megabytes": ",.2f",
    "points_ahead": "+.2f",
    "noise": ".2f",
}
_WITH_QUERIES = ("riskiest", "worst_entries")
_CAPTIONS = {
    "periods": "A cache starts empty, so its first hits are no guide to the rest. This is {cache}.",
    "riskiest": "{risky}",
    "worst_entries": "The entries behind most of those false hits, and the distinct queries each misled.",
    "savings": "What each cache saves on the later half. The cost of embedding and storage is not taken off.",
    "scopes": "What it costs to keep apart scopes, conversations and text that the model cannot see, for "
    "{cache}. One pool would give one user another's answers.",
    "expiry": "What a time to live costs, and the age of the answers served, for {cache}. "
    "Hits renew a sliding TTL, so it does not bound their age.",
    "sizes": "{policy} at each capacity, on the later half. Bytes count answers ({answers}){vectors} and "
    "the policy's records, but not the queries or a product's overhead.",
    "policies": "Each policy at the advised capacity. A lead smaller than the noise could be chance. "
    "Both are in percentage points of hit rate.",
}


def captioned(advice: Advice, name: str, show_text: bool) -> tuple[pd.DataFrame, str] | None:
    """One of `advice.tables` less its empty columns, unless it does not apply or may not be shown."""
    rows = getattr(advice.tables, name) if show_text or name not in _WITH_QUERIES else None
    if rows is None:
        return None
    cache = f"the cache at cosine {advice.decision.setup.cosine}"
    cache += "" if advice.safe else ", which is not advised"
    if advice.evidence is None:
        risky = f"Hits to check first, from {cache}. Nobody has judged them."
    elif advice.evidence.source == "labels":
        risky = f"False hits over the whole log, commonest and then nearest first, from {cache}. "
        risky += "If they look right to you, the labels are too strict: mark a sheet instead."
    else:
        risky = "The sampled hits that were marked wrong, in any band."
    if name == "sizes":
        rows = rows[["capacity", "megabytes", "hit_rate", "false_hit_rate"]]
    size = advice.answer_bytes
    answers = f"{size:,} bytes each, " + ("the log's mean" if advice.has_responses else "assumed")
    policy, vectors = (advice.policy, ", vectors") if advice.safe else ("Exact matching", "")
    caption = _CAPTIONS[name].format(
        cache=cache, risky=risky, answers=answers, policy=policy, vectors=vectors
    )
    return rows.dropna(axis="columns", how="all"), caption


def highest_rate_shown(thresholds: pd.DataFrame, budget: float) -> float:
    """A top for the axis that keeps both the budget and the curve's better part in view."""
    rates = thresholds["false_hit_rate"].dropna()
    return min(1.0, max(3 * budget, 2 * rates.median() if len(rates) else 0))


def threshold_charts(thresholds: pd.DataFrame, budget: float, by: str = "period") -> list[go.Figure]:
    """False hits, where there is evidence, and hits, against the threshold."""
    charts = [style.lines(thresholds, "cosine", "hit_rate", by, xaxis_autorange="reversed")]
    judged = thresholds.dropna(subset="false_hit_rate")
    if len(judged):
        axes: dict[str, Any] = {
            "xaxis_autorange": "reversed",
            "yaxis_range": [0, highest_rate_shown(thresholds, budget)],
        }
        chart = style.lines(judged, "cosine", "false_hit_rate", by, interval=("low", "high"), **axes)
        chart.update_traces(error_y_width=0)
        chart.add_hline(budget, line={"color": style.GREY, "dash": "dash"}, annotation_text="budget")
        charts.insert(0, chart)
    return charts
