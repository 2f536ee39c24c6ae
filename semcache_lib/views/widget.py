"""The site's scripts as JupyterLab widgets."""

import json

import anywidget
import traitlets
from plotly.offline import get_plotlyjs

from .assets import asset

_MODULE = """
export default {
  render({ model, el }) {
    const place = semcache.add(el, "div", { className: "sc-view" });
    const draw = () => render(place, JSON.parse(model.get("data")));
    model.on("change:data", draw);
    draw();
  },
};
"""


def script_widget(script: str, data: str) -> anywidget.AnyWidget:
    """A widget that calls the script's `render(element, data)`, and again whenever its JSON `data` is set."""
    plotly = json.dumps(get_plotlyjs())
    # With those names hidden, plotly.js makes itself a global instead of a module.
    load = f'if (!window.Plotly) new Function("define", "module", "exports", {plotly}).call(window);'

    class ScriptWidget(anywidget.AnyWidget):
        _esm = "\n".join([load, asset("charts.js"), script, _MODULE])
        data = traitlets.Unicode().tag(sync=True)

    return ScriptWidget(data=data)
