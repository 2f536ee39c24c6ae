"""A rebuild runs the notebooks that a change could affect, and no others, and shows nothing stale."""

import os
import py_compile
import re
import subprocess
import time
from contextlib import contextmanager
from types import SimpleNamespace

import h5py
import pandas as pd
import psutil
import pytest
from book_support import SEMCACHE, contents, small_book, write_notebook

from semcache_lib.cli import main
from semcache_lib.publish import stamps
from semcache_lib.publish.chapters import chapters
from semcache_lib.publish.execute import Executor
from semcache_lib.workloads import minilm

READERS = {
    "source/notebooks/a.ipynb": "a",
    "source/notebooks/b.ipynb": "b",
    "source/book/index.md": "",
    "unrelated.txt": "",
    "log.csv": "a",  # --workloads
    "given/inner/file.txt": "a",  # in a folder that a parameter names
    "nested.txt": "a",  # in a parameter's dict
    "default.txt": "b",  # in the notebook's own parameters
    "source/relative.txt": "b",
    "quoted.txt": "b",  # in another cell
    "source/inside.txt": "b",  # in a string within a string
    "assembled/read.txt": "a",  # at a path that a cell puts together
    "assembled/imported.py": "a",
    "assembled/unread.txt": "",
    "library/code.py": "ab",
    "library/views/static/chart.js": "ab",
    "source/notebooks/helper.py": "ab",
    "linked/table.csv": "ab",  # in a folder that is linked beside the notebooks
    "source/book/results/table.csv": "ab",
    "sources/owner/dataset/train.parquet": "ab",
}

ASSEMBLING = """
import glob, pathlib, sys, tempfile, h5py, pandas as pd, semcache_lib as sc
here = pathlib.Path("{}") / "assembled"
sys.path.append(str(here))
import imported
(here / "read.txt").read_text(), list(here.glob("*.csv")), sc.load(here / "vectors.h5")
pd.read_parquet(here / "one.parquet"), pd.read_parquet(here / "parts")
list(here.glob("*/first.log")), glob.glob(f"{{here}}/*/second.log")
pathlib.Path("../book/results/table" + ".csv").read_text()
(here.parent / "inbox").mkdir(exist_ok=True)
try:
    (here.parent / "inbox/optional.txt").read_text()
except FileNotFoundError:
    pass

# What a notebook makes for itself is no input.
(own := here.parent / "own.txt").write_text("mine"), own.read_text(), own.unlink()
left = tempfile.mkdtemp(dir=here.parent)
h5py.File(f"{{left}}/own.h5", "w").close(), open(f"{{left}}/own.h5").close()
(brief := here.parent / "brief").mkdir(), list(brief.iterdir()), brief.rmdir()
"""


@pytest.fixture(scope="module")
def executed(tmp_path_factory):
    """Two notebooks that have been run, and `stale()`: those that the next build would run."""
    folder = tmp_path_factory.mktemp("rebuild")
    book = small_book(folder / "source", "a", "b")
    for name in READERS:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text("first")
    (book / "notebooks/data").symlink_to(folder / "linked")
    declared = "workload = 'first'\ndata = None\noptions = {}\nsize = 1\nrecompute = False"
    (folder / "assembled/imported.py").write_text("WORD = 'first'")
    py_compile.compile(folder / "assembled/imported.py")
    with h5py.File(folder / "assembled/vectors.h5", "w") as file:
        file["embeds"] = [[1.0, 0.0]]
    for name in ("parts", "month"):
        (folder / "assembled" / name).mkdir()
    for name in ("one.parquet", "parts/0.parquet"):
        pd.DataFrame({"x": [1]}).to_parquet(folder / "assembled" / name)
    write_notebook(book / "notebooks/a.ipynb", ASSEMBLING.format(folder), parameters=declared)
    write_notebook(
        book / "notebooks/b.ipynb",
        f"%time open('{folder}/quoted.txt').read().split('/')  # the first",
        """f"{open('../inside.txt').read()}" """,
        parameters=f"files = ['{folder}/default.txt', '../relative.txt']",
    )
    given = {"data": f"{folder}/given", "options": {"file": f"{folder}/nested.txt"}}

    def stale(show_text=False, run=False, limit=None, **parameters):
        executor = Executor(book, folder / "executed", folder, show_text)
        both = chapters(
            book, ["notebooks/a", "notebooks/b"], [f"{folder}/log.csv"], limit, given | parameters
        )
        changed = [chapter for chapter in both if not executor.is_current(chapter)]
        if run:
            executor.run(changed)
        return "".join(chapter.path.stem for chapter in changed)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(stamps, "PACKAGE", folder / "library")
        patch.setenv("SEMCACHE_SOURCES", str(folder / "sources"))
        patch.setenv("SEMCACHE_PRECISION", "float32")
        assert stale(run=True) == "ab"
        yield SimpleNamespace(folder=folder, stale=stale)


@pytest.fixture
def stale(executed):
    executed.stale(run=True)
    assert executed.stale() == ""
    return executed.stale


@contextmanager
def edited(file):
    """Other content, with the same size and time of modification."""
    original, status = file.read_text(), file.stat()
    file.write_text(original.replace("first", "other"))
    os.utime(file, ns=(status.st_atime_ns, status.st_mtime_ns))
    yield
    file.write_text(original)


@pytest.mark.parametrize(("name", "readers"), READERS.items())
def test_an_edit_reruns_the_files_readers_alone(executed, stale, name, readers):
    with edited(executed.folder / name):
        assert stale() == readers


def test_settings_rerun_the_notebooks_that_take_them(stale):
    assert stale(size=2) == stale(recompute=True) == "a"
    assert stale(limit=5) == ""  # neither declares it
    assert stale(show_text=True) == "ab"


def test_a_file_to_write_is_placed_in_the_readers_folder(executed, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    [chapter] = chapters(executed.folder / "source", ["notebooks/a"], [], None, {"data": "pairs.csv"})
    assert chapter.parameters == {"data": tmp_path / "pairs.csv"}


def test_a_moved_or_new_file_is_a_change(executed, stale):
    inner = executed.folder / "given/inner"
    moved = inner.rename(inner.with_name("renamed"))
    assert stale() == "a"
    moved.rename(inner)
    (new := executed.folder / "library/new.py").touch()
    assert stale() == "ab"
    new.unlink()
    assert stale() == ""


@pytest.mark.parametrize(
    "name",
    ["assembled/new.csv", "assembled/month/first.log", "assembled/month/second.log", "inbox/optional.txt"],
)
def test_a_file_that_a_cell_looked_for_is_a_change(executed, stale, name):
    (executed.folder / name).touch()
    assert stale() == "a"
    (executed.folder / name).unlink()
    assert stale() == ""


def test_vectors_that_a_cell_loaded_are_watched(executed, stale):
    with h5py.File(executed.folder / "assembled/vectors.h5", "r+") as file:
        file["embeds"][0] = [0.0, 1.0]
    assert stale() == "a"


@pytest.mark.parametrize("name", ["one.parquet", "parts/0.parquet", "parts/1.parquet"])
def test_parquet_that_pandas_read_is_watched(executed, stale, name):
    pd.DataFrame({"x": [2]}).to_parquet(executed.folder / "assembled" / name)
    assert stale() == "a"


@pytest.mark.parametrize("name", ["quoted.txt", "source/book/results/table.csv"])
def test_a_stamped_file_written_again_unchanged_reruns_nothing(executed, stale, name):
    (executed.folder / name).write_text("first")
    assert stale() == ""


def test_the_kept_notebook_does_not_list_what_it_read(executed, stale):
    assert (
        str(executed.folder / "assembled") not in (executed.folder / "executed/notebooks/a.ipynb").read_text()
    )


def test_another_precision_reruns_everything(stale, monkeypatch):
    monkeypatch.setattr(minilm, "has_int8_instructions", lambda: True)
    monkeypatch.setenv("SEMCACHE_PRECISION", "split-int8")
    assert stale() == "ab"


def test_another_version_of_a_dependency_reruns_everything(stale, monkeypatch, tmp_path):
    (tmp_path / "numpy-99.dist-info").mkdir()
    (tmp_path / "numpy-99.dist-info/METADATA").write_text("Name: numpy\nVersion: 99\n")
    monkeypatch.syspath_prepend(tmp_path)
    assert stale() == "ab"


@pytest.mark.parametrize(
    "code",
    ["open('{}/data.txt', 'w').write('other')", "p = '{}/da' + 'ta.txt'; open(p), open(p, 'a').write('!')"],
)
def test_output_is_not_kept_if_an_input_changed_while_it_was_made(tmp_path, code):
    book, data = small_book(tmp_path / "source", "a"), tmp_path / "data.txt"
    data.write_text("first")
    write_notebook(book / "notebooks/a.ipynb", code.format(tmp_path))
    (chapter,) = chapters(book, ["notebooks/a"], [], None, {})
    Executor(book, tmp_path / "executed", tmp_path, False).run([chapter])
    data.write_text("first")
    assert not Executor(book, tmp_path / "executed", tmp_path, False).is_current(chapter)


@pytest.fixture
def book(tmp_path, monkeypatch):

    monkeypatch.setattr(stamps, "PACKAGE", tmp_path / "library")  # which nothing edits meanwhile
    monkeypatch.setenv("SEMCACHE_BOOK", str(tmp_path / "source"))
    monkeypatch.chdir(tmp_path)
    return small_book(tmp_path / "source", "kept", "edited", "removed")


def test_site_follows_its_sources_through_a_killed_build(book, tmp_path, capsys):
    def build():
        assert main(["book", "--out", "out"]) == 0
        return set(re.findall(r"Ran (\w+)", capsys.readouterr().err))

    def pages_with(word):
        return {path.name for path, content in contents(site).items() if word.encode() in content}

    site, started = tmp_path / "out/html", tmp_path / "started"
    for name in ("kept", "edited", "removed"):
        write_notebook(book / f"notebooks/{name}.ipynb", f"print('zq' + '{name}')")
    assert build() == {"kept", "edited", "removed"}
    assert "edited.html" in pages_with("zqedited") and "removed.html" in pages_with("zqremoved")
    before = contents(site)

    write_notebook(
        book / "notebooks/edited.ipynb", f"import os, time\nos.mkdir('{started}')\ntime.sleep(600)"
    )
    doomed = psutil.Popen([*SEMCACHE, "book", "--only", "edited", "--out", "out"], stderr=subprocess.DEVNULL)
    while not started.exists():
        assert doomed.poll() is None
        time.sleep(0.1)
    refused = main(["book", "--out", "out"]), capsys.readouterr().err
    for process in [doomed, *doomed.children(recursive=True)]:
        process.kill()
    doomed.wait()
    assert refused[0] == 1 and "Another build" in refused[1]
    assert contents(site) == before and list(site.parent.glob(".building-*"))

    write_notebook(book / "notebooks/edited.ipynb", "print('zq' + 'later')")
    (book / "book/index.md").write_text("# Opening\n\nzqprose\n")
    (book / "_toc.yml").write_text((book / "_toc.yml").read_text().replace("- file: notebooks/removed\n", ""))
    assert build() == {"edited"}
    assert "kept.html" in pages_with("zqkept") and "edited.html" in pages_with("zqlater")
    assert "index.html" in pages_with("zqprose")
    assert not pages_with("zqedited") | pages_with("zqremoved") | pages_with("notebooks/removed")
    assert not list(site.parent.glob(".building-*"))


def test_a_log_is_read_ahead_as_its_notebook_will_read_it(book, tmp_path):
    (book / "notebooks/log.csv").write_text("left,right\nhello there,good morning\n")
    declared = "workload = 'log.csv'\nreading = {'text_column': 'right'}"
    code = "import semcache_lib as sc\nprint(sc.load(workload, **reading).texts[0].upper())"
    write_notebook(book / "notebooks/kept.ipynb", code, parameters=declared)
    assert main(["book", "--only", "kept", "--out", "out"]) == 0
    assert "GOOD MORNING" in (tmp_path / "out/html/notebooks/kept.html").read_text()
