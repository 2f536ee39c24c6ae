"""Charts that describe a workload."""

import textwrap

import numpy as np
import pandas as pd
import plotly.graph_objects as go
from plotly.colors import sample_colorscale

from ..workloads.trace import Trace
from . import style
from .page import shows_text

LOG_AXIS = {"type": "log", "dtick": 1, "tickformat": "~s", "hoverformat": ","}
_HOVER_WIDTH, _HOVER_LINES = 45, 4


def neighbour_chart(neighbours: pd.DataFrame, title: str) -> go.Figure:
    """Figure 7 for one workload. A curve ends where requests have no neighbours, as 0 has no logarithm."""
    chart = style.chart("Rank of the request", "Neighbours (requests)", title, showlegend=True)
    curves = neighbours.groupby("distance")
    # The ends of the scale would vanish on a dark or a light page.
    colours = sample_colorscale("Viridis", np.linspace(0.2, 0.92, len(curves)).tolist())
    for (distance, curve), colour in zip(curves, colours, strict=True):
        curve = curve[curve["neighbours"] > 0]
        chart.add_scatter(
            x=curve["rank"].tolist(),
            y=curve["neighbours"].tolist(),
            name=f"{distance:g}",
            mode="lines",
            line_color=colour,
        )
    legend = {"orientation": "v", "title_text": "L2", "traceorder": "reversed", "tracegroupgap": 0}
    legend_place = {"x": 1.02, "y": 1, "yref": "paper", "yanchor": "top"}
    return chart.update_layout(xaxis=LOG_AXIS, yaxis=LOG_AXIS, legend=legend | legend_place)


def map_chart(trace: Trace, spots: pd.DataFrame) -> go.Figure:
    """Spots (x, y, request, requests), with each one's query on hover if the trace's text may be shown."""
    hover = spots["requests"].map("Requests: {:,}".format)
    if shows_text(trace):
        hover = trace.requests["text"].iloc[spots["request"]].map(_wrapped).to_numpy() + hover
    hidden = {"visible": False}
    chart = style.chart("x", "y", trace.origin.title, xaxis=hidden, yaxis=hidden, showlegend=True, height=520)
    once = (spots["requests"] == 1).to_numpy()
    for name, rows, colour, symbol in (
        ("asked once", once, style.SKY, "circle"),
        ("repeated; larger is more often", ~once, style.RED, "diamond"),
    ):
        sizes = 5 + 2 * np.log2(spots["requests"][rows])
        chart.add_scatter(
            x=spots["x"][rows].round(2).tolist(),
            y=spots["y"][rows].round(2).tolist(),
            hovertext=hover[rows].tolist(),
            hoverinfo="text",
            name=name,
            mode="markers",
            marker={"color": colour, "symbol": symbol, "size": sizes.round().tolist(), "line_width": 0},
        )
    return chart


def _wrapped(text: str) -> str:
    lines = textwrap.wrap(text, _HOVER_WIDTH, max_lines=_HOVER_LINES, placeholder="\N{HORIZONTAL ELLIPSIS}")
    return "".join(f"{style.plain(line)}<br>" for line in lines)
