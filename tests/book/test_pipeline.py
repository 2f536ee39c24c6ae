"""`semcache book` on small books: failures, rebuilds, interrupts and the wheel."""

import json
import os
import shutil
import signal
import subprocess
import sys
import time
import zipfile
from types import SimpleNamespace

import psutil
import pytest
from book_support import ROOT, SEMCACHE, contents, semcache, small_book, write_notebook

from semcache_lib.cli import main
from semcache_lib.errors import SemcacheError
from semcache_lib.publish.chapters import chapters, pages

GOOD = [
    "import sys, pathlib\nprint('a warning', file=sys.stderr)\nprint(data, pathlib.Path(data).read_text())",
    f"assert sys.executable == bytes.fromhex('{sys.executable.encode().hex()}').decode()",
    "# solution\nprint(6 * 7)",
]


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    """One chapter, built beside a broken one, for a reader whose "python3" kernel is something else."""
    folder = tmp_path_factory.mktemp("built")
    book = small_book(folder / "source", "good", "broken")
    write_notebook(book / "notebooks/good.ipynb", *GOOD, parameters="data = None", prose="[A](broken.ipynb)")
    (book / "notebooks/broken.ipynb").write_text("{ not a notebook")
    (folder / "café's data.txt").write_text("first contents")
    (folder / "kernels/python3").mkdir(parents=True)
    (folder / "kernels/python3/kernel.json").write_text(json.dumps({"argv": ["false"], "display_name": "x"}))
    environment = os.environ | {"SEMCACHE_BOOK": str(book), "JUPYTER_PATH": str(folder)}
    options = ["--only", "good", "--parameter", "data=café's data.txt", "--out", "out"]
    done = semcache("book", *options, cwd=folder, env=environment)
    assert done.returncode == 0, done.stderr
    return folder


@pytest.fixture
def mine(built, tmp_path, monkeypatch):
    """A copy of that book and its site, to spoil."""
    shutil.copytree(built / "source", tmp_path / "source")
    shutil.copytree(built / "out", tmp_path / "out", ignore=shutil.ignore_patterns("_static"))
    monkeypatch.setenv("SEMCACHE_BOOK", str(tmp_path / "source"))
    monkeypatch.chdir(tmp_path)
    return SimpleNamespace(notebook=tmp_path / "source/notebooks/good.ipynb", site=tmp_path / "out/html")


def test_page_has_outputs_and_a_folded_solution_but_no_path_or_warning(built):
    page = (built / "out/html/notebooks/good.html").read_text()
    source = (built / "out/html/_sources/notebooks/good.ipynb").read_text()
    assert "s data.txt first contents" in page
    assert "42" in page.partition("Show the solution")[2].partition("</details>")[0]
    assert str(built) not in page + source and '"stderr"' not in source


@pytest.mark.parametrize(
    ("cell", "prose", "options", "message"),
    [
        ("1 / 0", "", [], "good.ipynb failed in cell [2] with ZeroDivisionError"),
        ("import os; os._exit(1)", "", [], "good.ipynb stopped"),
        ("import ipywidgets; ipywidgets.IntSlider()", "", [], "good.ipynb makes a widget"),
        ("", "", ["--parameter", "limt=3"], "good.ipynb: Unknown parameter 'limt'. Did you mean 'limit'?"),
        ("", "", ["--only", "god"], "Did you mean 'good'?"),
        ("", "", ["--only", "broken"], "broken.ipynb is not a valid notebook"),
        ("", "", ["--workloads", "dem"], "Unknown workload 'dem'"),
        ("", "[A](nowhere.md)", [], "notebooks/good.ipynb"),
    ],
)
def test_failure_is_one_line_and_leaves_the_earlier_site(mine, capsys, cell, prose, options, message):
    write_notebook(mine.notebook, cell, parameters="limit = None\nworkloads = []", prose=prose)
    before = contents(mine.site)
    assert main(["book", "--only", "good", "--out", "out", *options]) == 1
    last = capsys.readouterr().err.splitlines()[-1]
    assert last.startswith("semcache: ") and message in last
    assert contents(mine.site) == before
    assert not list(mine.site.parent.glob(".building-*"))


def test_someone_elses_folder_is_never_replaced(mine, capsys, tmp_path):
    (tmp_path / "html").mkdir()
    (tmp_path / "html/mine.txt").write_text("kept")
    assert main(["book", "--only", "good", "--out", "."]) == 1
    assert "not a site that semcache built" in capsys.readouterr().err
    assert (tmp_path / "html/mine.txt").read_text() == "kept"


def test_ctrl_c_is_quiet_and_stops_the_kernel(mine, tmp_path):
    pid = tmp_path / "kernel.pid"
    write_notebook(mine.notebook, f"import os, time\nos.symlink(str(os.getpid()), '{pid}')\ntime.sleep(600)")
    before = contents(mine.site)
    build = subprocess.Popen(
        [*SEMCACHE, "book", "--only", "good", "--out", "out"],
        stderr=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # ignored in a background job
    )
    while not pid.is_symlink():
        assert build.poll() is None
        time.sleep(0.1)
    kernel = psutil.Process(int(str(pid.readlink())))
    build.send_signal(signal.SIGINT)
    assert "Traceback" not in build.communicate(timeout=60)[1]
    assert build.returncode == 130
    psutil.wait_procs([kernel], timeout=3)
    assert not kernel.is_running() or kernel.status() == psutil.STATUS_ZOMBIE
    assert contents(mine.site) == before


def test_one_value_or_a_comma_list_fills_a_list_parameter(tmp_path):
    book = small_book(tmp_path, "a")
    write_notebook(book / "notebooks/a.ipynb", parameters="admit = ['miss']\nseeds = [0]\ntitle = ''")
    (chapter,) = chapters(
        book, ["notebooks/a"], [], None, {"admit": "miss,always", "seeds": 3, "title": "a,b"}
    )
    assert chapter.parameters == {"admit": ["miss", "always"], "seeds": [3], "title": "a,b"}


@pytest.mark.parametrize("text", ["root: [", "", "format: jb-book\nroot: book/index\nchapter: []"])
def test_a_broken_table_of_contents_is_named(tmp_path, text):
    (tmp_path / "_toc.yml").write_text(text)
    with pytest.raises(SemcacheError, match=r"_toc\.yml is not valid"):
        pages(tmp_path)


def test_wheel_carries_the_book_and_lab_keeps_a_readers_edits(tmp_path):
    build = [sys.executable, "-m", "hatchling", "build", "--target", "wheel", "--directory", tmp_path]
    subprocess.run(build, cwd=ROOT, check=True, capture_output=True)
    zipfile.ZipFile(next(tmp_path.glob("*.whl"))).extractall(tmp_path / "installed")
    outside = {"cwd": tmp_path, "env": os.environ | {"PYTHONPATH": str(tmp_path / "installed")}}
    copy = tmp_path / "semcache-book"

    assert semcache("lab", "--version", **outside).returncode == 0
    assert {path.name for path in copy.glob("notebooks/*.ipynb")} == {
        path.name for path in ROOT.glob("notebooks/*.ipynb")
    }
    write_notebook(
        copy / "notebooks/sweep.ipynb", "import semcache_lib\nprint(semcache_lib.__file__.split('/')[-3])"
    )
    (copy / "book/favicon.svg").unlink()
    assert semcache("lab", "--version", **outside).returncode == 0
    done = semcache("book", "--only", "sweep", **outside)
    assert done.returncode == 0, done.stderr
    assert "installed" in (tmp_path / "_build/preview/html/notebooks/sweep.html").read_text()
    assert (copy / "book/favicon.svg").exists()
