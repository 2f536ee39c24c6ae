"""A grid of runs, on every core or on a cluster."""

import sys
from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import partial
from itertools import product
from typing import Any

import numpy as np
import pandas as pd

from ..cluster import connected, spread, using
from ..errors import CannotRunError, SemcacheError
from ..memory import within_memory
from ..neighbours.choice import neighbours_for
from ..neighbours.graph import graph_of
from ..neighbours.past import Past
from ..neighbours.rows import Rows
from ..neighbours.scan import Scan
from ..policies.base import Policy
from ..policies.foresight import require_room
from ..policies.registry import PAPER_POLICIES, PolicyLike, UpperBound, policy
from ..units import no_bare_threshold, resolve_distance
from ..workloads.trace import Trace
from .bound import upper_bound
from .journal import Journal
from .run import METRICS, Plan
from .simulate import checked_trace, execute, make_policy

PAPER_DISTANCES = (0.5, 0.7, 0.9)
PAPER_FRACTIONS = tuple(step * 1_250 / 100_000 for step in range(1, 8))


def paper_capacities(requests: int) -> list[int]:
    """The paper's capacities, 1.25% to 8.75% of the requests."""
    return sorted({max(1, round(fraction * requests)) for fraction in PAPER_FRACTIONS})


@no_bare_threshold
def sweep(
    traces: Trace | Iterable[Trace],
    policies: Iterable[PolicyLike] | None = None,
    *,
    distances: Iterable[float] | None = None,
    cosines: Iterable[float] | None = None,
    capacities: Iterable[int] | None = None,
    admit: str | Iterable[str] = "miss",
    batch_size: int = 1,
    k: int = 1,
    seeds: Iterable[int] = (0,),
    ttl: float | None = None,
    sliding: bool = False,
    neighbours: str = "auto",
    resume: bool = True,
    client: Any = None,
) -> pd.DataFrame:
    """Run every combination, and return one row per run. What is left out is as in the paper's grid.

    A run that a trace does not allow, for want of memory or of text, has no metrics and says why in
    `not_run`. The policy "UpperBound" gives rows with the most hits that any policy could have, and no
    other metric. Finished runs are kept, and are not run again unless `resume=False`. With a Dask `client`,
    or its scheduler's address, the cluster does the work. The other arguments are those of `simulate`.
    """
    if distances is not None and cosines is not None:
        raise SemcacheError("Give distances= or cosines=, not both.")
    unit, given = ("distances", distances) if cosines is None else ("cosines", cosines)
    thresholds = [(x, None) if cosines is None else (None, x) for x in _listed(unit, given, PAPER_DISTANCES)]
    choices = [policy(which) for which in _listed("policies", policies, PAPER_POLICIES)]
    sizes = None if capacities is None else _listed("capacities", capacities)
    modes, seeds = _listed("admit", admit), _listed("seeds", seeds)
    grids = []
    for trace in map(checked_trace, _listed("traces", traces)):
        radii = [resolve_distance(distance, cosine, trace.normalized) for distance, cosine in thresholds]
        cells = product(radii, modes, choices, sizes or paper_capacities(len(trace)), seeds)
        plan = partial(Plan, trace, batch_size=batch_size, k=k, ttl=ttl, sliding=sliding)
        grids.append(
            [plan(choice, radius, size, mode, seed=seed) for radius, mode, choice, size, seed in cells]
        )
    with connected(client) as client:
        rows = [row for plans in grids for row in _run_all(plans, neighbours, resume, client)]
    table = pd.DataFrame(rows, columns=[*grids[0][0].to_dict(), *METRICS, "not_run"])
    return table.astype({count: "Int64" for count in ("hits", "backend_calls") if table[count].hasnans})


def _listed(name: str, values: Any, default: Sequence[Any] = ()) -> list[Any]:
    values = default if values is None else values
    values = [values] if isinstance(values, str) or not isinstance(values, Iterable) else list(values)
    if not values:
        raise SemcacheError(f"{name} is empty. Give at least one.")
    return values


def _run_all(plans: list[Plan], neighbours: str, resume: bool, client: Any) -> list[dict[str, Any]]:
    """Run those plans of one trace that have not been run before."""
    trace, journal = plans[0].trace, Journal(plans, neighbours)
    results = [journal.read(plan) if resume else None for plan in plans]

    def keep(number: int, result: dict[str, Any]) -> None:
        results[number] = result
        if "not_run" not in result:
            journal.write(plans[number], result)

    if waiting := [number for number, result in enumerate(results) if result is None]:
        with using(client):
            sources = _sources([plans[number] for number in waiting], neighbours)
            spread(_measure, (plans, sources), waiting, f"Sweeping {trace.origin.title}", "runs", keep)
    return [
        plan.to_dict() | {"not_run": ""} | (result or {}) for plan, result in zip(plans, results, strict=True)
    ]


def _measure(shared: tuple[list[Plan], dict[float, Rows | Scan]], number: int) -> dict[str, Any]:
    plans, sources = shared
    plan = plans[number]

    def source_for(made: Policy) -> Rows | Scan:
        radius = _rounded(made.radius)
        return graph_of(plan.trace.points, radius) if made.clairvoyant else sources[radius]

    try:
        if plan.policy.kind is UpperBound:
            hits = upper_bound(plan)
            return {"hits": hits, "hit_rate": hits / len(plan.trace)}
        run = execute(plan, source_for)
        return {metric: getattr(run, metric) for metric in METRICS}
    except CannotRunError as error:
        return {"not_run": str(error)}


@within_memory()
def _sources(plans: list[Plan], neighbours: str) -> dict[float, Rows | Scan]:
    """Neighbours for each radius, so that no run builds them alone. The widest graph serves the rest."""
    trace = plans[0].trace
    slots: dict[float, list[int]] = {}
    histories: dict[float, int] = {}
    for plan in plans:
        if not plan.policy.kind.clairvoyant:
            probe = make_policy(plan)  # also finds bad parameters before slow work
            radius = _rounded(probe.radius)
            if not probe.exact:
                slots.setdefault(radius, []).append(probe.cache.count)
            if probe.past_seen:
                histories[radius] = max(probe.history, histories.get(radius, 0))
    foreseen, sources = _foreseeable(plans), {}
    for radius in sorted(foreseen | set(slots), reverse=True):
        if radius in foreseen:
            with suppress(CannotRunError):  # each such run will say so in its row
                graph_of(trace.points, radius)
        if sizes := slots.get(radius):
            sources[radius] = neighbours_for(trace, radius, len(sizes), sum(sizes), neighbours)
            if radius in histories:
                Past(trace, histories[radius], radius, isinstance(sources[radius], Scan))  # keeps its graph
    return sources


def _foreseeable(plans: list[Plan]) -> set[float]:
    """The radii at which some clairvoyant run would fit. Those that would not are announced at once."""
    names: dict[tuple[float, bool], set[str]] = {}
    for plan in plans:
        if plan.policy.kind.clairvoyant:
            names.setdefault((plan.distance, plan.policy.kind.reads_covers), set()).add(plan.policy.name)
    radii = set()
    for (distance, covers), refused in names.items():
        try:
            require_room(plans[0].trace, distance, covers)
            radii.add(_rounded(distance))
        except CannotRunError as error:
            print(f"Not running {', '.join(sorted(refused))}. {error}", file=sys.stderr)
    return radii


def _rounded(radius: float) -> float:
    return float(np.float32(radius))
