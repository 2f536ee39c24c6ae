"""`semcache advise`, and its report in a browser."""

import json

import pandas as pd
import pytest

import semcache_lib as sc
from semcache_lib.cli import main

HOSTILE = '=1+1;@x <script>document.title="ran"</script><img src=x> {{ 7*7 }} '


@pytest.fixture
def advise(make_log, tmp_path):
    def run(*options, **shape):
        log = make_log(1_500, 30, **shape)
        log.assign(text=HOSTILE + log.text).to_json(tmp_path / "log.jsonl", orient="records", lines=True)
        files = [
            tmp_path / "log.jsonl",
            "--out",
            tmp_path / "report.html",
            "--json",
            tmp_path / "advice.json",
        ]
        assert main(["advise", *map(str, [*files, "--vector-column", "embedding", *options])]) == 0
        return json.loads((tmp_path / "advice.json").read_text()), (tmp_path / "report.html").read_text()

    return run


def test_an_unlabelled_log_goes_through_a_sheet_to_a_decision(advise, tmp_path):
    decision, report = advise()
    assert decision["safe"] is None and "distance_threshold" not in report and "report-sheet.csv" in report
    sheet = pd.read_csv(tmp_path / "report-sheet.csv")
    assert sheet["query"].str.startswith("'=").all()
    sheet.assign(correct="yes").to_csv(tmp_path / "report-sheet.csv", index=False)
    decision, report = advise("--marks", tmp_path / "report-sheet.csv")
    assert decision["safe"] is True and f"distance_threshold={round(1 - decision['cosine'], 3)}," in report


def test_queries_can_be_left_out(advise):
    decision, report = advise("--label-column", "intent", "--no-text", apart=0.02)
    assert decision["safe"] is False and "wording " not in report + json.dumps(decision)


def test_the_model_is_stated_with_its_precision(advise, tmp_path):
    decision, report = advise()
    assert decision["model"] is decision["precision"] is None and "precision" not in report
    advice = sc.advise(["Where is my order?", "Where is my parcel?"])
    advice.write_report(tmp_path / "report.html")
    origin = advice.trace.origin
    assert origin.precision and advice.to_dict()["precision"] == origin.precision
    assert f"{origin.model} at {origin.precision} precision" in (tmp_path / "report.html").read_text()


def test_the_report_opens_with_the_decision_and_keeps_queries_as_text(advise, tmp_path, chromium):
    from playwright.sync_api import sync_playwright

    decision, _ = advise("--label-column", "intent", apart=0.02)
    quiet = ["background-networking", "component-update", "sync", "quic"]
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium, args=[f"--disable-{x}" for x in quiet])
        page, requested = browser.new_page(viewport={"width": 390, "height": 800}), []
        page.on("request", lambda request: requested.append(request.url))
        page.goto((tmp_path / "report.html").as_uri())
        text = page.inner_text("body")
        assert list(filter(None, text.splitlines()))[:5] == decision["summary"]
        assert HOSTILE in text and page.locator("script, img").count() == 0 and len(requested) == 1
        assert all(note in text for note in decision["notes"]) and decision["notes"]
        assert page.evaluate("document.documentElement.scrollWidth") <= 390
        pairs = page.locator(".sc-table", has_text="Cached query").first
        assert pairs.evaluate("table => table.scrollWidth <= table.clientWidth")


@pytest.mark.parametrize("options", [["--out", "report.pdf"], ["--out", "r.html", "--max-false-hits", "5"]])
def test_bad_options_print_one_line_and_write_nothing(tmp_path, monkeypatch, capsys, options):
    monkeypatch.chdir(tmp_path)
    assert main(["advise", "demo", *options]) == 1
    assert len(capsys.readouterr().err.splitlines()) == 1 and not list(tmp_path.iterdir())
