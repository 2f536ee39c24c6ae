"""A digest of the code that a class runs.

Numba's disk cache watches only one file, so it would keep running a policy after its source is edited.
This digest is taken from the loaded code, and follows the constants and functions that the code names.
"""

import hashlib
import inspect
from collections.abc import Iterator
from functools import cache
from types import CodeType
from typing import Any

import numpy as np

_PACKAGE = __name__.partition(".")[0]


def is_builtin(thing: Any) -> bool:
    return thing.__module__.partition(".")[0] == _PACKAGE


def class_fingerprint(kind: type, afresh: bool = False) -> str:
    """A reader may change a global between runs, so their code is examined every time; ours if `afresh`."""
    members = tuple(
        (name, member)
        for ancestor in kind.__mro__[:-1]
        for name, member in vars(ancestor).items()
        if inspect.isfunction(member) or isinstance(member, int | float)
        if name == "__init__" or not name.startswith("__")
    )
    ours = is_builtin(kind) and all(is_builtin(member) for _, member in members if callable(member))
    return (_digest if ours and not afresh else _digest.__wrapped__)(kind, members)


@cache
def _digest(kind: type, members: tuple[tuple[str, Any], ...]) -> str:
    digest = hashlib.sha256(f"{kind.__module__}.{kind.__qualname__}".encode())
    seen: set[Any] = set()
    for name, member in members:
        digest.update(repr([name, *_facts(member, seen)]).encode())
    return digest.hexdigest()


def _facts(value: Any, seen: set[Any]) -> Iterator[Any]:
    value = getattr(value, "py_func", value)  # the source of a function that Numba has wrapped
    if inspect.isfunction(value) and value not in seen:
        seen.add(value)
        yield from _code_facts(value.__code__, value.__globals__, seen)
        for inner in (value.__defaults__, *(cell.cell_contents for cell in value.__closure__ or ())):
            yield from _facts(inner, seen)
    elif isinstance(value, tuple):
        for item in value:
            yield from _facts(item, seen)
    elif isinstance(value, np.ndarray):
        yield value.shape, value.tobytes()
    elif isinstance(value, int | float | str | np.generic | None):
        yield value


def _code_facts(code: CodeType, names: dict[str, Any], seen: set[Any]) -> Iterator[Any]:
    yield code.co_code, code.co_names
    for constant in code.co_consts:
        yield from (
            _code_facts(constant, names, seen) if isinstance(constant, CodeType) else _facts(constant, seen)
        )
    for name in code.co_names:
        yield from _facts(names.get(name), seen)
