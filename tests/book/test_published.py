"""The committed tables: where each came from, and that measuring some rows again gives the same values."""

import json
import os
import re
from functools import cache
from unittest.mock import patch

import pandas as pd
import pytest
from book_support import ROOT, definitions

import semcache_lib as sc
from semcache_lib.analysis import paper
from semcache_lib.publish.chapters import pages
from semcache_lib.publish.results import input_checksum, read_published
from semcache_lib.simulation.sweep import PAPER_DISTANCES, paper_capacities
from semcache_lib.workloads.catalog import SAMPLES

RESULTS = ROOT / "book" / "results"
TABLES = sorted({path.stem for path in RESULTS.iterdir()})
SMALL_SAMPLES = ["banking77", "nq-sample"]
TOLERANCE = 0.002


@cache
def load(source, **options):
    with patch.dict(os.environ, SEMCACHE_PRECISION="float32"):  # as the tables were measured
        return sc.load(source, **options)


@pytest.mark.parametrize("name", TABLES)
def test_table_is_small_and_has_its_provenance(name):
    table = read_published(name)
    provenance = table.attrs
    assert len(table) and (RESULTS / f"{name}.csv").stat().st_size < 750_000
    assert not re.search(r"""[\s"'=]/\w+/""", json.dumps(provenance)), "a path of some machine"
    if "source" in provenance:  # quoted, not measured
        assert provenance["doi"] and provenance["licence"]
        return
    assert provenance["library_version"] and {"parameters", "seed", "inputs"} <= set(provenance)
    chapter = re.match(r"semcache book --only (\S+) .*recompute=True", provenance["command"])
    assert chapter and f"notebooks/{chapter[1]}" in pages(ROOT)
    for given in provenance["inputs"]:
        assert re.fullmatch("[0-9a-f]{64}", given["sha256"]) and given["model"]
    if "workload" in table:
        named = {workload.removesuffix(" (synthetic)") for workload in table.workload}
        assert named <= {given["workload"] for given in provenance["inputs"]}


def test_grid_has_every_run():
    grid = read_published("paper-grid")
    assert set(grid.workload) == set(SAMPLES)
    assert not grid.hits.hasnans
    for (_, requests), rows in grid.groupby(["workload", "requests"]):
        axes = [paper.GRID_POLICIES, ["always", "miss"], PAPER_DISTANCES, paper_capacities(requests)]
        found = rows.set_index(["policy", "admit", "distance", "capacity"]).index
        assert sorted(found) == sorted(pd.MultiIndex.from_product(axes))


@pytest.mark.parametrize("sample", SMALL_SAMPLES)
def test_grid_rows_equal_single_simulations(shared, sample):
    grid, trace = read_published("paper-grid"), load(sample, guard=False)
    assert {given["workload"]: given["sha256"] for given in grid.attrs["inputs"]}[sample] == input_checksum(
        trace
    )
    rows = grid[grid.workload == sample].groupby(["policy", "admit"]).sample(2, random_state=0)
    for row in rows.sort_values("distance", ascending=False).itertuples():
        run = sc.simulate(trace, row.policy, distance=row.distance, capacity=row.capacity, admit=row.admit)
        found = [run.hit_rate, run.mean_hit_distance, run.backend_calls / len(trace)]
        published = [row.hit_rate, row.mean_hit_distance, row.backend_calls / row.requests]
        assert found == pytest.approx(published, abs=TOLERANCE), row


@pytest.mark.parametrize("sample", SMALL_SAMPLES)
@pytest.mark.parametrize(
    ("name", "measure", "fewer"),
    [
        ("paper-distances", definitions("reproduction").measure_distances, {"distances": [0.55, 0.85]}),
        ("paper-shuffles", definitions("reproduction").measure_shuffles, {"seeds": [3]}),
        ("paper-seeds", definitions("reproduction").measure_seeds, {"seeds": [3]}),
        ("audit-recreations", definitions("audit").measure_recreations, {"shares": [0.0125]}),
    ],
)
def test_provenance_is_enough_to_measure_again(shared, sample, name, measure, fewer):
    table = read_published(name)
    fresh = measure(load, **table.attrs["parameters"] | fewer | {"samples": [sample]})
    keys = [key for key in ("workload", "policy", "distance", "capacity", "seed") if key in table]
    published = fresh[keys].merge(table, how="left")
    for metric in {"hit_rate", "mean_hit_distance", "overlap"}.intersection(table):
        assert fresh[metric].tolist() == pytest.approx(published[metric].tolist(), abs=TOLERANCE)


@pytest.mark.parametrize(("figure", "metric"), [(0, "hit_rate"), (1, "mean_hit_distance")])
def test_menu_draws_the_grid_at_each_distance(site, tab, figure, metric):
    grid = paper.by_policy(read_published("paper-grid").query("admit == 'always'"), metric).LFU
    tab.goto(f"{site.url}/notebooks/reproduction.html")
    view = tab.locator(".sc-view:not(.sc-explorer):has(select)").nth(figure)
    for position, distance in enumerate(reversed(PAPER_DISTANCES)):
        view.locator("select").select_option(index=position)
        drawn = view.locator(".sc-chart").evaluate_all(
            "charts => charts.map(c => [c.layout.title.text, c.data.find(curve => curve.name == 'LFU').y])"
        )
        assert [workload for workload, _ in drawn] == list(SAMPLES)
        for workload, values in drawn:
            expected = grid.xs((workload, distance), level=["workload", "distance"]).fillna(-1)
            assert [-1 if y is None else y for y in values] == pytest.approx(expected.tolist(), abs=1e-5)
    assert not tab.faults
