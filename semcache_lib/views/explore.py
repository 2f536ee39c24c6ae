"""Sliders that replay a trace for real, in JupyterLab."""

import html
from collections.abc import Iterable
from typing import Any

import ipywidgets as widgets
import numpy as np
import pandas as pd
from plotly.io.json import to_json_plotly

from ..errors import SemcacheError
from ..machine import parallel_map
from ..neighbours.choice import neighbours_for
from ..policies.registry import POLICIES, PolicyLike, policy
from ..publish.sources import building
from ..simulation.run import Plan, Run
from ..simulation.simulate import checked_trace, simulate
from ..units import cosine_of, no_bare_threshold, resolve_distance
from ..workloads.trace import Trace
from . import page, style
from .widget import script_widget

_DRAW = "const render = (element, chart) => semcache.plot(element, chart.data, chart.layout);"
_WINDOWS = 40
_SAMPLE_HITS = 8
_LONGEST_TEXT = 200
_EXPECTED_RUNS = 1_000  # enough that a graph is built wherever one fits in memory


@no_bare_threshold
def explore(
    trace: Trace,
    policies: Iterable[PolicyLike] = ("LRU", "LFU", "SphereLFU"),
    *,
    distance: float | None = None,
    cosine: float | None = None,
    capacity: int | None = None,
    max_distance: float = 1.0,
) -> "LiveExplorer | None":
    """Sliders for distance and capacity, over each policy's hit rate and a sample of its hits.

    The arguments are where the controls start. Close pairs are found first, up to `max_distance`.
    """
    normalized = checked_trace(trace).normalized
    widest = resolve_distance(max_distance, None, normalized)
    start = 0.7 * widest
    if distance is not None or cosine is not None:
        start = resolve_distance(distance, cosine, normalized)
    chosen = [policies] if isinstance(policies, str | type) else list(policies)
    if not chosen:
        raise SemcacheError("policies is empty. Give at least one.")
    capacity = max(1, len(trace) // 20) if capacity is None else capacity
    plans = [Plan(trace, policy(which), start, capacity) for which in chosen]
    if building():
        page.say("*Sliders appear here in JupyterLab. Open it with `semcache lab`.*")
        return None
    return LiveExplorer(plans, max(widest, start))


class LiveExplorer(widgets.VBox):
    """Its `runs` are those on show."""

    def __init__(self, plans: list[Plan], widest: float) -> None:
        self.trace, first = plans[0].trace, plans[0]
        neighbours_for(self.trace, widest, _EXPECTED_RUNS, _EXPECTED_RUNS * first.capacity)
        given = {str(plan.policy): plan.policy for plan in plans}
        self.choices: dict[str, PolicyLike] = {**{name: name for name in POLICIES}, **given}
        self.runs: list[Run] = []

        step = widest / 100
        self.distance = widgets.FloatSlider(
            first.distance, min=min(step, first.distance), max=widest, step=step, description="L2 distance"
        )
        sizes = {int(float(f"{size:.2g}")) for size in np.geomspace(1, len(self.trace), 60)}
        self.capacity = widgets.SelectionSlider(
            options=[(f"{size:,}", size) for size in sorted({*sizes, first.capacity})],
            value=first.capacity,
            description="Capacity",
        )
        self.admit = widgets.Dropdown(
            options=[(label, mode) for mode, label in style.ADMISSIONS.items()], description="Admission"
        )
        narrow = {"width": "auto", "margin": "0 1em 0 0"}
        self.toggles = {
            name: widgets.Checkbox(name in given, description=name, indent=False, layout=narrow)
            for name in self.choices
        }
        self.sampled = widgets.Dropdown(options=list(given), description="Hits of")
        self.summary, self.hits = widgets.HTML(), widgets.HTML()
        axes = style.chart("Position in the trace (requests)", "hit_rate", showlegend=True)
        self._chart_layout = axes.to_dict()["layout"]
        self.chart = script_widget(_DRAW, '{"data": [], "layout": {}}')

        wrap = {"flex_flow": "row wrap"}
        settings = [self.distance, self.capacity, self.admit]
        rows = [widgets.HBox(settings, layout=wrap), widgets.HBox(list(self.toggles.values()), layout=wrap)]
        super().__init__([*rows, self.summary, self.chart, self.sampled, self.hits])
        for control in (*settings, *self.toggles.values()):
            control.observe(self._replay, "value")
        self.sampled.observe(self._list_hits, "value")
        self._replay()

    def _replay(self, change: Any = None) -> None:
        names = [name for name, toggle in self.toggles.items() if toggle.value]
        outcomes = list(parallel_map(self._run, names, "Replaying", "runs"))
        self.runs = [outcome for outcome in outcomes if isinstance(outcome, Run)]
        self._summarise([outcome for outcome in outcomes if isinstance(outcome, str)])
        self._draw()
        names, sampled = [str(run.plan.policy) for run in self.runs], self.sampled.value
        self.sampled.options = names
        self.sampled.value = sampled if sampled in names else next(iter(names), None)
        self._list_hits()

    def _run(self, name: str) -> Run | str:
        distance, capacity, admit = self.distance.value, self.capacity.value, self.admit.value
        try:
            return simulate(self.trace, self.choices[name], distance=distance, capacity=capacity, admit=admit)
        except SemcacheError as error:  # an error in a widget's callback would otherwise go unseen
            return f"{name} was not run. {error}"

    def _summarise(self, refusals: list[str]) -> None:
        distance = self.distance.value
        cosine = f" (cosine {cosine_of(distance):.3f})" if self.trace.normalized else ""
        heading = (
            f"{self.trace.origin.title}: distance {distance:.3g}{cosine}, capacity {self.capacity.value:,}"
        )
        columns = ["policy", "hits", "hit_rate", "mean_hit_distance", "backend_calls"]
        rows = pd.DataFrame([run.to_dict() for run in self.runs], columns=columns)
        notes = "".join(f"<p>{html.escape(line)}</p>" for line in [heading, *refusals])
        self.summary.value = page.styled(notes + page.table_html(rows))

    def _draw(self) -> None:
        edges = np.linspace(0, len(self.trace), min(_WINDOWS, len(self.trace)) + 1).astype(int)
        curves = []
        for run in self.runs:
            name = str(run.plan.policy)
            rates = np.add.reduceat(run.hit, edges[:-1], dtype=np.int64) / np.diff(edges)
            points = {"x": edges[1:].tolist(), "y": rates.tolist(), "mode": "lines+markers"}
            curves.append({"name": style.plain(name), **points, **style.policy_style(name)})
        self.chart.data = to_json_plotly({"data": curves, "layout": self._chart_layout})

    def _list_hits(self, change: Any = None) -> None:
        run = next((run for run in self.runs if str(run.plan.policy) == self.sampled.value), None)
        listing = page.table_html(sample_hits(run), {"distance": ".3f"}) if run and run.hits else "No hits."
        self.hits.value = page.styled(listing)


def sample_hits(run: Run) -> pd.DataFrame:
    """Hits at evenly spaced ranks of distance, from the furthest, which is the riskiest, to the nearest."""
    hits, distances = np.flatnonzero(run.hit), run.outcomes.distance
    ranked = hits[np.argsort(-distances[hits])]
    picked = ranked[np.linspace(0, len(hits) - 1, min(_SAMPLE_HITS, len(hits))).round().astype(int)]
    trace = run.plan.trace
    texts = trace.texts if page.shows_text(trace) else None

    def describe(request: int) -> str:
        text = texts[request] if texts else f"request {request}"
        return text if len(text) <= _LONGEST_TEXT else f"{text[:_LONGEST_TEXT]}\N{HORIZONTAL ELLIPSIS}"

    return pd.DataFrame(
        {
            "query": [describe(request) for request in picked],
            "served by": [describe(request) for request in run.outcomes.served_by[picked]],
            "distance": distances[picked],
        }
    )
