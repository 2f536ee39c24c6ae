"""A digest of the code that a class runs.

Numba's disk cache watches only one file, so it would keep running a policy after its source is edited.
This digest is taken from the loaded code, and follows the constants, functions and classes that it names.
"""

import hashlib
import inspect
from collections.abc import Iterator
from enum import Enum, EnumType
from functools import cache
from types import CodeType, ModuleType
from typing import Any

import numpy as np

_PACKAGE = __name__.partition(".")[0]
_CONSTANTS = (int, float, complex, str, bytes, np.generic, np.dtype, Enum, type(None))


def is_builtin(thing: Any) -> bool:
    return thing.__module__.partition(".")[0] == _PACKAGE


def fingerprint(kind: type) -> str:
    return hashlib.sha256(repr(list(_class_facts(kind, set()))).encode()).hexdigest()


def quick_fingerprint(kind: type) -> str:
    """A reader may change a global between runs, so their code is examined every time; ours only once."""
    members = _members(kind)
    ours = is_builtin(kind) and all(is_builtin(member) for _, member in members if callable(member))
    return _remembered(kind, members) if ours else fingerprint(kind)


@cache
def _remembered(kind: type, _: object) -> str:
    return fingerprint(kind)


def _members(kind: type) -> tuple[tuple[str, Any], ...]:
    return tuple(
        (name, member)
        for ancestor in kind.__mro__[:-1]
        for name, member in vars(ancestor).items()
        if inspect.isfunction(member) or isinstance(member, int | float)
        if name == "__init__" or not name.startswith("__")
    )


def _class_facts(kind: type, seen: set[Any]) -> Iterator[Any]:
    seen.add(kind)
    yield kind.__module__, kind.__qualname__
    yield from _facts(_members(kind), seen)


def _facts(value: Any, seen: set[Any], names: tuple[str, ...] = ()) -> Iterator[Any]:
    """`names` are those in the code that reads the value: of a module, only they can matter."""
    value = getattr(value, "py_func", value)  # the source of a function that Numba has wrapped
    if isinstance(value, _CONSTANTS):
        yield value
    elif isinstance(value, tuple | EnumType):
        for item in value:
            yield from _facts(item, seen, names)
    elif isinstance(value, np.ndarray):
        yield value.shape, value.dtype, value.tobytes()
    elif isinstance(value, ModuleType):
        yield value.__name__
        if value.__name__ not in ("numpy", "math") and (value, names) not in seen:
            seen.add((value, names))
            yield from _facts(tuple(map(vars(value).get, names)), seen, names)
    elif isinstance(value, type):
        yield from _class_facts(value, seen) if is_builtin(value) and value not in seen else [value.__name__]
    elif inspect.isfunction(value):
        yield value.__qualname__
        if value not in seen:
            seen.add(value)
            held = value.__defaults__, *(cell.cell_contents for cell in value.__closure__ or ())
            yield from _facts(held, seen, value.__code__.co_names)
            yield from _code_facts(value.__code__, value.__globals__, seen)
    elif callable(value):
        yield id(value)  # such as a ufunc, which only a reader's code names directly


def _code_facts(code: CodeType, scope: dict[str, Any], seen: set[Any]) -> Iterator[Any]:
    yield code.co_code, code.co_names
    for constant in code.co_consts:
        yield from (
            _code_facts(constant, scope, seen) if isinstance(constant, CodeType) else _facts(constant, seen)
        )
    yield from _facts(tuple(map(scope.get, code.co_names)), seen, code.co_names)
