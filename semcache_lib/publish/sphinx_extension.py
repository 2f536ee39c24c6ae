"""Give the site its own copies of the scripts that charts need, and take out the ones that it does not."""

from pathlib import Path
from typing import Any

from docutils import nodes
from plotly.offline import get_plotlyjs

from ..views.assets import asset


def copy_scripts(app: Any) -> None:
    static = Path(app.outdir, "_static")
    static.mkdir(parents=True, exist_ok=True)
    (static / "plotly.min.js").write_text(get_plotlyjs(), "utf-8")
    for name in ("charts.js", "semcache.css"):
        (static / name).write_text(asset(name), "utf-8")


def choose_scripts(app: Any, page: str, template: str, context: dict[str, Any], doctree: Any) -> None:
    if doctree and any("sc-view" in node.astext() for node in doctree.findall(nodes.raw)):
        app.add_js_file("plotly.min.js", loading_method="defer")
        app.add_js_file("charts.js", loading_method="defer")
    # Jupyter Book adds thebe even when it is off, and it throws an error on every page.
    scripts = context["script_files"]
    scripts[:] = [s for s in scripts if "thebe" not in f"{s.filename}{s.attributes}".lower()]


def setup(app: Any) -> dict[str, bool]:
    app.add_css_file("semcache.css")
    app.connect("builder-inited", copy_scripts)
    app.connect("html-page-context", choose_scripts)
    return {"parallel_read_safe": True, "parallel_write_safe": True}
