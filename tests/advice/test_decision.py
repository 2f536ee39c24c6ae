"""The decision on labelled logs whose right answer is known."""

import numpy as np
import pandas as pd
import pytest
from book_support import definitions

import semcache_lib as sc


def labelled(log):
    return sc.load(log, vector_column="embedding", label_column="intent")


@pytest.fixture(scope="module")
def advice(make_log):
    return sc.advise(labelled(make_log()))


def plain_lru(trace, cosine, capacity):
    """The row that serves each request, or -1."""
    held, served_by = [], np.full(len(trace), -1)
    for row, vector in enumerate(trace.vectors.astype(float)):
        cosines = trace.vectors[held] @ vector
        if held and cosines.max() > cosine:
            served_by[row] = held.pop(cosines.argmax())
        held = [*held, row if served_by[row] < 0 else served_by[row]][-capacity:]
    return served_by


def test_the_advised_cache_does_what_is_reported(advice):
    trace, decision = advice.trace, advice.to_dict()
    assert decision["safe"] is True and decision["policy"] == "LRU"
    served_by = plain_lru(trace, decision["cosine"], decision["capacity"])[1_500:]
    hit = served_by >= 0
    wrong = trace.labels[1_500:][hit] != trace.labels[served_by[hit]]
    assert decision["hit_rate"] == hit.mean() > 0.9
    assert decision["false_hit_rate"] == pytest.approx(wrong.mean()) and wrong.mean() <= 0.02
    assert decision["cost_saved"] == 0.25 * hit.sum()
    assert decision["exact_hit_rate"] == 0
    assert decision["distance"] == pytest.approx(np.sqrt(2 - 2 * decision["cosine"]))


def test_the_capacity_is_the_smallest_that_keeps_nearly_every_hit(advice):
    sizes = advice.tables.sizes
    assert advice.capacity == sizes.capacity[sizes.hit_rate >= 0.95 * sizes.hit_rate.iloc[-1]].min()


def test_exact_matching_is_given_the_room_that_it_needs(make_log):
    log = make_log(requests=600, topics=3).sample(12_000, replace=True, random_state=0)
    advice = sc.advise(labelled(log.drop(columns="timestamp")))
    assert advice.safe and advice.capacity < 100 < advice.exact.capacity
    assert advice.hit_rate >= advice.exact_hit_rate > 0.95
    assert "adds little" in advice.summary[0]


def test_a_ttl_is_advised_as_it_was_given(make_log):
    assert "TTL of 100 minutes" in sc.advise(labelled(make_log(topics=5)), ttl="100m").summary[3]


def test_near_misses_are_refused_and_shown(make_log):
    advice = sc.advise(labelled(make_log(apart=0.02)))
    assert (advice.safe, advice.cosine, advice.policy, advice.settings) == (False, None, None, [])
    assert advice.summary[0].startswith("Do not deploy")
    pairs = advice.tables.riskiest
    assert (
        len(pairs) and (pairs["query"].str.split().str[1] != pairs["cached_query"].str.split().str[1]).all()
    )


def test_exact_repeats_do_not_dilute_the_rate(make_log):
    log = make_log(400, 20, apart=0.02)
    repeats = pd.concat([log[:1]] * 20_000).assign(timestamp=np.linspace(1.7e9, 1.7e9 + 24_000, 20_000))
    advice = sc.advise(labelled(pd.concat([log, repeats], ignore_index=True)))
    later = advice.tables.periods.iloc[-1]
    assert (advice.policy, advice.hit_rate) == ("Exact", advice.exact_hit_rate)
    assert advice.safe is False and later.false_share_of_all_hits < 0.02 < later.false_hit_rate


def test_wrong_exact_repeats_are_in_the_verdict(make_log, advice):
    log = make_log(2_000, 20, apart=2)
    repeats = log[::4].assign(text="yes please", embedding=[[1] + [0] * 31] * 500, intent=-1 - log.index[::4])
    found = sc.advise(labelled(pd.concat([log, repeats], ignore_index=True)), capacity=2_000)
    assert found.safe and "exact repeats are often wrong" in found.summary[0]
    assert f"But {250 / (1_250 * found.hit_rate):.1%} of these hits" in found.summary[2]
    assert "exact repeats" not in str(advice)


def test_a_strict_threshold_that_fails_rules_out_no_looser_one(make_log):
    log = make_log(6_000)
    twins = log[100:2_900:200].assign(intent=-1, text=lambda rows: rows.text + " not")
    advice = sc.advise(labelled(pd.concat([log, twins], ignore_index=True)), max_false_hits="5%")
    assert advice.tables.thresholds.false_hit_rate.iloc[0] == 1 and advice.safe


def test_later_labels_can_withdraw_a_choice_but_not_change_it(make_log, advice):
    log = make_log()
    log.loc[1_500:, "intent"] += 1_000 * (log.index[1_500:] % 4 == 0)
    drifted = sc.advise(labelled(log))
    assert drifted.decision.setup == advice.setup
    assert (drifted.safe, drifted.cosine, drifted.decision.reason) == (False, None, "failed_later")


def test_the_threshold_must_hold_at_the_given_capacity():
    """With room for both twins each finds its own. In a small cache, the wrong twin is often alone."""
    rng = np.random.default_rng(0)
    centres = rng.normal(size=(10, 64))
    labels = rng.integers(20, size=8_000)
    meanings = np.concatenate([centres, centres + 0.45 * rng.normal(size=centres.shape)])
    vectors = meanings[labels] + rng.normal(size=(8_000, 64)) * rng.uniform(0.05, 0.5, (8_000, 1))
    trace = sc.Trace.from_vectors(vectors, labels=labels)
    roomy = sc.advise(trace, max_false_hits=0.1, capacity=8_000, policies="LRU")
    small = sc.advise(trace, max_false_hits=0.1, capacity=10, policies="LRU")
    assert roomy.safe and small.safe and small.cosine > roomy.cosine
    assert (
        roomy.rate(roomy.setup._replace(capacity=10), roomy.replays.later).rate > 0.1 >= small.false_hit_rate
    )


@pytest.mark.parametrize("requests", [2, 5, 120])
def test_a_short_log_is_not_enough_evidence(make_log, tmp_path, requests):
    log = make_log(requests, topics=5, apart=2)
    log.loc[0, "intent"] = -1 if requests < 10 else log.intent[0]
    advice = sc.advise(labelled(log))
    advice.write_report(tmp_path / "report.html")
    assert advice.safe is None and advice.cosine is None


def test_a_refusal_explains_a_bound_that_is_within_the_budget(make_log):
    advice = sc.advise(labelled(make_log(400, 5, apart=2)))
    assert advice.safe is None and advice.rate(advice.decision.setup, advice.replays.earlier).high < 0.02
    assert advice.summary[1].endswith("by luck.")


def test_no_labels_no_safety(make_log):
    decision = sc.advise(make_log(), vector_column="embedding").to_dict()
    assert [decision[key] for key in ("safe", "cosine", "distance", "false_hit_rate")] == [None] * 4


def test_a_fixed_ttl_bounds_the_age_of_answers_and_a_sliding_one_does_not(make_log):
    advice = sc.advise(labelled(make_log(topics=5)), ttl="1h")
    expiry = advice.tables.expiry.set_index("TTL")
    run = sc.simulate(advice.trace, advice.policy, cosine=advice.cosine, capacity=advice.capacity, ttl=3_600)
    assert advice.hit_rate == run.hit[1_500:].mean() == expiry.hit_rate["1 hour, fixed"]
    assert expiry.oldest_answer["1 hour, fixed"] == "59 minutes"
    assert expiry.oldest_answer["1 hour, sliding"].endswith(("hours", "days"))


def test_scopes_cost_hits(make_log):
    log = make_log(1_000)
    scoped = sc.advise(labelled(log.assign(tenant=log.index % 7)), capacity=1_000)
    rates = scoped.tables.scopes.hit_rate
    pooled = sc.simulate(
        labelled(log), scoped.decision.setup.policy, cosine=scoped.decision.setup.cosine, capacity=1_000
    )
    assert rates[0] < rates[1] == pooled.hit[500:].mean()


@pytest.mark.parametrize(("follow_ups", "shown"), [(5, False), (50, True)])
def test_the_cost_of_the_guard_is_shown_once_it_could_matter(make_log, follow_ups, shown):
    log = make_log(1_000).assign(history=lambda rows: rows.text.where(rows.index < follow_ups, ""))
    assert (sc.advise(labelled(log)).tables.scopes is not None) == shown


def test_a_policy_is_advised_over_lru_only_beyond_noise(make_log):
    log = make_log(6_000, topics=10)
    one_offs = make_log(6_000, topics=3_000, seed=1).assign(
        intent=lambda rows: rows.intent + 100, text=lambda rows: "once " + rows.text
    )
    scans = sc.advise(labelled(pd.concat([log, one_offs], ignore_index=True)), capacity=22)
    assert scans.policy == "LFU" and scans.tables.policies.set_index("policy").verdict["LRU"] == "worse"
    alike = sc.advise(labelled(log), capacity=5_000)
    assert alike.tables.policies.verdict.tolist() == ["advised"] + ["within noise"] * 4


def test_coverage_can_be_advised_and_pasted(make_log):
    advice = sc.advise(labelled(make_log(1_500, 30)), policies=["Coverage"])
    run = sc.simulate(advice.trace, "Coverage", cosine=advice.cosine, capacity=advice.capacity)
    assert (advice.policy, advice.hit_rate) == ("Coverage", run.hit[750:].mean())
    exec(advice.settings[-1].code, {})


def test_each_product_gets_its_own_unit(advice):
    settings, cosine = advice.to_dict()["settings"], advice.cosine
    for product, name, value in [
        ("RedisVL", "distance_threshold", 1 - cosine),
        ("LangChain", "distance_threshold", 1 - cosine),
        ("LiteLLM", "similarity_threshold", cosine),
        ("GPTCache", "similarity_threshold", (1 + cosine) / 2),
    ]:
        assert settings[product][name] == pytest.approx(value)
    pasted = {}
    exec(advice.settings[-1].code, pasted)
    assert (pasted["cache"].distance, pasted["cache"].capacity) == (advice.distance, advice.capacity)


@pytest.mark.parametrize("judged", [False, True])
def test_products_without_a_guard_get_no_setting_where_it_is_needed(make_log, judged):
    log = make_log(2_000, 20, apart=2).assign(history="", tenant=lambda rows: rows.index % 2)
    plain = sc.advise(labelled(log)).to_dict()
    assert len(plain["settings"]) == 5 and "2 scopes apart" in plain["summary"][4]

    follow_ups = log[1_001::10].assign(
        text="and in Python?",
        embedding=[[1] + [0] * 31] * 100,
        history=log.text,
        intent=-log.index[1_001::10],
    )
    trace = labelled(pd.concat([log, follow_ups], ignore_index=True))
    evidence = {"judge": lambda *_: True} if judged else {}
    advice = sc.advise(trace, capacity=2_000, policies="LRU", **evidence)
    decision = advice.to_dict()
    assert decision["safe"] and list(decision["settings"]) == ["sc.SemanticCache"]
    crossing = trace.texts[1_050:].count("and in Python?")  # each is served by the first, in the earlier half
    assert decision["unguarded_false_hit_rate"] == pytest.approx(
        crossing / (crossing + 1_050 * advice.hit_rate)
    )
    assert "Do not use the threshold alone" in decision["summary"][4]


def test_trials_are_scored_before_the_later_check(make_log):
    chapter = definitions("advice")
    trials = pd.DataFrame(chapter.trial(labelled(make_log(1_500, 30)), 0, [0.05]))
    assert (trials.hits[trials.false_hit_rate <= 0.05] <= trials.best_safe_hits.max()).all()
    runs = pd.DataFrame(
        {"cosine": [0.9, 0.8, None], "false_hit_rate": [0.01, 0.03, None], "hits": [50, 100, 0]}
    )
    [card] = chapter.scorecard(
        runs.assign(method="m", workload="w", seed=0, budget=0.02, best_safe_hits=100)
    ).itertuples()
    assert (card.declined, card.within_budget, card.worst_ratio) == pytest.approx((1 / 3, 2 / 3, 1.5))
    assert card.hits_kept == 0.5 and not card.safety_met


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"max_false_hits": 2}, "0.02 or 2%"),
        ({"max_false_hits": "lots"}, "0.02 or 2%"),
        ({"max_false_hits": float("nan")}, "0.02 or 2%"),
        ({"ttl": "soon"}, "90s"),
        ({"sliding": True}, "ttl"),
        ({"capacity": 0}, "capacity"),
        ({"policies": ["FGRVB"]}, "online"),
        ({"judge": "a model"}, "function"),
    ],
)
def test_bad_options_are_refused_before_the_log_is_read(options, message):
    with pytest.raises(sc.SemcacheError, match=message):
        sc.advise("no such file.csv", **options)


@pytest.mark.parametrize(("labels", "message"), [([1, 1, 1], "same label"), ([1, None, 2], "no label")])
def test_labels_that_could_not_show_an_error_are_refused(labels, message):
    with pytest.raises(sc.SemcacheError, match=message):
        sc.advise(sc.Trace.from_vectors(np.eye(3), labels=labels))


@pytest.mark.parametrize(
    ("other", "suspect"),
    [("I don't see 2 fees", False), ("I see 2 fees", True), ("I do not see 3 fees", True)],
)
def test_two_spellings_of_a_negation_are_not_suspect(other, suspect):
    trace = sc.Trace.from_vectors([[1, 0], [1, 0.01]], ["I do not see 2 fees", other])
    assert ("differs" in sc.advise(trace).tables.riskiest.why.iloc[0]) == suspect
