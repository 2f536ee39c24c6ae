"""What a logged chat asks, and what else in it could change the answer."""

import hashlib
import re
from collections.abc import Sequence
from typing import Any, NamedTuple

from .log_cells import as_text, unpacked
from .log_layouts import CONTEXT_FIELDS, ROLES, SYSTEM_FIELDS

UNREADABLE = "\0"  # no query has this text
_PYTHON_CHAT = re.compile(r"\[?\{'(role|content|model|messages)':.*[]}]|\[\w+Message\(.*\]", re.DOTALL)
_MESSAGE_FIELDS = ("content", "parts", "value", "text")
_ATTACHED_FIELDS = ("tool_calls", "function_call", "images")


class Turn(NamedTuple):
    text: str  # the last user message
    system: str = ""  # a digest of the system prompt
    context: str = ""  # a digest of the other messages, attachments and tools
    response: str = ""
    fields: tuple[str, ...] = ()  # the names in its request body


def digest(parts: list[Any]) -> str:
    """Equal for equal strings and lists of them, and "" for none."""
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:24] if parts else ""


def last_turn(cell: Any, request: dict[str, Any]) -> Turn:
    """Read plain text, a list of messages or a request body. `request` has the fields logged beside it."""
    value = unpacked(cell)
    if isinstance(value, str) and _PYTHON_CHAT.fullmatch(value):
        return Turn(UNREADABLE)
    if isinstance(value, dict):
        # Any JSON may have a key named "input". It is a request only if it also names a model.
        names = ("messages", "contents") + (
            ("input", "prompt") if "model" in value or len(value) == 1 else ()
        )
        for name in names:
            if value.get(name) is not None:
                return last_turn(value[name], request | value)
        value = [value]
    is_chat = isinstance(value, list) and (value in ([], [{}]) or any(map(_role, value)))
    if not is_chat and not request:
        return Turn(as_text(cell))
    messages = value if is_chat else [{"role": "user", "content": as_text(cell)}]
    system, context = _fields(request, SYSTEM_FIELDS), _fields(request, CONTEXT_FIELDS)
    said = []
    for message in messages:
        role = _role(message)
        text, attached = _content(message) if role else ("", [as_text(message)])
        if role == "system":
            system += [text, *attached]
        else:
            said.append((role, text, attached))
    response = said.pop()[1] if said and said[-1][0] == "assistant" else ""
    for position in reversed(range(len(said))):
        role, text, attached = said[position]
        if role == "user" and text:
            # What follows counts too: an agent's next call repeats the question, with tool results after it.
            said[position] = (role, "", attached)
            context += said if len(said) > 1 or attached else []
            return Turn(text, digest(system), digest(context), response, tuple(request))
    return Turn("")


def response_text(cell: Any) -> str:
    """The answer in plain text, in a message or in a whole response body."""
    value = unpacked(cell)
    if isinstance(value, dict):
        if isinstance(choices := unpacked(value.get("choices")), list) and choices:
            return response_text(choices[0])
        for name in ("message", "output"):
            if isinstance(unpacked(value.get(name)), dict | list):
                return response_text(value[name])
        value = [value] if "role" in value or "finish_reason" in value else value
    if isinstance(value, list) and value and isinstance(value[-1], dict) and (text := _content(value[-1])[0]):
        return text
    return as_text(cell)


def _fields(request: dict[str, Any], names: Sequence[str]) -> list[Any]:
    texts = [as_text(request[name]) for name in names if name in request]
    return [text for text in texts if text not in ("", "[]", "{}")]


def _role(message: Any) -> str:
    if not isinstance(message, dict) or message.keys().isdisjoint((*_MESSAGE_FIELDS, *_ATTACHED_FIELDS)):
        return ""
    role = message.get("role") or ("value" in message and message.get("from"))
    if not role and "content" in message and message.get("type") in ("human", "ai", "system", "tool"):
        role = message["type"]  # LangChain
    role = role.strip().lower() if isinstance(role, str) else ""
    return ROLES.get(role, role)


def _content(message: dict[str, Any]) -> tuple[str, list[Any]]:
    """A message's text, and its other parts: images, files, tool calls and their results."""
    content = next((message[name] for name in _MESSAGE_FIELDS if message.get(name) is not None), None)
    attached = _fields(message, _ATTACHED_FIELDS)
    if isinstance(content, str):
        return as_text(content), attached
    texts = []
    parts = unpacked(content)
    for part in parts if isinstance(parts, list) else [parts]:
        if isinstance(part, dict) and part.get("text") is None:
            attached.append(as_text(part))
        else:
            texts.append(as_text(part["text"] if isinstance(part, dict) else part))
    return "\n".join(texts).strip(), attached
