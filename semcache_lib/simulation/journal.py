"""Finished runs, each in a file of its own, so that a sweep can be stopped at any moment and resumed."""

import hashlib
import json
from typing import Any

import joblib

from ..storage import atomic_path, cache_folder, saving
from ..version import library_digest
from ..workloads.trace import Trace
from .fingerprint import fingerprint, is_builtin
from .replay import Replay
from .run import Plan

_FORMAT_VERSION = 1


class Journal:
    """The runs of one trace, filed under all that could change their results."""

    def __init__(self, plans: list[Plan], neighbours: str) -> None:
        library = library_digest()
        inputs = f"{library} {fingerprint(Replay)} {_trace_digest(plans[0].trace)} {neighbours}"
        self._folder = cache_folder("runs", make=False) / f"v{_FORMAT_VERSION}-{_digest(inputs)}"
        # A reader's own class may read any variable or file, so it can never be known to be unchanged.
        kinds = {plan.policy.kind for plan in plans}
        self._code = {kind: fingerprint(kind) for kind in kinds if library and is_builtin(kind)}

    def read(self, plan: Plan) -> dict[str, Any] | None:
        """A finished run's metrics. A file that is missing or damaged only means running it again."""
        if plan.policy.kind not in self._code:
            return None
        try:
            record = json.loads((self._folder / self._name(plan)).read_bytes())
            return record["metrics"] if record["checksum"] == _digest(json.dumps(record["metrics"])) else None
        except (OSError, ValueError, KeyError, TypeError):
            return None

    def write(self, plan: Plan, metrics: dict[str, Any]) -> None:
        if plan.policy.kind in self._code:
            record = {"format_version": _FORMAT_VERSION, "metrics": metrics}
            with saving("finished runs"):
                self._folder.mkdir(parents=True, exist_ok=True)
                with atomic_path(self._folder / self._name(plan)) as scratch:
                    scratch.write_text(json.dumps(record | {"checksum": _digest(json.dumps(metrics))}))

    def _name(self, plan: Plan) -> str:
        settings = {name: value for name, value in vars(plan).items() if name not in ("trace", "policy")}
        parameters = joblib.hash(plan.policy.parameters)
        return f"{_digest(f'{self._code[plan.policy.kind]} {parameters} {settings}')}.json"


def _trace_digest(trace: Trace) -> str:
    columns = joblib.hash([trace.point_ids, trace.label_ids, trace.times, trace.costs])
    return _digest(f"{trace.points.digest} {columns} {json.dumps(trace.texts)}")


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:32]
