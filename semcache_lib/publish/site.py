"""Build the site: execute the notebooks, run Jupyter Book on the results, and swap the site in."""

import re
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import nbformat
import yaml
from filelock import FileLock, Timeout

from ..errors import SemcacheError
from ..workloads.load import load
from .chapters import Chapter, chapters, pages, select
from .execute import Executor, tool
from .sources import book_folder, editable_book

MARKER = ".semcache-site"  # only a folder that holds this file is ever replaced


def build_site(
    out: Path,
    workloads: Sequence[str] = (),
    limit: int | None = None,
    only: Sequence[str] = (),
    parameters: Mapping[str, Any] | None = None,
    show_text: bool = False,
) -> Path:
    """Build the book into `out`/html, which changes only if the whole build succeeds."""
    parameters = parameters or {}
    book = editable_book() if parameters.get("recompute") else book_folder()
    selected = select(book, only)
    notebooks = chapters(book, selected, workloads, limit, parameters)
    out = out.resolve()
    site, executed = out / "html", out / ".executed"
    if site.exists() and not (site / MARKER).exists():
        raise SemcacheError(f"{site} exists and is not a site that semcache built. Choose another --out.")
    if any(out.is_relative_to(book / folder) for folder in ("book", "notebooks")):
        raise SemcacheError(f"{out} is among the book's sources. Choose another --out.")
    executed.mkdir(parents=True, exist_ok=True)

    with _scratch_folder(out) as scratch:
        executor = Executor(book, executed, scratch, show_text)
        # Those that measure go first, since the others may read the tables that they publish.
        for measuring in (True, False):
            batch = [each for each in notebooks if bool(each.values.get("recompute")) == measuring]
            if changed := [chapter for chapter in batch if not executor.is_current(chapter)]:
                _embed_ahead(changed)
                print(f"Running {len(changed)} of {len(notebooks)} notebooks", file=sys.stderr)
                executor.run(changed)

        sources = scratch / "sources"
        _stage(book, sources, selected, {chapter.page: executor.output(chapter) for chapter in notebooks})
        print("Building the pages", file=sys.stderr)
        built = _jupyter_book(sources, scratch)
        (built / MARKER).touch()
        if site.exists():
            site.rename(scratch / "earlier")
        try:
            built.rename(site)
        finally:
            if not site.exists() and (scratch / "earlier").exists():
                (scratch / "earlier").rename(site)
    return site


@contextmanager
def _scratch_folder(out: Path) -> Iterator[Path]:
    """One build at a time has a folder in `out`, and first clears what a killed build left there."""
    lock = FileLock(out / ".executed" / "lock")
    try:
        held = lock.acquire(blocking=False)
    except Timeout:
        raise SemcacheError(
            f"Another build is writing to {out}. Wait for it, or choose another --out."
        ) from None
    with held:
        for left in out.glob(".building-*"):
            shutil.rmtree(left, ignore_errors=True)
        with tempfile.TemporaryDirectory(prefix=".building-", dir=out) as name:
            yield Path(name)


def _embed_ahead(notebooks: Sequence[Chapter]) -> None:
    """Load each workload once, with a progress bar, so that no two kernels embed the same text."""
    wanted = [(workload, chapter.reading) for chapter in notebooks for workload in chapter.workloads]
    for workload, options in {repr(pair): pair for pair in wanted}.values():
        with suppress(TypeError):  # an option that does not exist, which the notebook will report
            load(workload, **options)


def _stage(book: Path, sources: Path, selected: Sequence[str], executed: Mapping[str, Path]) -> None:
    shutil.copytree(book / "book", sources / "book", ignore=shutil.ignore_patterns(".*"))
    shutil.copyfile(book / "_toc.yml", sources / "_toc.yml")
    config = yaml.safe_load((book / "_config.yml").read_text("utf-8"))
    for page in pages(book):
        (sources / page).parent.mkdir(parents=True, exist_ok=True)
        if page in executed:
            shutil.copyfile(executed[page], sources / f"{page}.ipynb")
        elif page not in selected:
            _write_placeholder(book, sources, page)
            config["sphinx"]["config"]["suppress_warnings"] = ["ref.term"]
    (sources / "_config.yml").write_text(yaml.safe_dump(config), "utf-8")


def _write_placeholder(book: Path, sources: Path, page: str) -> None:
    """Stand in for a page that --only left out, however broken it is, so that links to it still resolve."""
    original = next((path for end in ("md", "ipynb") if (path := book / f"{page}.{end}").is_file()), None)
    text = original.read_text("utf-8", "replace") if original else ""
    if "{bibliography}" in text and original and original.suffix == ".md":
        return
    labels = "".join(f"{label}\n" for label in re.findall(r'^\s*"?(\([\w-]+\)=)', text, re.MULTILINE))
    placeholder = f"{labels}# {Path(page).name}\n\nThis page was left out by `--only`.\n"
    if original and original.suffix == ".md":
        (sources / f"{page}.md").write_text(placeholder, "utf-8")
    else:
        notebook = nbformat.v4.new_notebook(cells=[nbformat.v4.new_markdown_cell(placeholder)])
        nbformat.write(notebook, sources / f"{page}.ipynb")


def _jupyter_book(sources: Path, scratch: Path) -> Path:
    command = [*tool("jupyter_book.cli.main", "main"), "build", str(sources)]
    command += ["--path-output", str(scratch), "--warningiserror", "--keep-going", "--quiet"]
    done = subprocess.run(command, capture_output=True, text=True, cwd=scratch)
    if done.returncode:
        log = re.sub(r"\x1b\[[\d;]*m", "", done.stdout + done.stderr).replace(f"{sources}/", "").splitlines()
        faults = [line for line in log if re.search(r"WARNING|ERROR|CRITICAL|^\S*(Error|Exception):", line)]
        raise SemcacheError(f"Jupyter Book refused the pages: {' | '.join(faults[:10] or log[-3:])}")
    return scratch / "_build" / "html"
