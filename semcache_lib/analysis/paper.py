"""What the chapters on the paper share: its grid's policies and samples, and ways to read their tables."""

from collections.abc import Sequence

import pandas as pd
from scipy import stats

from ..policies.registry import PAPER_POLICIES
from ..workloads.catalog import PAPER_DATASETS, SAMPLES

GRID_POLICIES = [*PAPER_POLICIES, "SphereLFU-artifact"]
SPHERES = ["SphereLFU", "SphereLFU-artifact"]
RANDOMISED = ["RAP", "ClusterLFU", "ClusterLRU"]

COLUMNS = ["workload", "policy", "admit", "distance", "capacity", "requests"]
COLUMNS += ["hits", "hit_rate", "mean_hit_distance", "backend_calls"]


def named_samples(samples: str | Sequence[str] | None) -> list[str]:
    """None is the catalog's real samples, and "paper" is the paper's own datasets."""
    if isinstance(samples, str):
        return list(PAPER_DATASETS) if samples == "paper" else [samples]
    return list(samples or SAMPLES)


def by_policy(
    runs: pd.DataFrame, metric: str, index: Sequence[str] = ("workload", "distance", "capacity")
) -> pd.DataFrame:
    """One column per policy, and one row per setting, in the table's order."""
    wide = runs.pivot(index=list(index), columns="policy", values=metric).astype(float)
    return wide.reindex(runs.set_index(list(index)).index.unique())


def with_reported_distance(grid: pd.DataFrame) -> pd.DataFrame:
    """Add the paper's code's count: the same sum of distances, over the hits that the policy reports."""
    return grid.assign(reported=grid.mean_hit_distance * grid.hits / grid.in_range.fillna(grid.hits))


def intervals(values: pd.Series, by: str | list[str] = "workload") -> pd.DataFrame:
    """The mean of each group of repeats, with Student's 95% interval. `by` names levels of the index."""
    groups = values.groupby(by, sort=False)
    mean, margin = groups.mean(), groups.sem() * stats.t.ppf(0.975, groups.count() - 1)
    return pd.DataFrame({"mean": mean, "low": mean - margin, "high": mean + margin})
