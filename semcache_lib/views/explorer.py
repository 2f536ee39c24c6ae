"""Controls over a sweep's table that need no kernel, so that they work in the built site."""

from collections.abc import Iterable

import pandas as pd

from ..errors import SemcacheError, unknown_name
from . import page, style

_METRICS = ("hit_rate", "mean_hit_distance", "backend_calls", "recall_at_k", "false_hit_rate", "cost_saved")
_MENUS = {"workload": "Workload", "admit": "Admission", "batch_size": "Batch size", "k": "Neighbours, K"}


def explorer(
    runs: pd.DataFrame,
    policies: Iterable[str] | None = None,
    distance: float = 0.7,
    caption: str = "Each point is a replay of the whole trace.",
) -> None:
    """Show any table from `sweep`, averaged over its seeds, starting with these policies at this distance."""
    for column in ("workload", "policy", "admit", "distance", "capacity", "hit_rate"):
        if column not in runs:
            raise SemcacheError(f"The table has no column {column!r}. Give one that sweep() made.")
    if runs.empty:
        raise SemcacheError("The table has no rows. Give one that sweep() made.")
    runs = runs.assign(workload=_workload_labels(runs))
    menus = [c for c in _MENUS if c in ("workload", "admit") or (c in runs and runs[c].nunique() > 1)]
    metrics = [metric for metric in _METRICS if metric in runs and runs[metric].notna().any()]
    if "recall_at_k" in metrics and ("k" not in runs or (runs["k"] == 1).all()):
        metrics.remove("recall_at_k")  # it equals the hit rate
    keys = [*menus, "policy", "distance", "capacity"]
    if runs.duplicated([*keys, *{"seed"}.intersection(runs)]).any():
        raise SemcacheError("Several rows have the same settings. Filter or average the table first.")
    values = metrics + ["cosine"] * ("cosine" in runs)
    points = runs.astype(dict.fromkeys(values, float)).groupby(keys, sort=False)[values].mean().reset_index()

    names = points["policy"].unique().tolist()
    shown = [name for name in style.TELLING_POLICIES if name in names] if policies is None else list(policies)
    for name in shown:
        if name not in names:
            raise unknown_name("policy in this table", name, names)
    if policies is None and (len(names) <= len(style.TELLING_POLICIES) or not shown):
        shown = names[: len(style.TELLING_POLICIES)]

    numbered = points.assign(**{column: pd.factorize(points[column])[0] for column in [*menus, "policy"]})
    data = {
        "columns": numbered.columns.tolist(),
        "rows": numbered.round(6).astype(object).to_numpy().tolist(),
        "menus": [
            {
                "column": column,
                "label": _MENUS[column],
                "options": [_option(column, value) for value in points[column].unique()],
            }
            for column in menus
        ],
        "metrics": metrics,
        "axes": {column: style.AXES[column] for column in [*metrics, "capacity", "distance"]},
        "policies": [
            {"name": name, "label": style.plain(name), "on": name in shown, "style": style.policy_style(name)}
            for name in names
        ],
        "distance": distance,
        "template": style.TEMPLATE.to_plotly_json(),
    }
    page.interactive("explorer.js", data, caption, download=points)


def _option(column: str, value: object) -> str:
    return style.ADMISSIONS.get(str(value), str(value)) if column == "admit" else str(value)


def _workload_labels(runs: pd.DataFrame) -> pd.Series:
    titles = style.workload_titles(runs)
    if "model" in runs and runs.groupby("workload")["model"].nunique().max() > 1:
        return titles + ", " + runs["model"].fillna("own vectors")
    return titles
