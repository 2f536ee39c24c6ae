"""The sweep explorer in the built site: what it draws is what `simulate` gives."""

import math

import pytest
from book_support import LIMIT

import semcache_lib as sc
from semcache_lib.simulation.sweep import paper_capacities

CURVES = """charts => charts.map(chart =>
    Object.fromEntries(chart.data.map(curve => [curve.name, [curve.x, curve.y]])))"""


@pytest.fixture
def explorer(site, tab):
    tab.goto(f"{site.url}/notebooks/sweep.html")
    tab.wait_for_selector(".sc-explorer .scatterlayer .trace")
    yield tab.locator(".sc-explorer")
    assert not tab.faults


def test_each_control_redraws_to_the_simulated_values(site, explorer):
    capacities = paper_capacities(LIMIT)
    state = {
        "trace": sc.load(site.log, limit=LIMIT),
        "policies": {"LRU", "LFU", "SphereLFU", "FGRVB", "Unbounded"},
        "metric": "hit_rate",
        "admit": "miss",
        "distance": 0.7,
        "capacity": capacities[3],
    }

    def check():
        charts = explorer.locator(".sc-chart").evaluate_all(CURVES)
        for varied, curves in zip(("capacity", "distance"), charts, strict=True):
            assert set(curves) == state["policies"]
            for policy, (xs, ys) in curves.items():
                assert xs == capacities if varied == "capacity" else len(xs) >= 9
                for x, y in zip(xs, ys, strict=True):
                    settings = {key: state[key] for key in ("distance", "capacity", "admit")} | {varied: x}
                    expected = getattr(sc.simulate(state["trace"], policy, **settings), state["metric"])
                    assert (math.nan if y is None else y) == pytest.approx(expected, abs=1e-6, nan_ok=True)
        return explorer.locator(".scatterlayer").evaluate_all("layers => layers.map(l => l.innerHTML)")

    drawn = check()
    for control, key, change in [
        ("[name=workload]", "ArrowDown", {"trace": sc.load("demo", limit=LIMIT)}),
        ("[name=distance]", "ArrowRight", {"distance": 0.8}),
        ("[name=capacity]", "Home", {"capacity": capacities[0]}),
        ("[name=admit]", "ArrowDown", {"admit": "always"}),
        ("[value=ARC]", "Space", {"policies": state["policies"] | {"ARC"}}),
        ("[value=LRU]", "Space", {"policies": state["policies"] - {"LRU"} | {"ARC"}}),
        ("[name=metric]", "ArrowDown", {"metric": "mean_hit_distance"}),
        ("[name=metric]", "ArrowDown", {"metric": "backend_calls"}),
        ("[name=metric]", "ArrowDown", {"metric": "false_hit_rate"}),
        ("[name=metric]", "ArrowDown", {"metric": "cost_saved"}),
    ]:
        explorer.locator(control).press(key)
        state |= change
        before, drawn = drawn, check()
        assert drawn != before, control
    assert "0.8 (cosine 0.68)" in explorer.inner_text()
    assert "demo (synthetic)" in explorer.locator("[name=workload]").inner_text()


def test_charts_follow_the_theme_and_the_width(explorer, tab):
    def brightness():
        colour = explorer.locator(".xtitle").first.evaluate("title => getComputedStyle(title).fill")
        return int(colour.removeprefix("rgb(").split(",")[0])

    assert brightness() < 100
    tab.evaluate("document.documentElement.dataset.theme = 'dark'")
    assert brightness() > 180
    tab.set_viewport_size({"width": 700, "height": 800})
    tab.set_viewport_size({"width": 320, "height": 800})
    tab.wait_for_function("document.querySelector('.sc-explorer .main-svg').clientWidth < 300")
