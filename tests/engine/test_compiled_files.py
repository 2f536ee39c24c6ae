"""Numba's disk cache watches one file, so a cached function must not build in anything from another."""

import ast

from book_support import ROOT


def borrowed(source):
    """The library's names that a module imports and its cached functions use, directly or through its own."""
    body = ast.parse(source).body
    imports = [node for node in body if isinstance(node, ast.ImportFrom) and node.level]
    defined = {node.name: node.body for node in body if isinstance(node, ast.FunctionDef)}
    for node in body:
        if isinstance(node, ast.Assign):
            defined |= {name: [node.value] for name in names_in(node.targets)}
    waiting = {
        node.name
        for node in body
        if isinstance(node, ast.FunctionDef)
        and "cache=True" in "".join(map(ast.unparse, node.decorator_list))
    }
    reached = set()
    while waiting:
        reached.add(name := waiting.pop())
        waiting |= names_in(defined.get(name, [])) - reached
    return reached & {alias.asname or alias.name for node in imports for alias in node.names}


def names_in(nodes):
    return {inner.id for node in nodes for inner in ast.walk(node) if isinstance(inner, ast.Name)}


def test_an_import_is_found_behind_a_helper_and_a_constant():
    source = """
from .other import SIZE, l2, unused
TWICE = 2 * SIZE
def helper(): return l2(TWICE)
@njit(cache=True)
def cached(): return helper()
"""
    assert borrowed(source) == {"SIZE", "l2"}


def test_no_cached_function_would_go_stale_when_another_file_is_edited():
    found = {path.name: borrowed(path.read_text("utf-8")) for path in ROOT.glob("semcache_lib/**/*.py")}
    assert len(found) > 50 and not {name: names for name, names in found.items() if names}
