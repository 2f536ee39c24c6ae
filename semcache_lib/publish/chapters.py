"""The book's pages, as _toc.yml lists them, and the parameters that each notebook is run with."""

import ast
import re
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import nbformat
import yaml
from sphinx_external_toc.parsing import MalformedError, parse_toc_yaml

from ..errors import SemcacheError, unknown_name
from ..workloads.catalog import CATALOG


@dataclass(frozen=True)
class Chapter:
    """A notebook, and what this build changes in its `parameters` cell."""

    path: Path
    page: str  # its entry in _toc.yml
    parameters: dict[str, Any]  # files and folders are Paths
    values: dict[str, Any]  # those, over the notebook's own
    named_files: list[Path]  # the paths among the values, and the files that its code quotes

    @property
    def workloads(self) -> list[Any]:
        return _as_list(self.values.get("workloads") or self.values.get("workload") or [])

    @property
    def reading(self) -> dict[str, Any]:
        """Its options for `load`."""
        options = self.values.get("reading")
        return {"limit": self.values.get("limit"), **(options if isinstance(options, dict) else {})}

    def parameters_with(self, spell: Callable[[Path], str]) -> dict[str, Any]:
        return _each(self.parameters, lambda item: spell(item) if isinstance(item, Path) else item)

    @property
    def assignments(self) -> list[str]:
        """Its parameters as NAME=VALUE, with no folder of this machine in them."""
        return [f"{name}={value!r}" for name, value in self.parameters_with(lambda path: path.name).items()]


def pages(book: Path) -> list[str]:
    """Every entry of _toc.yml, in order, without its suffix."""
    try:
        return [re.sub(r"\.(md|ipynb)$", "", page) for page in parse_toc_yaml(book / "_toc.yml")]
    except (yaml.YAMLError, MalformedError) as error:
        raise SemcacheError(f"_toc.yml is not valid: {' '.join(str(error).split())}") from None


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
            found.append(_chapter(path, page, offered))
        elif not (book / f"{page}.md").is_file():
            raise SemcacheError(f"_toc.yml lists {page}, which is neither a notebook nor a Markdown file.")
    known = sorted({name for chapter in found for name in chapter.values})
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


def _chapter(path: Path, page: str, offered: Mapping[str, Any]) -> Chapter:
    code = [cell for cell in read_notebook(path).cells if cell.cell_type == "code"]
    defaults = _declared_parameters(path, code)
    given = {name: _fitted(offered[name], defaults[name]) for name in offered if name in defaults}
    values = _located(defaults, path.parent) | given
    # Whatever lies between two quotes, since a cell with a magic is not Python.
    quoted = [text for cell in code for mark in "\"'" for text in cell.source.split(mark)]
    files = [file for file in paths_in(_located(quoted, path.parent)) if file.is_file()]
    return Chapter(path, page, given, values, paths_in(values) + files)


def _declared_parameters(path: Path, code: Sequence[Any]) -> dict[str, Any]:
    """The names that a notebook's `parameters` cell assigns, with their values where those are literals."""
    cells = [cell for cell in code if "parameters" in cell.metadata.get("tags", [])]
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


def _fitted(value: Any, default: Any) -> Any:
    """A list where the notebook has one, so that `admit=miss` and `workloads=a,b` mean what they say."""
    if isinstance(default, list | tuple) and value is not None:
        value = value.split(",") if isinstance(value, str) else _as_list(value)
    return _located(value, Path.cwd())


def _located(value: Any, start: Path) -> Any:
    """With each file's full path, since kernels run elsewhere. A folder must be written with a slash."""

    def locate(item: Any) -> Any:
        if isinstance(item, str) and item.lower() not in CATALOG and item.strip("/~."):
            with suppress(OSError, RuntimeError, ValueError):  # text that cannot be a path
                path = start / Path(item).expanduser()
                to_write = path.suffix in (".csv", ".html") and path.parent.is_dir()
                if path.is_file() or to_write or (path.is_dir() and "/" in item):
                    return path
        return item

    return _each(value, locate)


def _as_list(value: Any) -> list[Any]:
    return list(value) if isinstance(value, list | tuple) else [value]


def _each(value: Any, change: Callable[[Any], Any]) -> Any:
    if isinstance(value, dict):
        return {key: _each(item, change) for key, item in value.items()}
    return [_each(item, change) for item in value] if isinstance(value, list | tuple) else change(value)


def paths_in(value: Any) -> list[Path]:
    items: list[Any] = []
    _each(value, items.append)
    return [item for item in items if isinstance(item, Path)]
