"""Sweeps on a real Dask cluster, whose worker processes share no cache folder."""

import importlib
import os
import signal
import socket
import sys
import time
from collections import Counter
from contextlib import contextmanager

import numpy as np
import pandas as pd
import pytest
from brute_force import clustered_trace

import semcache_lib as sc
from semcache_lib import cli, cluster
from semcache_lib.neighbours.pairs import PairFinder
from semcache_lib.workloads import embedding_cache
from semcache_lib.workloads.embedding import get_embedder

GRID = {
    "policies": ["LRU", "SphereLFU", "FGRVB", "Coverage", "UpperBound"],
    "distances": [0.4, 0.5],
    "capacities": [20, 50, 100],
}


@contextmanager
def two_workers(folders):
    from distributed import Client, LocalCluster

    def own_cache_folder():
        os.environ["SEMCACHE_CACHE"] = str(folders / str(os.getpid()))

    options = {
        "n_workers": 2,
        "threads_per_worker": 1,
        "host": "127.0.0.1",
        "dashboard_address": "127.0.0.1:0",
    }
    with LocalCluster(**options) as local, Client(local, set_as_default=False) as connected:
        connected.register_worker_callbacks(own_cache_folder)
        yield connected
    assert not list(folders.rglob("*.h5"))  # no worker built a whole graph for itself


@pytest.fixture(scope="module")
def client(extra, tmp_path_factory):
    extra("distributed")
    with two_workers(tmp_path_factory.mktemp("workers")) as connected:
        yield connected


@pytest.fixture(scope="module")
def expected():
    return sc.sweep(clustered_trace(0, 6_000), **GRID, resume=False)


def wait_until_idle(client):
    for _ in range(600):
        if not client.run_on_scheduler(lambda dask_scheduler: len(dask_scheduler.tasks)) and not any(
            client.run(lambda dask_worker: len(dask_worker.state.tasks)).values()
        ):
            return
        time.sleep(0.1)
    pytest.fail("The cluster still holds tasks or data.")


def test_the_table_is_identical_and_arrays_move_once(client, expected, empty_cache, monkeypatch):
    def send(self, value, send=cluster.Cluster._send):
        if isinstance(value, np.ndarray):
            sent[(future := send(self, value)).key] = value.tobytes()
            return future
        client.amm.run_once()  # between stages, Dask looks for spare copies to drop
        time.sleep(0.2)
        return send(self, value)

    sent, trace = {}, clustered_trace(0, 6_000)
    monkeypatch.setattr(cluster.Cluster, "_send", send)
    monkeypatch.delattr(PairFinder, "between")  # from this process, which must leave the work to others
    pd.testing.assert_frame_equal(sc.sweep(trace, **GRID, client=client), expected, check_exact=True)

    assert list(sent.values()).count(trace.points.vectors.tobytes()) == 1
    logs = client.run(lambda dask_worker: list(dask_worker.transfer_incoming_log)).values()
    for log in logs:
        arrivals = Counter(key for transfer in log for key in transfer["keys"] if key in sent)
        assert set(arrivals.values()) <= {1}
    assert any(key in sent for log in logs for transfer in log for key in transfer["keys"])
    assert len(list(empty_cache.glob("runs/*/*.json"))) == len(expected)
    wait_until_idle(client)


@pytest.mark.parametrize(("stage", "victims"), [("strips", 1), ("runs", 2)])
def test_the_table_is_identical_when_workers_are_killed(
    extra, expected, empty_cache, tmp_path, monkeypatch, stage, victims
):
    def spread(self, work, shared, tasks, description, unit, keep, spread=cluster.Cluster.spread):
        def keep_and_kill(task, result):
            while unit == stage and doomed:
                os.kill(doomed.pop(), signal.SIGKILL)
            return keep(task, result)

        return spread(self, work, shared, tasks, description, unit, keep_and_kill)

    extra("distributed")
    monkeypatch.setattr(cluster.Cluster, "spread", spread)
    with two_workers(tmp_path / "workers") as client:
        doomed = list(client.run(os.getpid).values())[:victims]
        table = sc.sweep(clustered_trace(0, 6_000), **GRID, client=client)
    assert not doomed
    pd.testing.assert_frame_equal(table, expected, check_exact=True)


def test_the_command_embeds_and_scans_on_the_cluster(client, tmp_path, monkeypatch):
    (log := tmp_path / "log.txt").write_text("\n".join(f"Where is order {n % 70}?" for n in range(200)))
    monkeypatch.setattr(embedding_cache, "TEXTS_PER_SAVE", 32)
    for name, options in (("here", []), ("there", ["--scheduler", client.scheduler.address])):
        monkeypatch.setenv("SEMCACHE_CACHE", str(tmp_path / name))
        grid = ["--policies", "LFU,Surprisal,Exact", "--capacities", "5,9"]
        assert cli.main(["sweep", str(log), *grid, *options, "--out", str(tmp_path / f"{name}.csv")]) == 0
        monkeypatch.setattr(type(get_embedder()), "embed", None)
    assert (tmp_path / "here.csv").read_text() == (tmp_path / "there.csv").read_text()
    scanned = sc.sweep(sc.load(log), "LFU", capacities=5, neighbours="scan", client=client.scheduler.address)
    assert scanned.hits.tolist() == pd.read_csv(tmp_path / "here.csv").hits[::6].tolist()


def test_a_readers_policy_travels_and_its_error_stops_the_other_runs(client):
    class Mine(sc.RankedPolicy):
        def __init__(self, setting, pause=0):
            super().__init__(setting)
            self.pause = pause

        def on_lookup(self, request):
            time.sleep(self.pause)
            if self.pause and self.cache.capacity == 1 and request.index == 500:
                raise ZeroDivisionError("my own fault")

    trace = clustered_trace(0, 500)
    table = sc.sweep(trace, [Mine, "FIFO"], distances=0.6, capacities=9, client=client, resume=False)
    assert table.hits[0] == table.hits[1]
    endless, slow = trace[list(range(500)) * 600], sc.policy(Mine, pause=0.002)  # ten minutes a run
    with pytest.raises(ZeroDivisionError, match="my own fault"):
        sc.sweep(endless, slow, distances=0.6, capacities=[1, 2], client=client)
    wait_until_idle(client)


def test_a_readers_module_is_sent_as_it_is_now(client, tmp_path, monkeypatch):
    (tmp_path / "my_policy.py").write_text(
        "import my_keys, semcache_lib as sc\n"
        "class Mine(sc.RankedPolicy):\n"
        "    def key_when_stored(self, request): return my_keys.key(request.index)\n"
    )
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)

    def hits_on_both(mine):
        settings = {"traces": clustered_trace(0, 500), "policies": mine, "distances": 0.6, "capacities": 9}
        here = sc.sweep(**settings).hits[0]
        assert sc.sweep(**settings, client=client).hits[0] == here
        return here

    seen = []
    for key in ("index % 7", "-index"):
        (tmp_path / "my_keys.py").write_text(f"def key(index): return {key}")
        importlib.invalidate_caches()
        importlib.reload(importlib.import_module("my_keys"))
        seen.append(hits_on_both(mine := importlib.import_module("my_policy").Mine))
    del mine.key_when_stored
    assert len({*seen, hits_on_both(mine)}) == 3


def test_a_cluster_with_no_worker_says_so_and_waits(extra, empty_cache, monkeypatch):
    extra("distributed")
    from distributed import Client, LocalCluster

    said = []
    with LocalCluster(
        n_workers=0, threads_per_worker=1, dashboard_address="127.0.0.1:0", host="127.0.0.1"
    ) as local:
        monkeypatch.setattr(cluster, "_PATIENCE_SECONDS", 0.1)
        monkeypatch.setattr(cluster, "print", lambda line, **_: (said.append(line), local.scale(1)), False)
        with Client(local, set_as_default=False) as client:
            assert sc.sweep(clustered_trace(0, 100), "LRU", client=client).hits.notna().all()
    assert said == ["The Dask cluster has no worker. Waiting for one."]


def test_a_worker_with_other_code_is_refused(client, empty_cache, monkeypatch):
    monkeypatch.setattr("semcache_lib.parcel.library_digest", lambda: "an earlier release")
    with pytest.raises(sc.SemcacheError, match="runs other code"):
        sc.sweep(clustered_trace(0, 100), "LRU", client=client)


def test_a_scheduler_that_is_not_there_is_named(extra, monkeypatch):
    extra("distributed")
    monkeypatch.setattr(cluster, "_CONNECT_SECONDS", 0.5)
    with socket.socket() as silent:
        silent.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{silent.getsockname()[1]}"
        with pytest.raises(sc.SemcacheError, match=f"No Dask scheduler answers at {address}"):
            sc.sweep(clustered_trace(0, 100), "LRU", client=address)
    with pytest.raises(sc.SemcacheError, match="Expected a Dask Client"):
        sc.sweep(clustered_trace(0, 100), "LRU", client=8786)
