"""The command line's own work: checking arguments, and writing tables."""

import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

import semcache_lib as sc
from semcache_lib import cli


@pytest.fixture
def vectors(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.save("vectors.npy", np.random.default_rng(0).normal(size=(300, 4)))
    return "vectors.npy"


def test_help_imports_nothing_heavy():
    probe = (
        "import atexit, sys; atexit.register(lambda: print(*sys.modules));"
        "from semcache_lib.cli import main; main(['--help'])"
    )
    words = subprocess.run([sys.executable, "-c", probe], capture_output=True, text=True).stdout.split()
    assert {"book", "lab", "sweep", "fetch", "argparse"} <= set(words)
    assert not {"numpy", "pandas", "numba", "plotly", "yaml"} & set(words)


@pytest.mark.parametrize(("out", "read"), [("runs.csv", pd.read_csv), ("runs.parquet", pd.read_parquet)])
def test_sweep_writes_what_simulate_gives(vectors, out, read):
    grid = ["--policies", "lru,LFU", "--cosines", "0.9", "--capacities", "5,20", "--admit", "always"]
    assert cli.main(["sweep", vectors, *grid, "--limit", "200", "--out", out]) == 0
    table, trace = read(out), sc.load(vectors, limit=200)
    assert len(table) == 4 and set(table.format_version) == {1}
    for row in table.itertuples():
        assert (
            row.hits == sc.simulate(trace, row.policy, cosine=0.9, capacity=row.capacity, admit="always").hits
        )


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--policies LRUU", "Did you mean 'LRU'?"),
        ("--policies ,", "expected names"),
        ("--capacities 0", "capacity must be"),
        ("--capacities 1.5", "expected whole numbers"),
        ("--distances 3", "distance must be"),
        ("--distances nan", "distance must be"),
        ("--cosines 1.5", "cosine must be"),
        ("--cosines 0.9 --distances 0.5", "not allowed with"),
        ("--admit sometimes", "admit must be"),
        ("--limit 0", "--limit must be"),
        ("--threshold 0.9", "unrecognized"),
        ("--out runs.txt", "ends in .csv or .parquet"),
        ("--out nowhere/runs.csv", "Cannot write in nowhere"),
        ("--out log.csv", "also an input"),
        ("other/log.csv", "Two workloads are called log.csv"),
    ],
)
def test_bad_arguments_are_refused_in_a_line_before_any_work(tmp_path, monkeypatch, capsys, options, message):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("semcache_lib.workloads.load.load", lambda *_, **__: pytest.fail("slow work began"))
    for name in ("log.csv", "runs.csv"):
        (tmp_path / name).write_text("earlier")
    with pytest.raises(SystemExit) as stopped:
        sys.exit(cli.main(["sweep", "--out", "runs.csv", "log.csv", *options.split()]))
    (line,) = capsys.readouterr().err.splitlines()
    assert stopped.value.code and message in line
    assert {path.read_text() for path in tmp_path.iterdir()} == {"earlier"}


def test_a_failed_write_leaves_the_earlier_table(vectors, tmp_path, monkeypatch, capsys):
    def fill_the_disk(table, path, **options):
        path.write_text("half")
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(pd.DataFrame, "to_parquet", fill_the_disk)
    (tmp_path / "runs.parquet").write_text("earlier")
    assert cli.main(["sweep", vectors, "--policies", "LRU", "--out", "runs.parquet"]) == 1
    assert "No space left on device: 'runs.parquet'" in capsys.readouterr().err.splitlines()[-1]
    assert (tmp_path / "runs.parquet").read_text() == "earlier"
    assert len(list(tmp_path.iterdir())) == 2


def test_fetch_embeds_ahead(empty_cache, tmp_path):
    (tmp_path / "log.txt").write_text("How tall is it?\nHow old is it?\n")
    assert cli.main(["fetch", str(tmp_path / "log.txt")]) == 0
    assert list(empty_cache.rglob("*.h5"))


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("None", None),
        ("true", True),
        ("1e-3", 0.001),
        ("[LRU, LFU]", ["LRU", "LFU"]),
        ("nq-sample", "nq-sample"),
    ],
)
def test_parameter_values(text, value):
    assert cli._parameter(f"name={text}") == ("name", value)
