"""The helpers that chapters are written with."""

import base64
import hashlib
import html
import io
import json
import re
import string
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from book_support import small_book
from markdown_it import MarkdownIt

import semcache_lib as sc
from semcache_lib.policies.registry import POLICIES
from semcache_lib.views import page, style
from semcache_lib.views.explore import sample_hits
from semcache_lib.views.explorer import explorer

HOSTILE = ["</script><b>x</b>", "=1+1", "[a](http://b.c) **d** `e` $f$ \\(g\\) {doc}`h`", string.punctuation]


@pytest.fixture
def shown(monkeypatch):
    """The outputs of a build."""
    outputs = []
    monkeypatch.setenv("SEMCACHE_BUILD", "semcache book --only test")
    monkeypatch.setattr(page, "display", lambda output: outputs.append(output.data))
    return outputs


@pytest.fixture
def trace():
    vectors = np.random.default_rng(0).normal(size=(200, 4))
    return sc.Trace.from_vectors(vectors, [f"query {i}" for i in range(200)])


def download(output):
    return pd.read_csv(io.BytesIO(base64.b64decode(re.search(r"base64,([^\"]+)", output)[1])))


@pytest.mark.parametrize("text", HOSTILE)
def test_text_stays_text(shown, text):
    page.say("**Asked** {text}", text=text)
    rendered = re.sub("</?span>", "", MarkdownIt("gfm-like").render(shown[0]))
    assert rendered == f"<p><strong>Asked</strong> {html.escape(text).replace('&#x27;', chr(39))}</p>\n"

    rows = pd.DataFrame({"policy": text, "capacity": [1, 2], "hit_rate": [0.25, 0.5]})
    page.table(rows, text)
    page.figure(style.lines(rows, title=text), text)
    assert html.escape(text) in shown[1] and "25.0%" in shown[1]
    assert "<b>" not in shown[1] + shown[2] and shown[2].count("</script>") == 1
    in_a_spreadsheet = "'=1+1" if text == "=1+1" else text
    assert download(shown[1]).policy[0] == in_a_spreadsheet
    assert download(shown[2]).iloc[1].tolist() == [in_a_spreadsheet, in_a_spreadsheet, 2, 0.5]


def test_prose_formats_numbers_and_lists(shown):
    page.say("{rate:.1%} of {n:,}: {names}", rate=np.float32(0.5), n=1000, names=["a", "b", "c"])
    assert shown == ["50.0% of 1,000: a, b and c"]


def test_private_text_is_shown_only_in_lab_or_on_request(trace, monkeypatch):
    assert page.shows_text(trace)
    assert not page.shows_text(sc.Trace.from_vectors(np.eye(2)))
    monkeypatch.setenv("SEMCACHE_BUILD", "semcache book")
    assert not page.shows_text(trace)
    assert page.shows_text(replace(trace, origin=replace(trace.origin, public_text=True)))
    monkeypatch.setenv("SEMCACHE_SHOW_TEXT", "1")
    assert page.shows_text(trace)


def test_every_policy_has_a_look_of_its_own():
    markers = [style.policy_style(name)["marker"] for name in POLICIES]
    assert len({(marker["color"], marker["symbol"]) for marker in markers}) == len(POLICIES)
    assert style.policy_style("lru-k") == style.policy_style("LRUK")
    assert style.policy_style("MyOwn")["marker"]["color"] in style.COLOURS


def test_a_curve_through_mixed_settings_is_refused(trace):
    with pytest.raises(ValueError, match="Filter or average"):
        style.lines(sc.sweep(trace, ["LRU"], distances=[0.5, 0.7]))


def test_explorer_averages_seeds_and_keeps_runs_that_were_not_made(shown):
    vectors = np.random.default_rng(0).normal(size=(200, 4))
    runs = sc.sweep(
        sc.Trace.from_vectors(vectors), ["RAP", "Surprisal"], distances=[0.5], capacities=[5], seeds=[0, 1]
    )
    explorer(runs)
    rates = download(shown[0]).set_index("policy").hit_rate
    assert rates["RAP"] == pytest.approx(runs.hit_rate[:2].mean()) and np.isnan(rates["Surprisal"])
    with pytest.raises(sc.SemcacheError, match="same settings"):
        explorer(pd.concat([runs, runs]))


def test_sample_hits_are_real_pairs_from_furthest_to_nearest(trace):
    run = sc.simulate(trace, "LRU", distance=0.6, capacity=20)
    listed = sample_hits(run)
    queries, servers = (listed[column].str.split().str[1].astype(int) for column in ("query", "served by"))
    gaps = np.linalg.norm(trace.vectors[queries] - trace.vectors[servers], axis=1)
    assert (servers < queries).all() and listed.distance.tolist() == pytest.approx(gaps, abs=1e-5)
    assert listed.distance.iloc[[0, -1]].tolist() == run.to_frame().distance.agg(["max", "min"]).tolist()


def test_published_tables_are_measured_only_on_request(shown, trace, tmp_path, monkeypatch):
    monkeypatch.setenv("SEMCACHE_BOOK", str(small_book(tmp_path)))

    def measure(load, seed):
        return sc.sweep(load(trace), ["LRU"], distances=[0.5], capacities=[5], seeds=[seed])

    with pytest.raises(sc.SemcacheError, match="recompute=True"):
        page.published("small", measure, recompute=False, seed=3)
    fresh = page.published("small", measure, recompute=True, seed=3)
    with pytest.raises(ZeroDivisionError):
        page.published("small", lambda load: 1 / 0, recompute=True)
    stored = page.published("small", lambda load: pytest.fail("measured"), recompute=False)

    pd.testing.assert_frame_equal(fresh, stored)
    assert stored.hits[0] == sc.simulate(trace, "LRU", distance=0.5, capacity=5).hits
    assert stored.not_run[0] == ""
    assert stored.attrs["inputs"][0]["sha256"] == hashlib.sha256(json.dumps(trace.texts).encode()).hexdigest()
    assert stored.attrs["inputs"][0]["precision"] == trace.origin.precision
    assert (stored.attrs["seed"], stored.attrs["command"]) == (3, "semcache book --only test")
