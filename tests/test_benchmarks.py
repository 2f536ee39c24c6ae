"""The benchmarks still run, and never take a failure for a time."""

import re
import subprocess
import sys

import pytest
from book_support import ROOT

from benchmarks import matrix, timing


def test_command_prints_a_row_of_the_matrix(shared):
    words = [sys.executable, "-m", "benchmarks", "matrix", "--sizes", "40,60", "--rows", "QueryCache"]
    done = subprocess.run(words, cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    cell = r" [\d.]+ m?s / [\d.]+ m?s / [\d.]+ GB \|"
    assert re.fullmatch(rf"\| Python: `QueryCache` \|{cell}{cell}", done.stdout.splitlines()[-1])


def test_a_failed_cell_says_so_and_has_no_figures(tmp_path):
    assert matrix.column([matrix.sweep], tmp_path / "10.jsonl") == ["**failed**: exit status 1"]


def test_a_failed_part_fails_the_command(shared):
    words = [sys.executable, "-m", "benchmarks", "matrix", "--sizes", "9999999"]
    done = subprocess.run(words, cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 1 and "**failed**" in done.stdout


def test_peak_memory_includes_descendants():
    child = "import time; held = b'x' * 200_000_000; time.sleep(1)"
    done = timing.command(
        sys.executable, "-c", f"import subprocess, sys; subprocess.run([sys.executable, '-c', {child!r}])"
    )
    assert done.peak == pytest.approx(2.2e8, rel=0.15)


def test_a_cold_cache_has_only_what_is_kept(empty_cache):
    for kind in ("embeddings", "graphs", "runs"):
        (empty_cache / kind).mkdir(parents=True)
        (empty_cache / kind / "file").touch()
    with timing.cold_cache():
        assert [file.parent.name for file in timing.cache_folder().glob("*/file")] == ["embeddings"]
    assert len(list(empty_cache.glob("*/file"))) == 3
