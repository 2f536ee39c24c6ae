"""What the library asks of the machine, and what it tells it."""

import os
import subprocess
import sys

import psutil
import pytest

from semcache_lib import machine, memory


@pytest.mark.parametrize("version", [1, 2])
def test_a_containers_limit_counts(tmp_path, monkeypatch, version):
    limit = psutil.Process().memory_info().rss + 100_000_000
    (tmp_path / "v2").write_text(f"{limit}\n" if version == 2 else "max\n")
    (tmp_path / "v1").write_text(f"{limit if version == 1 else 2**63 - 4096}\n")
    monkeypatch.setattr(memory, "_CGROUP_LIMITS", [tmp_path / name for name in ("v2", "v1", "absent")])
    assert memory.available_memory() == pytest.approx(100_000_000, rel=0.2)


def test_bars_within_bars_move_no_cursor(capsys):
    shown = {"disable": False, "mininterval": 0}
    with machine.progress("Outer", 2, "runs", **shown), machine.progress("Inner", 2, "runs", **shown) as bar:
        bar.delay = 0
        bar.update()
    written = capsys.readouterr().err
    assert "Inner" in written and "\x1b" not in written


@pytest.mark.parametrize(
    "work",
    [
        "sc.SemanticCache(5, cosine=0.9).get('hello')",
        "sc.simulate(sc.load(np.random.rand(5_000, 8)), 'LRU', cosine=0.999, capacity=5, neighbours='scan')",
    ],
)
def test_onnx_runtime_is_imported_with_its_telemetry_off(work):
    script = f"""
import os, sys, numpy as np, semcache_lib as sc

def watch(event, details):
    if event == "import" and details[0] == "onnxruntime":
        # Any thread may get here. This ends them all, before it could report anything.
        os._exit(7 if os.environ.get("ORT_DISABLE_TELEMETRY") == "1" else 8)

sys.addaudithook(watch)
{work}
"""
    environment = {name: value for name, value in os.environ.items() if name != "ORT_DISABLE_TELEMETRY"}
    assert subprocess.run([sys.executable, "-c", script], env=environment).returncode == 7
