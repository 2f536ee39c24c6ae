"""Every page of the built book, in a browser and on disk."""

import base64
import html
import io
import re
import sys
from pathlib import Path
from urllib.parse import unquote, urlsplit

import nbformat
import pandas as pd
import pytest
from book_support import PLANTED, ROOT

from semcache_lib.publish.chapters import chapters, pages

NOTEBOOKS = sorted((ROOT / "notebooks").glob("*.ipynb"))
CSV_LINK = re.compile(r"data:text/csv;base64,([\w+/=]+)")


@pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)
def test_notebook_is_in_the_book_and_stored_clean(path):
    notebook = nbformat.read(path, 4)
    nbformat.validate(notebook)
    assert f"notebooks/{path.stem}" in pages(ROOT)
    (chapter,) = chapters(ROOT, [f"notebooks/{path.stem}"], [], None, {})
    assert chapter.values.get("recompute", False) is False
    assert "widgets" not in notebook.metadata
    for cell in notebook.cells:
        assert not cell.get("outputs") and cell.get("execution_count") is None
        if "solution" in cell.metadata.get("tags", []):
            assert cell.metadata.get("jupyter", {}).get("source_hidden"), "fold it in JupyterLab too"


@pytest.mark.parametrize("name", pages(ROOT))
def test_page_loads_cleanly_and_fits_a_phone(site, tab, name):
    tab.on("console", lambda message: message.type == "error" and tab.faults.append(message.text))
    tab.on("response", lambda response: response.status >= 400 and tab.faults.append(response.url))
    tab.set_viewport_size({"width": 390, "height": 800})
    tab.goto(f"{site.url}/{name}.html", wait_until="networkidle")
    tab.evaluate("document.querySelectorAll('article details').forEach(fold => fold.open = true)")
    assert not tab.faults
    tab.wait_for_function(
        """[...document.querySelectorAll('.sc-view')].every(view => view.children.length) &&
           [...document.querySelectorAll('.sc-chart')].every(c => !c.clientWidth || c.querySelector('svg'))"""
    )
    assert tab.locator("article h1").count() == 1
    assert tab.evaluate("document.documentElement.scrollWidth <= innerWidth")
    assert not tab.faults


@pytest.mark.parametrize("name", pages(ROOT))
def test_links_and_downloads_lead_somewhere(site, name):
    path = site.folder / f"{name}.html"
    text = path.read_text("utf-8")
    links = re.findall(r'<(?:a|img|link|script)\b[^>]*?\b(?:href|src)="([^"]*)"', text)
    assert links
    for link in map(urlsplit, map(html.unescape, links)):
        if not link.scheme:
            target = path.parent / unquote(link.path) if link.path else path
            assert target.is_file(), link
            assert not link.fragment or f'id="{unquote(link.fragment)}"' in target.read_text("utf-8"), link
    downloads = CSV_LINK.findall(text)
    assert len(downloads) >= text.count("semcache.figure(")
    for content in downloads:
        assert len(pd.read_csv(io.BytesIO(base64.b64decode(content))).columns)


def test_site_holds_no_private_text_machine_path_or_progress_bar(site):
    assert PLANTED in site.log.read_text()
    assert "private-log.csv" in (site.folder / "notebooks/sweep.html").read_text("utf-8")
    paths = [ROOT, Path(sys.prefix), site.folder.parent, Path.home() / ".cache"]
    banned = [PLANTED, *(f"{path}/".lower() for path in paths), "%|"]
    for file in site.folder.rglob("*"):
        if file.is_file() and "_static" not in file.parts:
            text = file.read_text("utf-8", "replace")
            tables = [base64.b64decode(content).decode() for content in CSV_LINK.findall(text)]
            everything = html.unescape(" ".join([text, *tables])).replace("\\u002f", "/").lower()
            assert not [word for word in banned if word in everything], file
