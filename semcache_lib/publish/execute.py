"""Run notebooks through papermill, in parallel, skipping those whose inputs have not changed."""

import json
import os
import shlex
import subprocess
import sys
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import nbformat
import psutil
import yaml
from joblib import cpu_count

from ..errors import SemcacheError
from ..storage import atomic_path
from . import reads
from .chapters import Chapter, paths_in, read_notebook
from .sources import BOOK_VARIABLE, BUILD_VARIABLE, READS_VARIABLE, SHOW_TEXT_VARIABLE
from .stamps import Stamper

KERNEL = "semcache-build"
_FAILED = "failed.ipynb"
_SOLUTION_PROMPTS = {"code_prompt_show": "Show the solution", "code_prompt_hide": "Hide the solution"}


def tool(module: str, function: str) -> list[str]:
    """The command that starts one of Jupyter's tools on this interpreter."""
    # If it finds this optional package, jsonschema spends a second on a grammar that notebooks never use.
    skip = "import sys; sys.modules['rfc3987_syntax'] = None"
    return [sys.executable, "-c", f"{skip}; from {module} import {function}; {function}()"]


class Executor:
    """Keeps executed notebooks in `folder`, each with its stamp and the log of what it read."""

    def __init__(self, book: Path, folder: Path, scratch: Path, show_text: bool) -> None:
        self.book, self.folder, self.scratch, self.show_text = book, folder, scratch, show_text
        self._stamper = Stamper(book, show_text)

    def output(self, chapter: Chapter) -> Path:
        return self.folder / f"{chapter.page}.ipynb"

    def _reads(self, chapter: Chapter) -> Path:
        """Not in the notebook, which is published and must not hold this machine's paths."""
        return self.folder / f"{chapter.page}.reads"

    def is_current(self, chapter: Chapter) -> bool:
        if chapter.values.get("recompute"):
            return False
        try:
            kept = read_notebook(self.output(chapter)).metadata.get("semcache_stamp")
            stamped = set(map(os.path.normpath, self._stamper.files(chapter)))
            return kept == self._stamper.stamp(chapter) and reads.all_unchanged(self._reads(chapter), stamped)
        except (OSError, ValueError):
            return False

    def run(self, chapters: Sequence[Chapter]) -> None:
        """Run one notebook per core. The first failure, or Ctrl-C, stops the others."""
        self._install_kernel()
        (self.folder / _FAILED).unlink(missing_ok=True)
        waiting = list(chapters)
        running: dict[subprocess.Popen, tuple[Chapter, str, float]] = {}
        try:
            while waiting or running:
                while waiting and len(running) < cpu_count():
                    chapter = waiting.pop(0)
                    stamp = self._stamper.stamp(chapter)
                    running[self._start(chapter)] = chapter, stamp, time.monotonic()
                time.sleep(0.05)
                for process in [process for process in running if process.poll() is not None]:
                    chapter, stamp, started = running.pop(process)
                    if process.returncode:
                        raise SemcacheError(self._failure(chapter))
                    # If an input changed during the run, nobody knows which version the output shows.
                    self._keep(chapter, stamp if stamp == self._stamper.stamp(chapter) else None)
                    print(f"Ran {chapter.path.name} in {time.monotonic() - started:.0f} s", file=sys.stderr)
        finally:
            for process in running:
                _stop(process)

    def _install_kernel(self) -> None:
        """A kernel on this interpreter, whatever the reader has registered as "python3"."""
        folder = self.scratch / "kernels" / KERNEL
        folder.mkdir(parents=True, exist_ok=True)
        argv = [sys.executable, "-m", "ipykernel_launcher", "-f", "{connection_file}"]
        argv += ["--HistoryManager.enabled=False", f"--ext={reads.__name__}"]
        argv += ["--IPKernelApp.reraise_ipython_extension_failures=True"]
        spec = {"argv": argv, "display_name": KERNEL, "language": "python"}
        (folder / "kernel.json").write_text(json.dumps(spec))

    def _raw(self, chapter: Chapter, suffix: str = "ipynb") -> Path:
        return self.scratch / f"{chapter.page.replace('/', '-')}.{suffix}"

    def _start(self, chapter: Chapter) -> subprocess.Popen:
        options = [word for each in chapter.assignments for word in ("--parameter", each)]
        environment = os.environ | {
            "JUPYTER_PATH": str(self.scratch),
            "TQDM_DISABLE": "1",
            "HF_HUB_DISABLE_PROGRESS_BARS": "1",  # in a kernel they are widgets, which a site cannot hold
            BOOK_VARIABLE: str(self.book),
            BUILD_VARIABLE: shlex.join(["semcache", "book", "--only", chapter.path.stem, *options]),
            READS_VARIABLE: str(self._raw(chapter, "reads")),
            SHOW_TEXT_VARIABLE: "1" if self.show_text else "",
        }
        for name in ("SEMCACHE_CACHE", "SEMCACHE_SOURCES"):
            if environment.get(name):
                environment[name] = str(Path(environment[name]).expanduser().resolve())
        command = [*tool("papermill.cli", "papermill"), chapter.path.name, str(self._raw(chapter))]
        command += ["--kernel", KERNEL, "--no-progress-bar", "--no-request-save-on-cell-execute"]
        command += ["--start-timeout", "300"]
        if chapter.parameters:
            command += ["--parameters_yaml", yaml.safe_dump(chapter.parameters_with(str))]
        with self._raw(chapter, "log").open("wb") as log:
            return subprocess.Popen(
                command,
                cwd=chapter.path.parent,
                env=environment,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
            )

    def _failure(self, chapter: Chapter) -> str:
        raw = self._raw(chapter)
        for cell in read_notebook(raw).cells if raw.exists() else []:
            for output in cell.get("outputs", []):
                if output.output_type == "error":
                    kept = self.folder / _FAILED
                    raw.replace(kept)
                    return (
                        f"{chapter.path.name} failed in cell [{cell.execution_count}] with {output.ename}: "
                        f"{output.evalue} (The traceback is in {kept}.)"
                    )
        log = self._raw(chapter, "log").read_text("utf-8", "replace").strip().splitlines()
        return f"{chapter.path.name} stopped, perhaps for lack of memory; try --limit. {' '.join(log[-1:])}"

    def _keep(self, chapter: Chapter, stamp: str | None) -> None:
        notebook = _for_publication(read_notebook(self._raw(chapter)), chapter)
        notebook.metadata["semcache_stamp"] = stamp
        text = nbformat.writes(notebook)
        for file in paths_in(chapter.parameters):
            path, name = (json.dumps(part, ensure_ascii=False)[1:-1] for part in (str(file), file.name))
            text = text.replace(path, name)  # wherever the notebook printed it
        self.output(chapter).parent.mkdir(parents=True, exist_ok=True)
        self.output(chapter).unlink(missing_ok=True)  # so that it never stands beside another run's log
        self._raw(chapter, "reads").replace(self._reads(chapter))
        with atomic_path(self.output(chapter)) as scratch:
            scratch.write_text(text, "utf-8")


def _for_publication(notebook: Any, chapter: Chapter) -> Any:
    """Drop what describes this machine (timings, warnings, paths), and fold the solutions."""
    if notebook.metadata.get("widgets", {}).get("application/vnd.jupyter.widget-state+json", {}).get("state"):
        raise SemcacheError(
            f"{chapter.path.name} makes a widget, which a site cannot run. Use page.interactive."
        )
    notebook.metadata = read_notebook(chapter.path).metadata | {
        "language_info": notebook.metadata.language_info
    }
    for cell in notebook.cells:
        tags = cell.metadata.get("tags", [])
        for key in ("papermill", "execution"):
            cell.metadata.pop(key, None)
        if cell.cell_type == "code":
            cell.outputs = [output for output in cell.outputs if output.get("name") != "stderr"]
        if "injected-parameters" in tags:
            settings = [each.replace("=", " = ", 1) for each in chapter.assignments]
            cell.source = "\n".join(["# This build's parameters", *settings])
        if "solution" in tags:
            cell.metadata.pop("jupyter", None)
            cell.metadata.update(tags=[*tags, "hide-cell"], mystnb=_SOLUTION_PROMPTS)
    return notebook


def _stop(process: subprocess.Popen) -> None:
    """End papermill and its kernel, which is in a process group of its own."""
    with suppress(psutil.NoSuchProcess):
        for child in psutil.Process(process.pid).children(recursive=True):
            child.kill()
    process.kill()
    process.wait()
