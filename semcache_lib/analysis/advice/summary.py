"""A decision in words: the five lines that open the report."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

from .labels import Labels
from .marks import Marks
from .rates import Rate
from .rule import WORTHWHILE

if TYPE_CHECKING:
    from .advice import Advice

_NEXT_STEPS = {
    "unlabelled": "Next: mark the sheet of hit pairs and give it to --marks, or name a --label-column.",
    "over_budget": "Next: read the riskiest hits. Another model, or not caching such queries, may help.",
    "failed_later": "Next: see whether the traffic changed midway, and try a longer or more recent log.",
    "too_few_hits": "Next: see whether scopes keep similar requests apart, or try a longer log.",
    "too_little_evidence": "Next: try a longer log, or a larger --max-false-hits if you can bear one.",
}


def five_lines(advice: Advice) -> list[str]:
    """The verdict, its evidence, the gain, the settings and what to do next."""
    verdict, evidence = _verdict(advice)
    gain = _gain(advice)
    if (wrong := _wrong_repeats(advice)) > advice.budget:
        verdict += " Beware: even exact repeats are often wrong."
        gain += (
            f" But {wrong:.1%} of these hits were exact repeats with another label: "
            "find what else decides the answer, and name it as a --scope-column."
        )
    return [verdict, evidence, gain, _settings(advice), " ".join([_next_step(advice), *advice.replays.notes])]


def duration(seconds: float, exactly: bool = False) -> str:
    units = {86_400: "day", 3_600: "hour", 60: "minute"}
    size = next((size for size in units if seconds >= size and not (exactly and seconds % size)), 1)
    unit = units.get(size, "second")
    count = round(float(seconds) / size, 1)
    return f"{count:g} {unit}{'s' * (count != 1)}"


def entries(count: int | None) -> str:
    return f"{count:,} {'entry' if count == 1 else 'entries'}"


def percent(share: float) -> str:
    """As precise as a budget may be."""
    return f"{100 * share:.3g}%"


def _verdict(advice: Advice) -> tuple[str, str]:
    reason, setup, budget = advice.decision.reason, advice.decision.setup, percent(advice.budget)
    if (evidence := advice.evidence) is None:
        return (
            "Do not deploy a semantic cache yet: its safety is unknown.",
            "The log has no labels, so nothing says whether similar requests may share an answer.",
        )
    chosen_on = _wrong(advice.rate(setup, evidence.chosen_on))
    later = _wrong(advice.rate(setup, advice.replays.later))
    where = "On the earlier half" if evidence.held_out else "By the marked sample"
    closest = f"{where}, the closest was cosine {setup.cosine}, where {chosen_on}."
    if reason == "within_budget":
        little = advice.hit_rate - advice.exact_hit_rate < WORTHWHILE
        return (
            f"A semantic cache is within your budget of {budget} false hits"
            + (", but adds little to exact matching." if little else f" at cosine {setup.cosine}."),
            f"On the later half, whose labels played no part in the choice, {later}."
            if evidence.held_out
            else f"{where}, with nothing held out, {chosen_on}.",
        )
    if reason == "failed_later":
        return (
            f"Do not deploy a semantic cache: the choice went over your budget of {budget} false hits.",
            f"Cosine {setup.cosine} passed on the earlier half, but on the later half {later}.",
        )
    if reason == "too_few_hits":
        return (
            "Do not deploy a semantic cache: it would add almost nothing to exact matching.",
            "Too few requests find a similar one, even at a loose threshold, for its safety to be judged.",
        )
    if reason == "over_budget":
        return (
            f"Do not deploy a semantic cache: no useful threshold keeps false hits within {budget}.",
            closest,
        )
    if advice.rate(setup, evidence.chosen_on).high <= advice.budget:
        closest += " That is not enough: of the thresholds tried, one may look this good by luck."
    return (
        f"Do not deploy a semantic cache yet: no threshold is shown to keep false hits within {budget}.",
        closest,
    )


def _wrong(rate: Rate) -> str:
    if not rate.queries:
        return "no hit could be judged"
    return (
        f"{rate.rate:.1%} of the hits on reworded queries were wrong "
        f"(likely {rate.low:.1%} to {rate.high:.1%}; distinct queries: {rate.queries:,})"
    )


def _wrong_repeats(advice: Advice) -> float:
    """As a share of all hits. The budget leaves them out, since no threshold would stop them."""
    hits = advice.replays.hits(advice.setup).during(advice.replays.later)
    if not (isinstance(advice.evidence, Labels) and len(hits.rows)):
        return 0.0
    return float((advice.evidence.wrong(hits) & ~hits.semantic).mean())


def _gain(advice: Advice) -> str:
    requests = len(advice.replays.later)
    saved = advice.tables.cost_saved(advice.setup)
    if advice.safe:
        saved -= advice.tables.cost_saved(advice.exact)
        calls = round((advice.hit_rate - advice.exact_hit_rate) * requests)
        line = (
            f"It answers {advice.hit_rate:.1%} of requests, and exact matching {advice.exact_hit_rate:.1%}: "
            f"{abs(calls):,} {'more' if calls < 0 else 'fewer'} calls in the later {requests:,}"
        )
    else:
        line = f"Exact matching answers {advice.hit_rate:.1%} of the later {requests:,} requests"
    return line + ("." if math.isnan(saved) else f", worth {saved:,.2f} in the log's currency.")


def _settings(advice: Advice) -> str:
    setup = advice.setup
    size = f"{entries(setup.capacity)} (about {max(0.1, advice.bytes_of(setup) / 1e6):,.1f} MB)"
    kind = "sliding" if setup.sliding else "fixed"
    ttl = f", with a {kind} TTL of {duration(setup.ttl, exactly=True)}" if setup.ttl else ""
    if advice.safe:
        return (
            f"Use cosine {setup.cosine} (L2 distance {advice.distance:.3f}), {size} and {setup.policy}{ttl}."
        )
    if not advice.hit_rate:
        return "No later request repeats one that a cache would hold, so an exact-match cache would not help."
    return f"For an exact-match cache, use {size} and LRU{ttl}."


def _next_step(advice: Advice) -> str:
    reason = advice.decision.reason
    if advice.safe:
        model = advice.trace.origin.model or "the model that made your vectors"
        line = f"This holds only for {model}, and for traffic like this log's."
        if advice.trace.scopes is not None and (scopes := len(set(advice.trace.scopes))) > 1:
            line += f" Your cache must keep its {scopes:,} scopes apart."
        if (unguarded := advice.unguarded_false_hit_rate) > advice.budget:
            return (
                f"{line} Do not use the threshold alone: unless conversations, and text that the model "
                f"cannot see, are kept apart, false hits could reach {unguarded:.1%}."
            )
        return f"{line} Products use other units."
    if isinstance(advice.evidence, Marks):
        if reason == "too_little_evidence":
            more = advice.evidence.longer_sample(advice.budget)
            return f"Next: check more pairs. Add --pairs {more} for a longer sample that keeps any marks."
        if reason == "over_budget":
            return f"{_NEXT_STEPS[reason]} No cosine above {advice.evidence.cosines[0]} was tried."
    if reason == "unlabelled" and (advice.trace.texts is None or advice.sample.empty):
        return "Next: name a --label-column, or try a longer log: this one gives no pairs of queries to mark."
    return _NEXT_STEPS[reason]
