"""The book's pages, as _toc.yml lists them, and the parameters that each notebook is run with."""

import ast
import re
import shlex
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import nbformat
import yaml

from ..errors import SemcacheError, unknown_name
from ..workloads.catalog import CATALOG


@dataclass(frozen=True)
class Chapter:
    """A notebook, and what this build changes in its `parameters` cell."""

    path: Path
    page: str  # its entry in _toc.yml
    defaults: dict[str, Any]
    parameters: dict[str, Any]
    quoted: list[str]  # the strings in its code

    @property
    def name(self) -> str:
        return self.path.stem

    def value(self, parameter: str) -> Any:
        return self.parameters.get(parameter, self._own(self.defaults.get(parameter)))

    def _own(self, value: Any) -> Any:
        """A value from the notebook, whose paths start in the notebook's folder."""
        return _each(value, partial(_located, start=self.path.parent))

    @property
    def files(self) -> list[Path]:
        """The reader's own files and folders among this build's parameters."""
        return [value for value in _leaves(self.parameters) if isinstance(value, Path)]

    @property
    def named_files(self) -> list[Path]:
        """Those, and any that the notebook names itself: a folder only among its parameters."""
        own = [self._own(value) for value in _leaves(self.defaults)]
        quoted = [self._own(text) for text in self.quoted]
        return [
            *self.files,
            *(value for value in own if isinstance(value, Path)),
            *(value for value in quoted if isinstance(value, Path) and value.is_file()),
        ]

    @property
    def workloads(self) -> list[Any]:
        return _as_list(self.value("workloads") or self.value("workload") or [])

    @property
    def reading(self) -> dict[str, Any]:
        """Its options for `load`."""
        options = self.value("reading")
        return {"limit": self.value("limit"), **(options if isinstance(options, dict) else {})}

    @property
    def command(self) -> str:
        """The command that runs this notebook so, with no folder of this machine in it."""
        words = ["semcache", "book", "--only", self.name]
        for name, value in self.public_parameters.items():
            words += ["--parameter", f"{name}={value!r}"]
        return shlex.join(words)

    @property
    def plain_parameters(self) -> dict[str, Any]:
        return self._with_files_as(str)

    @property
    def public_parameters(self) -> dict[str, Any]:
        return self._with_files_as(lambda path: path.name)

    def _with_files_as(self, spell: Callable[[Path], str]) -> dict[str, Any]:
        return _each(self.parameters, lambda item: spell(item) if isinstance(item, Path) else item)


def pages(book: Path) -> list[str]:
    """Every entry of _toc.yml, in order, without its suffix."""
    try:
        return list(_entries(yaml.safe_load((book / "_toc.yml").read_text("utf-8"))))
    except yaml.YAMLError as error:
        raise SemcacheError(f"_toc.yml is not valid YAML: {' '.join(str(error).split())}") from None


def select(book: Path, only: Sequence[str]) -> list[str]:
    """The pages that --only names, or all of them."""
    by_name = {Path(page).name: page for page in pages(book)}
    for name in only:
        if Path(name).stem not in by_name:
            raise unknown_name("page of _toc.yml", name, by_name)
    return [by_name[Path(name).stem] for name in only] or pages(book)


def chapters(
    book: Path,
    selected: Sequence[str],
    workloads: Sequence[str],
    limit: int | None,
    parameters: Mapping[str, Any],
) -> list[Chapter]:
    """The notebooks among these pages, each given the parameters that it declares."""
    offered: dict[str, Any] = {} if limit is None else {"limit": limit}
    if workloads:
        offered |= {"workloads": list(workloads), "workload": workloads[0]}
    offered |= parameters
    found = []
    for page in dict.fromkeys(selected):
        if (path := book / f"{page}.ipynb").is_file():
            defaults = declared_parameters(path)
            given = {name: _fitted(offered[name], defaults[name]) for name in offered if name in defaults}
            found.append(Chapter(path, page, defaults, given, _quoted(path)))
        elif not (book / f"{page}.md").is_file():
            raise SemcacheError(f"_toc.yml lists {page}, which is neither a notebook nor a Markdown file.")
    known = sorted({name for chapter in found for name in chapter.defaults})
    for name in parameters:
        if name not in known:
            where = ", ".join(chapter.path.name for chapter in found) or "No notebook is selected"
            raise SemcacheError(f"{where}: {unknown_name('parameter', name, known)}")
    return found


def read_notebook(path: Path) -> Any:
    try:
        return nbformat.read(path, as_version=4)
    except (ValueError, AttributeError, nbformat.ValidationError):
        raise SemcacheError(
            f"{path.name} is not a valid notebook. Open it in JupyterLab and save it."
        ) from None


def declared_parameters(path: Path) -> dict[str, Any]:
    """The names that a notebook's `parameters` cell assigns, with their values where those are literals."""
    cells = [cell for cell in read_notebook(path).cells if "parameters" in cell.metadata.get("tags", [])]
    if len(cells) != 1:
        raise SemcacheError(f"{path.name} has {len(cells)} cells tagged 'parameters'. Tag exactly one.")
    try:
        statements = ast.parse(cells[0].source).body
    except SyntaxError as error:
        raise SemcacheError(f"The parameters cell of {path.name} is not valid Python: {error}.") from None
    declared = {}
    for statement in statements:
        match statement:
            case ast.Assign([ast.Name(name)], value) | ast.AnnAssign(ast.Name(name), _, ast.expr() as value):
                try:
                    declared[name] = ast.literal_eval(value)
                except ValueError:
                    declared[name] = None
    return declared


def _quoted(path: Path) -> list[str]:
    """Found by pattern, since a cell with a magic is not Python."""
    code = "\n".join(cell.source for cell in read_notebook(path).cells if cell.cell_type == "code")
    return [text for _, text in re.findall(r"""(["'])(.*?)\1""", code)]


def _entries(node: Any) -> Iterator[str]:
    if isinstance(node, list):
        for child in node:
            yield from _entries(child)
    elif isinstance(node, dict):
        for key, child in node.items():
            if key in ("root", "file"):
                yield re.sub(r"\.(md|ipynb)$", "", child)
            else:
                yield from _entries(child)


def _fitted(value: Any, default: Any) -> Any:
    """A list where the notebook has one, so that `admit=miss` and `workloads=a,b` mean what they say."""
    if isinstance(default, list | tuple) and value is not None:
        value = value.split(",") if isinstance(value, str) else _as_list(value)
    return _each(value, partial(_located, start=Path.cwd()))


def _located(value: Any, start: Path) -> Any:
    """A file's full path, since kernels run in another folder. A folder must be written with a slash."""
    if not isinstance(value, str) or value.lower() in CATALOG or not value.strip("/~."):
        return value
    with suppress(OSError, RuntimeError):  # text that cannot be a path
        path = start / Path(value).expanduser()
        if path.is_file() or (path.is_dir() and "/" in value):
            return path
    return value


def _as_list(value: Any) -> list[Any]:
    return list(value) if isinstance(value, list | tuple) else [value]


def _each(value: Any, change: Callable[[Any], Any]) -> Any:
    if isinstance(value, dict):
        return {key: _each(item, change) for key, item in value.items()}
    return [_each(item, change) for item in value] if isinstance(value, list | tuple) else change(value)


def _leaves(value: Any) -> list[Any]:
    found: list[Any] = []
    _each(value, found.append)
    return found
