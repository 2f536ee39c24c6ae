"""A reader's own class, plain and compiled."""

import gc
import shutil
import subprocess
import sys
import weakref
from enum import Enum
from pathlib import Path
from types import ModuleType

import numpy as np
import pytest
from brute_force import lattice_trace
from numba.core import event

import semcache_lib as sc

SETTINGS = {"distance": 1.2, "capacity": 5, "admit": "always"}
TRACE = lattice_trace(0, requests=400)
CREDIT = 1.0


class DictLFU(sc.Policy):
    def __init__(self, setting, credit=1):
        super().__init__(setting)
        self.counts, self.credit = {}, credit

    def on_hit(self, request, slot, distance):
        self.counts[slot] += self.credit

    def choose_victim(self, request):
        return min(self.counts, key=self.counts.get)

    def on_store(self, request, slot):
        self.counts[slot] = 0

    def on_remove(self, slot):
        del self.counts[slot]


class CompiledLFU(sc.RankedPolicy):
    compiled = True

    def __init__(self, setting):
        super().__init__(setting)
        self.hits, self.total, self.by_slot = 0, 0.0, np.zeros((self.cache.count, 2))

    def on_hit(self, request, slot, distance):
        self.hits += 1
        self.total += distance
        self.by_slot[slot, 1] += 1
        self.ranks.add(slot, CREDIT)


def frame(policy):
    return sc.simulate(TRACE, policy, **SETTINGS).to_frame()


def test_a_plain_class_runs_as_it_is_with_parameters():
    assert frame(DictLFU).equals(frame("LFU"))
    table = sc.sweep(TRACE, [sc.policy(DictLFU, credit=0), "FIFO"], distances=[1.2], capacities=[5])
    assert table.policy.tolist() == ["DictLFU:credit=0", "FIFO"]
    assert table.hits[0] == table.hits[1]


def test_a_compiled_class_keeps_its_state_and_sees_a_changed_global(monkeypatch):
    run = sc.simulate(TRACE, CompiledLFU, **SETTINGS)
    assert run.to_frame().equals(frame("LFU"))
    assert run.policy.hits == run.policy.by_slot[:, 1].sum() == run.hits
    assert run.policy.total / run.hits == pytest.approx(run.mean_hit_distance)
    monkeypatch.setitem(globals(), "CREDIT", 0.0)
    assert frame(CompiledLFU).equals(frame("FIFO"))


def test_what_cannot_be_compiled_faithfully_is_refused():
    class WithDict(DictLFU):
        compiled = True

    class Truncating(CompiledLFU):
        compiled = True

        def on_hit(self, request, slot, distance):
            self.hits += distance

    class Importing(CompiledLFU):
        compiled = True

        def on_hit(self, request, slot, distance):
            import math

            self.total += math.exp(distance)

    with pytest.raises(sc.SemcacheError, match="Importing cannot be compiled"):
        frame(Importing)
    with pytest.raises(sc.SemcacheError, match=r"WithDict cannot be compiled .*'counts'"):
        frame(WithDict)
    with pytest.raises(sc.SemcacheError, match="hits began as int64 but is given float64"):
        frame(Truncating)


@pytest.mark.parametrize(
    ("methods", "message"),
    [
        ({"choose_victim": lambda self, request: -1}, "only a resident's slot"),
        ({"on_offer": lambda self, request: self.cache.store()}, "after making room"),
        ({"on_lookup": lambda self, request: self.cache.store()}, "in on_offer"),
        ({"on_lookup": lambda self, request: self.cache.remember()}, "more ghosts than it declared"),
        ({}, "has no choose_victim"),
    ],
)
def test_a_policy_that_breaks_the_rules_is_told_so(methods, message):
    with pytest.raises(sc.SemcacheError, match=message):
        frame(type("Broken", (sc.Policy,), methods))


def test_a_new_policy_compiles_only_its_own_code():
    class Newcomer(CompiledLFU):
        compiled = True

    frame("LFU")
    with event.install_recorder("numba:compile") as compilations:
        frame(Newcomer)
    names = {each.data["dispatcher"].py_func.__name__ for _, each in compilations.buffer}
    assert "on_hit" in names and not names & {"advance", "gather", "look_up"}


def test_a_compiled_policys_error_reaches_the_reader():
    class Wild(CompiledLFU):
        compiled = True

        def on_hit(self, request, slot, distance):
            self.ranks.add(slot + 10**9, 1.0)

    with pytest.raises(IndexError):
        frame(Wild)


def test_a_compiled_class_sees_another_ufunc_and_a_changed_module():
    settings = ModuleType("settings")

    def crediting(function):
        class Crediting(sc.RankedPolicy):
            compiled = True

            def __init__(self, setting):
                super().__init__(setting)
                self.setting = setting  # which is frozen

            def on_hit(self, request, slot, distance):
                self.ranks.add(slot, function(settings.credit))

        return Crediting

    settings.credit = 0.0
    assert frame(crediting(np.cos)).equals(frame("LFU"))
    assert frame(crediting(np.sin)).equals(frame("FIFO"))
    settings.credit = np.pi / 2
    assert frame(crediting(np.sin)).equals(frame("LFU"))


def test_a_compiled_class_sees_an_edited_enum():
    class Crediting(sc.RankedPolicy):
        compiled = True

        def on_hit(self, request, slot, distance):
            self.ranks.add(slot, credits.HIT.value)

    for credit, twin in ((1.0, "LFU"), (0.0, "FIFO")):
        credits = Enum("Credits", {"HIT": credit})
        assert frame(Crediting).equals(frame(twin))


def test_a_finished_run_is_freed_without_the_garbage_collector():
    frame("LFU")
    gc.disable()
    try:
        outcomes = weakref.ref(sc.simulate(TRACE, "LFU", **SETTINGS).outcomes)
        assert outcomes() is None
    finally:
        gc.enable()


def test_a_second_process_compiles_nothing_until_a_policy_is_edited(tmp_path):
    shutil.copytree(
        Path(sc.__file__).parent, tmp_path / "semcache_lib", ignore=shutil.ignore_patterns("*.pyc")
    )
    script = """
import semcache_lib as sc
from numba.core import event
trace = sc.Trace.from_vectors([[0], [0], [5], [9], [0]], normalize=False)
with event.install_recorder("numba:run_pass") as passes:
    print(sc.simulate(trace, "LFU", distance=1, capacity=2).hits, bool(passes.buffer))
"""

    def run():
        return subprocess.check_output([sys.executable, "-B", "-c", script], cwd=tmp_path, text=True).split()

    assert run()[0] == "2"
    assert run() == ["2", "False"]
    source = tmp_path / "semcache_lib" / "policies" / "frequency.py"
    source.write_text(source.read_text().replace("add(slot, 1.0)", "add(slot, -1.0)"))
    assert run() == ["1", "True"]
