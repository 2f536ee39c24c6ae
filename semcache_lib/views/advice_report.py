"""Advice as one HTML file. It has no script, so its charts are SVG that the template draws."""

import math
from typing import Any

import numpy as np
import pandas as pd
from jinja2 import Environment, StrictUndefined
from markupsafe import Markup

from ..analysis.advice.advice import Advice
from ..analysis.advice.rates import pairs_needed
from ..analysis.advice.summary import percent
from . import style
from .advice_figures import FORMATS, captioned, highest_rate_shown
from .assets import asset
from .page import table_html

_WIDTH, _HEIGHT = 360, 200  # of a chart's plotting area


def report_html(advice: Advice, show_text: bool, sheet_name: str | None) -> str:
    def grid(rows: pd.DataFrame) -> Markup:
        return Markup(table_html(rows, FORMATS))  # which escapes every cell

    template = Environment(autoescape=True, undefined=StrictUndefined).from_string(asset("advice.html"))
    return template.render(
        advice=advice,
        evidence=advice.evidence and advice.evidence.source,
        budget=percent(advice.budget),
        pairs_needed=pairs_needed(advice.budget),
        charts=_charts(advice),
        width=_WIDTH,
        height=_HEIGHT,
        captioned=lambda name: captioned(advice, name, show_text),
        grid=grid,
        show_text=show_text,
        sheet_name=sheet_name,
    )


def _charts(advice: Advice) -> list[dict[str, Any]]:
    curves = advice.tables.thresholds
    charts = [_chart(advice, curves, "hit_rate", curves["hit_rate"].max())]
    if curves["false_hit_rate"].notna().any():
        top = highest_rate_shown(curves, advice.budget)
        charts.insert(0, _chart(advice, curves, "false_hit_rate", top))
    return charts


def _chart(advice: Advice, curves: pd.DataFrame, column: str, top: float) -> dict[str, Any]:
    """Coordinates for curves against the cosine, which falls from 1 on the left."""
    shares, gaps = _ticks(top), _ticks(1 - curves["cosine"].min())

    def x(cosine: float) -> float:
        return round(_WIDTH * (1 - cosine) / gaps[-1], 1)

    def y(share: float) -> float:
        return round(_HEIGHT * (1 - share / shares[-1]), 1)

    def path(rows: pd.DataFrame, values: str) -> str:
        return " ".join(f"{x(cosine)},{y(share)}" for cosine, share in rows[["cosine", values]].to_numpy())

    false_hits = column == "false_hit_rate"
    return {
        "title": style.AXES[column][0],
        "x_ticks": [(x(1 - gap), f"{1 - gap:.3g}") for gap in gaps],
        "y_ticks": [(y(share), percent(share)) for share in shares],
        "budget": y(advice.budget) if false_hits else None,
        "advised": None if advice.cosine is None else x(advice.cosine),
        "series": [
            {
                "name": period,
                "colour": style.COLOURS[number],
                "line": path(rows, column),
                "band": f"{path(rows, 'high')} {path(rows[::-1], 'low')}" if false_hits else "",
            }
            for number, (period, rows) in enumerate(curves.dropna(subset=column).groupby("period"))
        ],
    }


def _ticks(top: float) -> list[float]:
    """Round numbers, from 0 to at least `top`."""
    top = max(top, 1e-3)
    unit = 10.0 ** math.floor(math.log10(top / 5))
    step = next(unit * factor for factor in (1, 2, 5, 10) if 5.001 * unit * factor >= top)
    return (step * np.arange(math.ceil(top / step - 1e-9) + 1)).tolist()
