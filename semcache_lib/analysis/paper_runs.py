"""The measurements behind the reproduction and the audit, in the form that `page.published` calls.

Traces are loaded without the guard, as in the paper. Capacities are shares of a trace's length.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence

import numpy as np
import pandas as pd

from ..policies.future import Future
from ..policies.registry import PAPER_POLICIES, PolicyLike
from ..simulation.simulate import simulate
from ..simulation.sweep import sweep
from ..workloads.catalog import PAPER_DATASETS, SAMPLES
from ..workloads.trace import Trace
from .recreations import RecreatedARC, RecreatedClusterLFU, RecreatedClusterLRU, RecreatedCRVB

Load = Callable[..., Trace]

GRID_POLICIES = (*PAPER_POLICIES, "SphereLFU-artifact")
CLAIRVOYANT = ("CRVB", "FGRVB", "RGRVB")
SPHERES = ("SphereLFU", "SphereLFU-artifact")
RANDOMISED = ("RAP", "ClusterLFU", "ClusterLRU")
RECREATIONS = (RecreatedARC, RecreatedClusterLFU, RecreatedClusterLRU, RecreatedCRVB)

COLUMNS = ["workload", "policy", "admit", "distance", "capacity", "requests"]
COLUMNS += ["hits", "hit_rate", "mean_hit_distance", "backend_calls"]


def named_samples(samples: str | Sequence[str] | None) -> list[str]:
    """None is the catalog's real samples, and "paper" is the paper's own datasets."""
    if isinstance(samples, str):
        return list(PAPER_DATASETS) if samples == "paper" else [samples]
    return list(samples or SAMPLES)


def paper_grid(load: Load, samples: Sequence[str], seed: int) -> pd.DataFrame:
    """The paper's distances and capacities, under both admission modes.

    SphereLFU's rows also have `in_range`: the residents in range of a request, summed over the requests.
    """
    tables = []
    for trace in _traces(load, samples):
        others = [name for name in GRID_POLICIES if name not in SPHERES]
        tables.append(sweep(trace, others, admit=["always", "miss"], seeds=[seed]))
        # SphereLFU credits every resident in range whatever K is, and never stores a hit.
        spheres = sweep(trace, SPHERES, k=len(trace), seeds=[seed])
        spheres["in_range"] = (spheres.recall_at_k * len(trace) ** 2).round()
        tables += [spheres.assign(admit="always"), spheres]
    return pd.concat(tables).astype({"in_range": "Int64"})[[*COLUMNS, "in_range", "not_run"]]


def distance_curves(
    load: Load, samples: Sequence[str], distances: Sequence[float], share: float
) -> pd.DataFrame:
    """The clairvoyant policies and LFU at each distance, with the `overlap` of CRVB's cliques."""
    tables = []
    for trace in _traces(load, samples):
        for distance in sorted(distances, reverse=True):  # the widest graph serves the rest
            runs = _at(trace, [*CLAIRVOYANT, "LFU"], distance, [share])
            tables.append(runs.assign(overlap=clique_overlap(trace, distance)))
    return pd.concat(tables)


def clique_overlap(trace: Trace, distance: float) -> float:
    """The share of requests that have a neighbour outside their own clique."""
    future = Future.of(trace, distance)
    clique_of = future.cliques[trace.point_ids]
    return float(np.mean(future.degrees[trace.point_ids] > np.bincount(clique_of)[clique_of]))


def shuffled_runs(
    load: Load, samples: Sequence[str], distance: float, share: float, seeds: Sequence[int]
) -> pd.DataFrame:
    """Every policy and re-creation on a fresh shuffle for each seed. The seed also drives the policy."""
    return pd.concat(
        _at(trace.shuffled(seed), [*GRID_POLICIES, *RECREATIONS], distance, [share], [seed])
        for trace in _traces(load, samples)
        for seed in seeds
    )


def seeded_runs(
    load: Load, samples: Sequence[str], distance: float, share: float, seeds: Sequence[int]
) -> pd.DataFrame:
    """The policies that draw random numbers, once for each seed, with the requests in their own order."""
    return pd.concat(_at(trace, RANDOMISED, distance, [share], seeds) for trace in _traces(load, samples))


def recreated_runs(
    load: Load, samples: Sequence[str], distance: float, shares: Sequence[float]
) -> pd.DataFrame:
    """The re-creations and the policies that they are compared with, and how many requests each stored."""
    policies: list[PolicyLike] = [*RECREATIONS, "FIFO", "LFU", "ARC", *RANDOMISED, "CRVB", "RGRVB"]
    rows = []
    for trace in _traces(load, samples):
        for policy in policies:
            for capacity in _capacities(trace, shares):
                run = simulate(trace, policy, distance=distance, capacity=capacity, admit="always")
                rows.append(run.to_dict() | {"stored": int(run.outcomes.stored.sum())})
    return pd.DataFrame(rows)[[*COLUMNS, "stored"]]


def _traces(load: Load, samples: Sequence[str]) -> Iterator[Trace]:
    return (load(name, guard=False) for name in samples)


def _capacities(trace: Trace, shares: Iterable[float]) -> list[int]:
    return [max(1, round(share * len(trace))) for share in shares]


def _at(
    trace: Trace,
    policies: Iterable[PolicyLike],
    distance: float,
    shares: Iterable[float],
    seeds: Iterable[int] = (0,),
) -> pd.DataFrame:
    capacities = _capacities(trace, shares)
    runs = sweep(trace, policies, distances=[distance], capacities=capacities, admit="always", seeds=seeds)
    return runs[[*COLUMNS, "seed"]]
