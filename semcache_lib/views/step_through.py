"""Play a small 2-D trace under any policy, a request at a time, with no kernel."""

from collections.abc import Iterable
from itertools import product

from ..errors import SemcacheError
from ..policies.registry import POLICIES, PolicyLike, policy
from ..workloads.trace import Trace
from . import page, style
from .assets import asset
from .steps import record
from .toys import DISTANCE, names_of


def step_through(
    trace: Trace,
    policies: Iterable[PolicyLike] | None = None,
    capacities: Iterable[int] = (3, 5),
    distance: float = DISTANCE,
) -> None:
    """Show a player for these policies, by default all, at each capacity and in both admission modes."""
    policies = POLICIES if policies is None else policies
    names, choices, sizes = names_of(trace), [policy(which) for which in policies], list(capacities)
    if not (choices and sizes):
        raise SemcacheError("There is nothing to play. Give at least one policy and one capacity.")
    recordings = [
        record(trace, choice, capacity=size, admit=admit, distance=distance)
        for choice, size, admit in product(choices, sizes, style.ADMISSIONS)
    ]
    data = {
        "names": names,
        "texts": trace.texts if page.shows_text(trace) and trace.texts != names else None,
        "places": trace.vectors.astype(float).round(5).tolist(),
        "menus": [
            {"name": "policy", "label": "Policy", "options": [str(choice) for choice in choices]},
            {"name": "capacity", "label": "Capacity (entries)", "options": [str(size) for size in sizes]},
            {"name": "admit", "label": "Admission", "options": list(style.ADMISSIONS.values())},
        ],
        "distance": distance,
        "runs": [
            {"keyName": key, "exact": run.policy.exact, "steps": steps} for run, key, steps in recordings
        ],
        "css": asset("steps.css"),
    }
    page.interactive("step_through.js", data, f"Trace: {trace.origin.title}. Threshold: {distance:g}.")
