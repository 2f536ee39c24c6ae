"""One look for every chart: a colour and a marker per policy, and axes that name their units."""

import html
import zlib
from typing import Any

import pandas as pd
import plotly.graph_objects as go

# Okabe and Ito's colour-blind-safe palette, less the black and yellow that vanish on one background.
COLOURS = BLUE, ORANGE, GREEN, RED, SKY, PINK = (
    "#0072B2",
    "#E69F00",
    "#009E73",
    "#D55E00",
    "#56B4E9",
    "#CC79A7",
)
GREY = "#858585"

TELLING_POLICIES = ("LRU", "LFU", "SphereLFU", "FGRVB", "Unbounded")  # one of each family, and no limit
ADMISSIONS = {"miss": "Store misses only", "always": "Store every request"}

# Online policies are solid lines, clairvoyant ones dashed, and baselines dotted.
_POLICIES = {
    "fifo": (SKY, "triangle-right", "solid"),
    "lru": (BLUE, "circle", "solid"),
    "lruk": (RED, "hexagon", "solid"),
    "arc": (PINK, "pentagon", "solid"),
    "lfu": (ORANGE, "square", "solid"),
    "lfuda": (RED, "triangle-down", "solid"),
    "rap": (GREEN, "x", "solid"),
    "spherelfu": (GREEN, "diamond", "solid"),
    "spherelfuartifact": (BLUE, "diamond-open", "solid"),
    "misslfu": (RED, "square-open", "solid"),
    "clusterlfu": (PINK, "cross", "solid"),
    "clusterlru": (SKY, "circle-open", "solid"),
    "distancelfu": (BLUE, "triangle-left", "solid"),
    "surprisal": (SKY, "hourglass", "solid"),
    "surprisallfu": (PINK, "bowtie", "solid"),
    "sieve": (SKY, "star-triangle-up", "solid"),
    "s3fifo": (RED, "diamond-tall", "solid"),
    "wtinylfu": (PINK, "hexagon2", "solid"),
    "gdsf": (GREEN, "star-triangle-down", "solid"),
    "random": (GREY, "asterisk-open", "solid"),
    "swap": (SKY, "star-diamond", "solid"),
    "exactswap": (RED, "octagon", "solid"),
    "discountedcover": (BLUE, "star-square", "dash"),
    "coverage": (PINK, "diamond-wide", "solid"),
    "crvb": (SKY, "hexagram", "dash"),
    "fgrvb": (RED, "star", "dash"),
    "rgrvb": (PINK, "triangle-up", "dash"),
    "upperbound": (GREY, "line-ew-open", "solid"),
    "unbounded": (GREY, "line-ew-open", "dot"),
    "exact": (GREY, "x-thin-open", "dot"),
}
_OTHER_MARKERS = [
    f"{shape}-open"
    for shape in (
        *("triangle-up", "triangle-down", "triangle-left", "triangle-right", "star", "pentagon", "cross"),
        *("hexagram", "hourglass", "bowtie", "diamond-wide", "star-square", "circle-cross"),
    )
]
_SERIES_MARKERS = ["circle", "square", "diamond", "triangle-up", "x", "star", "cross"]

# Column: (axis title, d3 format for ticks, d3 format for one value)
AXES = {
    "capacity": ("Capacity (entries)", ",", ","),
    "distance": ("Threshold (L2 distance)", "", ".3~f"),
    "cosine": ("Threshold (cosine similarity)", "", ".3~f"),
    "hit_rate": ("Hit rate (% of requests)", ".1~%", ".1%"),
    "false_hit_rate": ("False hits (% of inexact hits)", ".1~%", ".1%"),
    "mean_hit_distance": ("Mean hit distance (L2)", "", ".3f"),
    "backend_calls": ("Backend calls (requests)", ",", ","),
    "recall_at_k": ("Recall@K (% of K per request)", ".1~%", ".1%"),
    "cost_saved": ("Cost saved (in the log's currency)", "", ",.2f"),
    "hits": ("Hits (requests)", ",", ","),
    "requests": ("Requests", ",", ","),
    "lag": ("Lag between the windows (requests)", "", ""),
    "covered": ("Covered (% of the later window)", ".1~%", ".1%"),
}

_AXIS = {"automargin": True, "gridcolor": "rgba(133,133,133,0.22)", "zeroline": False, "linecolor": GREY}
TEMPLATE = go.layout.Template(
    layout={
        "colorway": [*COLOURS, GREY],
        "paper_bgcolor": "rgba(0,0,0,0)",
        "plot_bgcolor": "rgba(0,0,0,0)",
        "font": {"family": "system-ui, sans-serif", "size": 13, "color": GREY},
        "title": {"font": {"size": 14}, "x": 0, "xref": "paper"},
        "margin": {"l": 10, "r": 10, "t": 32, "b": 10},
        "xaxis": _AXIS | {"title": {"standoff": 8, "font": {"size": 13}}},
        "yaxis": _AXIS | {"title": {"standoff": 8, "font": {"size": 13}}},
        "legend": {"orientation": "h", "yref": "container", "y": 0, "yanchor": "bottom", "x": 0},
        "hovermode": "closest",
        "hoverlabel": {"namelength": -1},
        "modebar": {"bgcolor": "rgba(0,0,0,0)", "color": GREY, "activecolor": BLUE},
    }
)


def plain(text: object) -> str:
    """Text that a chart shows as it is. Plotly reads titles, names and hover text as HTML."""
    return html.escape(str(text), quote=False)


def policy_style(name: str) -> dict[str, Any]:
    """The `line` and `marker` of a policy's curve. Any name has one, and always the same."""
    key = name.lower().replace("-", "")
    code = zlib.crc32(key.encode())
    other = COLOURS[code % len(COLOURS)], _OTHER_MARKERS[code % len(_OTHER_MARKERS)], "solid"
    return _style(*_POLICIES.get(key, other))


def chart(x: str, y: str, title: str = "", **layout: Any) -> go.Figure:
    """An empty chart. `x` and `y` are columns named in AXES, or titles that give their unit."""
    figure = go.Figure(layout={"template": TEMPLATE, "title": {"text": plain(title)}})
    for axis, column in (("xaxis", x), ("yaxis", y)):
        label, ticks, hover = AXES.get(column, (column, "", ""))
        figure.layout[axis].update(title_text=plain(label), tickformat=ticks, hoverformat=hover)
    return figure.update_layout(**layout)


def lines(
    table: pd.DataFrame,
    x: str = "capacity",
    y: str = "hit_rate",
    by: str = "policy",
    *,
    interval: tuple[str, str] | None = None,
    title: str = "",
    **layout: Any,
) -> go.Figure:
    """One curve for each value of `by`. `interval` names the columns that hold the ends of error bars."""
    if table.duplicated([by, x]).any():
        raise ValueError(f"Several rows share a {by} and a {x}. Filter or average the table first.")
    figure = chart(x, y, title, showlegend=True, **layout)
    for index, (name, rows) in enumerate(table.groupby(by, sort=False)):
        rows = rows.sort_values(x)
        style = policy_style(str(name)) if by == "policy" else _series_style(index)
        if interval:
            below, above = rows[y] - rows[interval[0]], rows[interval[1]] - rows[y]
            style["error_y"] = {"array": above.tolist(), "arrayminus": below.tolist(), "thickness": 1}
        mode = "lines+markers" if len(rows) <= 30 and name != "UpperBound" else "lines"
        values = rows[y].astype(float).tolist()
        figure.add_scatter(x=rows[x].tolist(), y=values, name=plain(name), mode=mode, **style)
    return figure


def panels(table: pd.DataFrame, each: str, *arguments: Any, **options: Any) -> list[go.Figure]:
    """`lines` for each value of the column `each`, to be shown side by side."""
    return [
        lines(rows, *arguments, title=name if isinstance(name, str) else f"{each} {name}", **options)
        for name, rows in table.groupby(each, sort=False)
    ]


def workload_titles(table: pd.DataFrame) -> pd.Series:
    """A sweep table's workloads as a reader must see them: the synthetic ones say so."""
    names = table["workload"].astype(str)
    return (
        names.mask(table["synthetic"].astype(bool), names + " (synthetic)") if "synthetic" in table else names
    )


def _series_style(index: int) -> dict[str, Any]:
    dash = ("solid", "dash", "dot")[index // len(COLOURS) % 3]
    return _style(COLOURS[index % len(COLOURS)], _SERIES_MARKERS[index % len(_SERIES_MARKERS)], dash)


def _style(colour: str, marker: str, dash: str) -> dict[str, Any]:
    return {
        "line": {"color": colour, "dash": dash, "width": 2},
        "marker": {"color": colour, "symbol": marker, "size": 8, "line": {"color": colour, "width": 1}},
    }
