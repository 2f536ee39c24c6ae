"""What a chapter shows: prose, tables, figures and explorers, alike in the site and in JupyterLab."""

import base64
import html
import json
import os
import re
import string
from collections.abc import Callable, Iterable, Mapping, Sequence
from numbers import Number
from typing import Any

import pandas as pd
import plotly.graph_objects as go
from IPython.display import HTML, Markdown, display
from plotly.io.json import to_json_plotly

from ..publish.results import published, read_published, to_csv
from ..publish.sources import SHOW_TEXT_VARIABLE, building
from ..workloads.trace import Trace
from .assets import asset
from .style import TEMPLATE

__all__ = ["figure", "interactive", "published", "read_published", "say", "say_later", "shows_text", "table"]

_FORMATS = {"mean_hit_distance": ".3f", "cosine": ".3f"}
_FORMATS |= dict.fromkeys(["hit_rate", "false_hit_rate", "recall_at_k"], ".1%")


def shows_text(trace: Trace) -> bool:
    """Whether its queries may be shown: always in JupyterLab, but in a site only if public or asked for."""
    allowed = not building() or trace.origin.public_text or bool(os.environ.get(SHOW_TEXT_VARIABLE))
    return allowed and "text" in trace.requests


class _Prose(string.Formatter):
    def format_field(self, value: Any, format_spec: str) -> str:
        if isinstance(value, list | tuple):
            *first, last = [self.format_field(item, format_spec) for item in value] or ["none"]
            return f"{', '.join(first)} and {last}" if first else last
        text = format(value, format_spec)
        if isinstance(value, Number):
            return text
        text = re.sub(r"[!-/:-@\[-`{-~]", lambda mark: f"&#{ord(mark[0])};", " ".join(text.split()))
        return re.sub("&#(36|92);", r"<span>\g<0></span>", text)  # MathJax reads $ and \ even as entities


def say(markdown: str, /, **values: Any) -> None:
    """Show Markdown whose {fields} are filled as by str.format. Values stay text; lists read "a and b"."""
    display(Markdown(_Prose().format(markdown, **values)))


def say_later() -> Callable[..., None]:
    """Keep this place, and return a `say` that fills it: an answer can then stand above its analysis."""
    place = display(Markdown("*The answer appears here once the cells below have run.*"), display_id=True)
    return lambda markdown, /, **values: place.update(Markdown(_Prose().format(markdown, **values)))


def table(rows: pd.DataFrame, caption: str = "", formats: Mapping[str, str] | None = None) -> None:
    """Show every row, and the index if it is named. `formats` maps columns to specs such as ".1%"."""
    _show_html(table_html(_with_index(rows), formats) + _caption(caption, rows))


def table_html(rows: pd.DataFrame, formats: Mapping[str, str] | None = None) -> str:
    specs = [{**_FORMATS, **(formats or {})}.get(column) for column in rows.columns]
    kinds = ["sc-number" if pd.api.types.is_numeric_dtype(kind) else "sc-text" for kind in rows.dtypes]

    def line(tag: str, texts: Iterable[str]) -> str:
        cells = zip(kinds, map(html.escape, texts), strict=True)
        return "<tr>" + "".join(f'<{tag} class="{kind}">{text}</{tag}>' for kind, text in cells) + "</tr>"

    head = line("th", map(_heading, rows.columns))
    body = "".join(line("td", map(_cell, row, specs)) for row in rows.itertuples(index=False))
    grid = f"<table><thead>{head}</thead><tbody>{body}</tbody></table>"
    return f'<div class="sc-table" tabindex="0">{grid}</div>'


def figure(charts: go.Figure | Sequence[go.Figure], caption: str, data: pd.DataFrame | None = None) -> None:
    """Show a chart, or several side by side, with a CSV of `data`: by default, of the points drawn."""
    charts = [go.Figure(chart) for chart in ([charts] if isinstance(charts, go.Figure) else charts)]
    for chart in charts:
        chart.layout.template = TEMPLATE
    footer = _caption(caption, _points_drawn(charts) if data is None else data)
    specs = [json.loads(chart.to_json()) for chart in charts]
    if building():
        _show_html(_view("semcache.figure", {"charts": specs, "label": caption}) + footer)
        return
    for spec in specs:
        spec["layout"].setdefault("height", 400)
        spec["config"] = {"displaylogo": False, "typesetMath": False}
        display({"application/vnd.plotly.v1+json": spec, "text/plain": caption}, raw=True)
    _show_html(footer)


def interactive(script: str, data: Any, caption: str = "", download: pd.DataFrame | None = None) -> None:
    """Show a view that needs no kernel: static/`script` defines `function render(element, data)`."""
    footer = _caption(caption, download)
    if building():
        _show_html(_view(f"(() => {{\n{asset(script)}\nreturn render;\n}})()", data) + footer)
        return
    from .widget import script_widget

    display(script_widget(asset(script), _json(data)))
    _show_html(footer)


def _json(data: Any) -> str:
    return to_json_plotly(data).replace("<", "\\u003c")


def _view(render: str, data: Any) -> str:
    return (
        '<div class="sc-view"></div><script>{ const element = document.currentScript.previousElementSibling;'
        f'addEventListener("DOMContentLoaded", () => {render}(element, {_json(data)})); }}</script>'
    )


def styled(body: str) -> str:
    """HTML with the book's styles, which the site has already, and which MathJax leaves alone."""
    style = "" if building() else f"<style>{asset('semcache.css')}</style>"
    return f'{style}<div class="sc-output tex2jax_ignore mathjax_ignore">{body}</div>'


def _show_html(body: str) -> None:
    display(HTML(styled(body)))


def _caption(caption: str, data: pd.DataFrame | None) -> str:
    link = ""
    if data is not None:
        content = base64.b64encode(to_csv(_with_index(data)).encode("utf-8-sig"))
        name = "-".join(re.findall("[a-z0-9]+", caption.lower())[:6]) or "data"
        link = f' <a download="{name}.csv" href="data:text/csv;base64,{content.decode()}">Download CSV</a>'
    return f'<p class="sc-caption">{html.escape(caption)}{link}</p>'


def _with_index(rows: pd.DataFrame) -> pd.DataFrame:
    return rows.reset_index() if any(rows.index.names) else rows


def _heading(column: Any) -> str:
    return " ".join(map(str, column if isinstance(column, tuple) else [column])).replace("_", " ").strip()


def _cell(value: Any, spec: str | None) -> str:
    if pd.api.types.is_scalar(value) and pd.isna(value):
        return "\N{EN DASH}"
    if pd.api.types.is_bool(value):
        return "yes" if value else "no"
    if not isinstance(value, Number):
        return str(value)
    whole = pd.api.types.is_integer(value) or abs(value) >= 1000  # type: ignore[arg-type]
    return format(value, spec or (",.0f" if whole else ".4g"))


def _points_drawn(charts: Sequence[go.Figure]) -> pd.DataFrame:
    frames = []
    for chart in charts:
        x, y = (html.unescape(chart.layout[f"{axis}axis"].title.text or axis) for axis in "xy")
        for series in chart.data:
            if series.type not in ("scatter", "scattergl", "bar") or series.x is None or series.y is None:
                raise ValueError(f"Pass data= to figure(): it cannot tabulate this {series.type}.")
            points = pd.DataFrame({x: list(series.x), y if y != x else "y": list(series.y)})
            if series.error_y.array is not None:
                points["error above"] = series.error_y.array
                points["error below"] = series.error_y.arrayminus
            points.insert(0, "series", html.unescape(series.name or ""))
            points.insert(0, "panel", html.unescape(chart.layout.title.text or ""))
            frames.append(points)
    return pd.concat(frames, ignore_index=True) if frames else pd.DataFrame()
