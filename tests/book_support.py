"""Small books, the command line and the chapters' own definitions, for tests."""

import shutil
import subprocess
import sys
from functools import cache
from pathlib import Path
from types import SimpleNamespace

import nbformat
from nbformat import v4

ROOT = Path(__file__).resolve().parents[1]
SEMCACHE = [sys.executable, "-c", "import sys; from semcache_lib.cli import main; sys.exit(main())"]
PLANTED = "zqxplanted"
LIMIT = 600


def semcache(*arguments, **options):
    return subprocess.run([*SEMCACHE, *map(str, arguments)], capture_output=True, text=True, **options)


@cache
def definitions(chapter):
    """The names that a chapter's cells tagged `definitions` make, when run in order."""
    names = {}
    for cell in nbformat.read(ROOT / f"notebooks/{chapter}.ipynb", 4).cells:
        if "definitions" in cell.metadata.get("tags", []):
            exec(compile(cell.source, f"{chapter}.ipynb, {cell.id}", "exec"), names)
    return SimpleNamespace(**names)


def write_notebook(path, *sources, parameters="limit = None", prose=""):
    """A source that starts with "# solution" gets that tag."""
    cells = [
        v4.new_markdown_cell(f"# {path.stem}\n\n{prose}"),
        v4.new_code_cell(parameters, metadata={"tags": ["parameters"]}),
        *(v4.new_code_cell(s, metadata={"tags": ["solution"] * s.startswith("# solution")}) for s in sources),
    ]
    kernel = {"name": "python3", "display_name": "Python 3", "language": "python"}
    nbformat.write(v4.new_notebook(cells=cells, metadata={"kernelspec": kernel}), path)


def small_book(folder, *notebooks):
    """A book with the real configuration, and a place in its contents for each of these notebooks."""
    (folder / "notebooks").mkdir(parents=True)
    (folder / "book").mkdir()
    for name in ("_config.yml", "book/favicon.svg"):
        shutil.copyfile(ROOT / name, folder / name)
    (folder / "book/references.bib").touch()
    (folder / "book/index.md").write_text("# Opening\n")
    entries = "".join(f"- file: notebooks/{name}\n" for name in notebooks)
    (folder / "_toc.yml").write_text(f"format: jb-book\nroot: book/index\nchapters:\n{entries}")
    return folder


def contents(folder):
    return {path.relative_to(folder): path.read_bytes() for path in folder.rglob("*") if path.is_file()}
