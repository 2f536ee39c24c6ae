"""The reference pages' entries, read from the code so that they cannot fall behind it."""

import inspect
import re
from dataclasses import is_dataclass
from functools import cached_property
from html import escape
from typing import Any

from IPython.display import HTML, display

from ..policies.base import ALL
from . import page


def document(*things: Any) -> None:
    """Show each function's signature and docstring, or a class's with its own public members."""
    display(HTML(page.styled(f"<dl>{''.join(_entry(thing.__name__, thing) for thing in things)}</dl>")))


def _entry(name: str, thing: Any) -> str:
    paragraphs = inspect.cleandoc(thing.__doc__ or "").split("\n\n")
    body = "".join(f"<p>{_with_code(paragraph)}</p>" for paragraph in paragraphs if paragraph)
    body += _members(thing) if inspect.isclass(thing) else ""
    called = thing.__init__ if inspect.isclass(thing) else getattr(thing, "__func__", thing)
    shown = inspect.isfunction(called) and not is_dataclass(thing)  # those are results, not made by a reader
    call = f"({escape(parameters_of(thing))})" if shown else ""
    return f'<dt style="font-weight: normal"><code><b>{name}</b>{call}</code></dt><dd>{body}</dd>'


def _members(kind: type) -> str:
    """A class's methods and properties, folded. Properties whose names say it all share a line."""
    public = {name: getattr(kind, name) for name in vars(kind) if not name.startswith("_")}
    properties = [name for name in public if isinstance(public[name], property | cached_property)]
    plain = [name for name in properties if not public[name].__doc__]
    told = [name for name in public if inspect.isroutine(public[name]) or name in properties]
    entries = "".join(_entry(name, public[name]) for name in told if name not in plain)
    also = f"<p>Also {', '.join(f'<code>{name}</code>' for name in plain)}.</p>" if plain else ""
    summary = f"<summary>Members of {kind.__name__}</summary>"
    return f"<details>{summary}<dl>{entries}</dl>{also}</details>" if told else ""


def parameters_of(function: Any, skip: tuple[str, ...] = ("self",)) -> str:
    """Its signature, without brackets or annotations."""
    given = inspect.signature(function).parameters.values()
    bare = [each.replace(annotation=each.empty) for each in given if each.name not in skip]
    return str(inspect.Signature(bare))[1:-1].replace(f"={ALL}", "=ALL")


def _with_code(text: str) -> str:
    return re.sub("`([^`]+)`", r"<code>\1</code>", escape(text))
