"""Charts that compare policies across workloads: panels under a menu, and rows of dots."""

from collections.abc import Callable, Mapping
from typing import Any

import pandas as pd
import plotly.graph_objects as go

from ..analysis.paper import intervals
from ..units import cosine_of
from . import page, style

Draw = Callable[[pd.DataFrame, str], go.Figure]

_SYMBOLS = ("circle", "square", "diamond", "triangle-up")


def per_distance(runs: pd.DataFrame, draw: Draw, caption: str) -> None:
    """Show `draw(rows, workload)` for every workload, under a menu of the distances, widest first."""
    choices = []
    for distance in sorted(runs.distance.unique(), reverse=True):
        groups = runs[runs.distance == distance].groupby("workload", sort=False)
        charts = [draw(rows, str(name)).update_layout(template="none").to_dict() for name, rows in groups]
        choices.append({"name": f"{distance:g} (cosine {cosine_of(distance):.3f})", "charts": charts})
    data = {
        "label": "Threshold (L2 distance)",
        "choices": choices,
        "template": style.TEMPLATE.to_plotly_json(),
    }
    page.interactive("panel-menu.js", data, caption, download=runs)


def dots(
    values: pd.DataFrame, axis: str, title: str = "", percent: bool = False, zero: bool = False
) -> go.Figure:
    """One row of the chart for each row of `values`, and one kind of dot for each column."""
    chart = _rows_chart(axis, title, len(values), percent, zero)
    for (name, column), colour, symbol in zip(values.items(), style.COLOURS, _SYMBOLS, strict=False):
        marker = {"color": colour, "symbol": f"{symbol}-open", "size": 10, "line_width": 2}
        labels = [style.plain(label) for label in values.index]
        chart.add_scatter(x=column.tolist(), y=labels, name=style.plain(name), mode="markers", marker=marker)
    return chart.update_traces(cliponaxis=False).update_layout(
        showlegend=True, height=chart.layout.height + 45
    )


def shares_chart(rows: pd.DataFrame, title: str, lowest: float) -> go.Figure:
    """A row for each `workload`: every `policy`'s `mean` share of the bound, from `low` to `high`."""
    chart = _rows_chart("Hits (% of the upper bound)", title, rows.workload.nunique() + 4, percent=True)
    for name, shares in rows.set_index("workload").groupby("policy"):
        _add_intervals(chart, shares, name=style.plain(name), **style.policy_style(str(name)))
    return chart.update_xaxes(range=[lowest - 0.01, 1.01])


def show_leads(leads: Mapping[str, pd.Series], caption: str, axis: str = "Hit rate (% points)") -> None:
    """A chart for each difference between policies: its mean on each workload, with a 95% interval."""
    charts, tables = [], {title: intervals(lead) for title, lead in leads.items()}
    for title, lead in tables.items():
        chart = _add_intervals(_rows_chart(axis, title, len(lead), zero=True), lead, marker_size=5)
        charts.append(chart.update_layout(showlegend=False, xaxis_hoverformat=".3~f"))
    page.figure(charts, caption, pd.concat(tables, names=["difference"]))
    for title, lead in tables.items():
        page.say(
            "- **{title}** is clearly positive on {above} of {count} workloads, "
            "and clearly negative on {below}.",
            title=title,
            above=(lead.low > 0).sum(),
            below=(lead.high < 0).sum(),
            count=len(lead),
        )


def _add_intervals(chart: go.Figure, rows: pd.DataFrame, **look: Any) -> go.Figure:
    mean, labels = rows["mean"], [style.plain(label) for label in rows.index]
    bars = {"array": list(rows.high - mean), "arrayminus": list(mean - rows.low), "thickness": 1.5}
    return chart.add_scatter(x=list(mean), y=labels, error_x=bars, mode="markers", cliponaxis=False, **look)


def _rows_chart(axis: str, title: str, rows: int, percent: bool = False, zero: bool = False) -> go.Figure:
    chart = style.chart(axis, "", title, height=95 + 22 * rows)
    chart.update_layout(title_xref="container", title_x=0.03)  # the labels leave too little room beside them
    chart.update_yaxes(type="category", autorange="reversed", dtick=1, ticklabelstandoff=8)
    if percent:
        chart.update_xaxes(tickformat=".0%", hoverformat=".1%")
    if zero:
        chart.update_xaxes(zeroline=True, zerolinecolor=style.GREY, rangemode="tozero")
    return chart
