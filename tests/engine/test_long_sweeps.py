"""Sweeps that are killed, interrupted, repeated, shared or short of disk."""

import os
import shutil
import signal
import subprocess
import sys
import time
from functools import partial
from importlib import import_module
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from brute_force import clustered_trace
from jupyter_client.manager import start_new_kernel

import semcache_lib as sc
from semcache_lib import cli
from semcache_lib.errors import TooLargeError
from semcache_lib.policies.frequency import LFU

pytestmark = pytest.mark.usefixtures("empty_cache")
sweeping = import_module("semcache_lib.simulation.sweep")

GRID = {"policies": ["LRU", "LFU", "FGRVB"], "distances": [0.4, 0.6], "capacities": range(10, 310, 10)}
RUNS = 180
PRELUDE = f"""
import sys; sys.path.append({str(Path(__file__).parents[1])!r})
import semcache_lib as sc
from brute_force import clustered_trace
trace, GRID = clustered_trace(0, 6_000), {GRID!r}
"""


def python(code, prelude=PRELUDE, **options):
    command = [sys.executable, "-c", prelude + code]
    return subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True, **options)


def output(process):
    printed, errors = process.communicate(timeout=300)
    assert process.returncode == 0, errors
    return printed, errors


def wait_until(condition):
    deadline = time.monotonic() + 300
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.002)


@pytest.fixture
def executed(monkeypatch):
    """The plans that sweeps really run."""
    plans, execute = [], sweeping.execute
    monkeypatch.setattr(sweeping, "execute", lambda plan, source: plans.append(plan) or execute(plan, source))
    return plans


def assert_resumes(executed, finished):
    resumed = sc.sweep(clustered_trace(0, 6_000), **GRID)
    assert len(executed) == RUNS - finished
    fresh = sc.sweep(clustered_trace(0, 6_000), **GRID, resume=False)
    assert len(executed) == 2 * RUNS - finished
    pd.testing.assert_frame_equal(resumed, fresh, check_exact=True)


def test_a_sweep_that_is_killed_again_and_again_resumes(empty_cache, executed):
    def finished():
        return len(list(empty_cache.glob("runs/*/[!.]*.json")))

    for moment in (
        lambda: any(empty_cache.glob("graphs/*")),
        lambda: finished() > 5,
        lambda: finished() > 60,
    ):
        with python("sc.sweep(trace, **GRID)") as process:
            wait_until(moment)
            process.kill()
        assert process.returncode == -signal.SIGKILL
    assert 60 < finished() < RUNS
    assert_resumes(executed, finished())


def test_two_processes_share_a_folder(executed):
    both = [python("print(sc.sweep(trace, **GRID).to_csv())") for _ in range(2)]
    first, second = (output(process)[0] for process in both)
    assert first == second
    assert_resumes(executed, RUNS)


def test_a_damaged_run_is_run_again(empty_cache, executed):
    sc.sweep(clustered_trace(0, 6_000), **GRID)
    paths = sorted(empty_cache.glob("runs/*/*.json"))
    for path, damaged in zip(paths, [b"", b"[]", b"\xff\x00"], strict=False):
        path.write_bytes(damaged)
    paths[3].write_text(paths[3].read_text().replace('"hits": ', '"hits": 1'))
    executed.clear()
    assert_resumes(executed, RUNS - 4)


def small_trace(nudge=0.0, order=slice(None), **changes):
    vectors = np.random.default_rng(0).normal(size=(20, 3))[np.r_[0:20, 0:20][order]]
    vectors[7, 0] += nudge
    columns = {"texts": ["a"] * 40, "times": range(40), "costs": [1] * 40, "scopes": [0] * 40}
    return sc.Trace.from_vectors(vectors, **columns | changes)


@pytest.mark.parametrize(
    "change",
    [
        {"traces": small_trace(nudge=1e-4)},
        {"traces": small_trace(order=np.r_[0:38, 39, 38])},
        {"traces": small_trace(texts=["a"] * 39 + ["b"])},
        {"traces": small_trace(labels=[0] * 39 + [1])},
        {"traces": small_trace(times=[*range(39), 50])},
        {"traces": small_trace(costs=[1] * 39 + [2])},
        {"traces": small_trace(scopes=[0] * 39 + [1])},
        {"policies": "LFU"},
        {"policies": "LRU-K:accesses=3"},
        {"distances": 0.5000001},
        {"capacities": 6},
        {"admit": "always"},
        {"batch_size": 2},
        {"k": 2},
        {"seeds": 1},
        {"ttl": 11},
        {"sliding": True},
        {"neighbours": "scan"},
    ],
    ids=lambda change: next(iter(change)),
)
def test_a_run_is_reused_only_if_every_input_is_the_same(change, executed):
    settings = {"policies": "LRU-K", "distances": 0.5, "capacities": 5, "ttl": 10}
    sc.sweep(small_trace(), **settings)
    assert sc.sweep(small_trace(name="renamed"), **settings).workload[0] == "renamed"
    assert len(executed) == 1
    sc.sweep(**{"traces": small_trace()} | settings | change)
    assert len(executed) == 2


def test_a_patched_policy_or_a_readers_own_is_never_taken_for_an_earlier_one(monkeypatch, executed):
    choices = {"victim": min}

    class Mine(sc.Policy):
        def choose_victim(self, request):
            return choices["victim"](np.flatnonzero(self.cache.state == 0))

    trace, settings = clustered_trace(0, 500), {"distances": 0.6, "capacities": 9}
    before = sc.sweep(trace, [Mine, "LFU"], **settings)
    choices["victim"] = max
    monkeypatch.setattr(LFU, "on_hit", lambda self, request, slot, distance: None)
    assert (sc.sweep(trace, [Mine, "LFU"], **settings).hits != before.hits).all()
    assert len(executed) == 4


def test_a_changed_constant_of_a_policy_ends_reuse(monkeypatch):
    settings = {"policies": "LFU", "distances": 0.6, "capacities": 9, "admit": "always"}
    with monkeypatch.context() as patched:
        patched.setattr(LFU, "stores_hits", False)
        changed = sc.sweep(clustered_trace(0, 500), **settings).hits[0]
    assert sc.sweep(clustered_trace(0, 500), **settings).hits[0] != changed


def test_a_patch_to_a_part_of_a_policy_ends_reuse(monkeypatch, executed):
    sweep = partial(sc.sweep, clustered_trace(0, 500), "Coverage", distances=0.6, capacities=9)
    sweep()
    sweep()
    monkeypatch.setattr("semcache_lib.policies.forecast._STEP", 0.9)
    sweep()
    assert len(executed) == 2


def test_an_edit_to_the_library_ends_reuse_even_under_a_running_process(tmp_path):
    shutil.copytree(Path(sc.__file__).parent, tmp_path / "semcache_lib")
    (tmp_path / "semcache_lib/.#units.py").symlink_to("an editor's lock")
    sweep = "print(sc.sweep(trace[:400], 'LRU', distances=0.6, capacities=9).hits[0])\n"
    edit = """
from pathlib import Path
path = Path("semcache_lib/neighbours/graph.py")
path.write_text(path.read_text().replace("PairFinder)(points, radius)", "PairFinder)(points, radius / 2)"))
"""
    printed = output(python(sweep + edit + sweep, cwd=tmp_path))[0].split()
    assert float(printed[0]) == float(printed[1]) > 0  # the old code is still loaded
    edited = output(python(sweep, cwd=tmp_path))[0].split()
    shutil.rmtree(os.environ["SEMCACHE_CACHE"])
    assert edited == output(python(sweep, cwd=tmp_path))[0].split() != printed[:1]


def test_a_refusal_is_not_kept(monkeypatch):
    def refuse(*_):
        raise TooLargeError("No room.")

    with monkeypatch.context() as patched:
        patched.setattr(sweeping, "execute", refuse)
        assert sc.sweep(small_trace(), "LRU", distances=0.5).not_run.tolist() == ["No room."] * 4
    assert sc.sweep(small_trace(), "LRU", distances=0.5).hits.notna().all()


def test_a_second_process_does_not_embed_build_or_compile():
    sweep = "print(len(sc.sweep(sc.load('demo', limit=600), ['LRU', 'FGRVB'], capacities=[{}])))"
    prelude = "import semcache_lib as sc, semcache_lib.neighbours.graph as g\n"
    output(python(sweep.format(10), prelude))
    forbid = """
import numba.core.dispatcher as d, semcache_lib.workloads.embedding_cache as e
del g.build_graph, e._embed, d._FunctionCompiler.compile
"""
    assert output(python(forbid + sweep.format(20), prelude))[0] == "6\n"


def test_a_cache_folder_that_cannot_be_made_costs_only_time(empty_cache, capsys):
    empty_cache.write_text("a file")
    assert sc.sweep(sc.load(["Is it open?", "is it open?"]), "LRU").hits.tolist() == [1, 1, 1]
    assert "Cannot keep embeddings" in capsys.readouterr().err


def test_a_full_disk_loses_no_result(empty_cache, executed):
    sc.sweep(clustered_trace(0, 6_000), **GRID | {"distances": [0.4]})
    before = {path: path.read_bytes() for path in empty_cache.rglob("*") if path.is_file()}
    code = """
import resource, signal
signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
resource.setrlimit(resource.RLIMIT_FSIZE, (50, 50))  # every write now fails part of the way through
print(sc.sweep(trace, **GRID).hits.sum(), len(sc.load(["Is the disk full?"])))
"""
    printed, errors = output(python(code))
    assert all(errors.count(f"Cannot keep {what}") == 1 for what in ("graphs", "finished runs", "embeddings"))
    after = {path: path.read_bytes() for path in empty_cache.rglob("*") if path.is_file()}
    assert {path: content for path, content in after.items() if path.suffix != ".lock"} == before
    executed.clear()
    assert_resumes(executed, RUNS // 2)
    assert printed == f"{sc.sweep(clustered_trace(0, 6_000), **GRID).hits.sum()} 1\n"


# Each of these runs would take ten minutes.
ENDLESS = """
import os, time
class Slow(sc.RankedPolicy):
    def on_lookup(self, request):
        open(os.environ["STARTED"], "w").close()
        time.sleep(0.002)
sc.sweep(trace[list(range(6_000)) * 50], Slow, distances=0.5)
"""


def test_ctrl_c_stops_the_runs_in_progress(tmp_path, monkeypatch):
    monkeypatch.setenv("STARTED", str(started := tmp_path / "started"))
    process = python(ENDLESS, preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL))
    try:
        wait_until(started.exists)
        os.kill(process.pid, signal.SIGINT)
        assert process.communicate(timeout=30)[1].splitlines()[-1] == "KeyboardInterrupt"
    finally:
        process.kill()


def test_ctrl_c_stops_the_search_for_vopt(tmp_path, monkeypatch):
    monkeypatch.setenv("STARTED", str(started := tmp_path / "started"))
    script = """
import os, numpy as np
from semcache_lib.simulation import optimum
def milp(*arguments, solve=optimum.milp, **options):
    open(os.environ["STARTED"], "w").close()
    return solve(*arguments, **options)
optimum.milp = milp
sc.vopt(sc.load(np.random.default_rng(0).normal(size=(900, 3))), distance=0.5, capacity=8, time_limit=600)
"""
    process = python(script, preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL))
    try:
        wait_until(started.exists)
        time.sleep(1)  # until it is inside the solver
        os.kill(process.pid, signal.SIGINT)
        assert "KeyboardInterrupt" in process.communicate(timeout=30)[1]
    finally:
        process.kill()


def test_a_notebooks_interrupt_leaves_nothing_running(tmp_path, monkeypatch):
    monkeypatch.setenv("STARTED", str(started := tmp_path / "started"))
    manager, kernel = start_new_kernel()
    try:
        kernel.execute(PRELUDE + ENDLESS)
        wait_until(started.exists)
        manager.interrupt_kernel()
        assert kernel.get_shell_msg(timeout=30)["content"]["ename"] == "KeyboardInterrupt"
        started.unlink()
        time.sleep(0.5)
        assert not started.exists()
    finally:
        kernel.stop_channels()
        manager.shutdown_kernel(now=True)


def test_one_command_shows_and_clears_the_cache_and_spares_other_files(empty_cache, capsys):
    def sizes(*options):
        assert cli.main(["cache", *options]) == 0
        rows = [line.split() for line in capsys.readouterr().out.splitlines() if line.startswith(" ")]
        return {kind: float(size) for kind, size, _ in rows}

    sc.sweep(clustered_trace(0, 6_000), "LRU", distances=0.8)
    sc.load(["a query"])
    (graph,) = empty_cache.glob("graphs/*")
    assert sizes()["graphs"] == round(graph.stat().st_size / 1e6, 1) > 0
    shutil.copy(graph, graph.with_name(f".{'a' * 32}-{graph.name}"))  # left by a killed process
    others = {empty_cache / name for name in ("notes.txt", "graphs/figure.h5", f"runs/{'a' * 32}")}
    for path in others:
        path.write_text("not ours")
    assert cli.main(["cache", "--clear", "graphs", "grpahs"]) == 1 and graph.exists()
    assert sizes("--clear", "graphs")["graphs"] == 0 and any(empty_cache.glob("runs/*/*.json"))
    assert sizes("--clear")["total"] == 0
    assert {path for path in empty_cache.rglob("*") if path.is_file()} == others
