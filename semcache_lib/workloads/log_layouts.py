"""Where each kind of log keeps things. Lists of names or dotted paths have the likeliest first."""

import re
from dataclasses import dataclass
from functools import lru_cache

ROLES = {"human": "user", "developer": "system", "function": "tool"}
ROLES |= dict.fromkeys(("ai", "bot", "gpt", "model"), "assistant")
_NOT_USERS = "|".join(f"{name}|{role}" for name, role in ROLES.items() if role != "user")


@dataclass(frozen=True)
class Layout:
    name: str
    marks: str = ""  # a log with all of these columns has this layout
    text: str = ""
    time: str = "timestamp timestamp_utc start_time request_time created_at created datetime time ts date"
    scope: str = ""  # every one that is present counts, as do SCOPE_NAMES
    cost: str = "cost cost_usd total_cost response_cost spend"
    response: str = "response answer completion output"
    conversation: str = "conversation_id thread_id chat_id"
    skip: tuple[tuple[str, str, str], ...] = ()  # a column, a pattern for its value, and what such rows are


TABLE = Layout(
    "a table",
    conversation=f"{Layout.conversation} session_id",  # the exports have sessions too, but log whole prompts
    skip=tuple(
        (name, _NOT_USERS, "not a user's message") for name in ("role", "message.role", "from", "sender")
    ),
)
LAYOUTS = (
    Layout("an OpenAI batch", "custom_id body", "body"),
    Layout(
        "a LiteLLM log",
        "messages startTime",
        "messages",
        scope="team_id metadata.user_api_key_team_id",
        skip=(
            ("status", "fail.*", "a failed call"),
            ("call_type", ".*(embedding|moderation|rerank|image|speech|transcription).*", "not a chat call"),
        ),
    ),
    Layout(
        "a Langfuse export",
        "input start_time type",
        "input",
        time="start_time",
        scope="provided_model_name",
        cost="total_cost calculated_total_cost cost_details.total",
        skip=(("type", "(?!generation).+", "not a generation"), ("level", "error", "a failed call")),
    ),
    Layout(
        "a Helicone export",
        "request_body request_created_at",
        "request_body",
        time="request_created_at",
        scope="request_user_id",
        response="response_body",
    ),
)

_TEXTS = "text query queries prompt prompts question questions utterance input message messages"
TEXT_NAMES = [
    f"{whose}{name}{ending}"
    for name in f"{_TEXTS} conversation conversations content request request_body body sentence".split()
    for whose in ("", "user_", "customer_", "search_")
    for ending in ("", "_text")
]
SCOPE_NAMES = "scope tenant tenant_id user user_id end_user model model_name"
SYSTEM_FIELDS = ("system", "system_prompt", "system_message", "instructions", "systemInstruction")
_HISTORIES = "previous_response_id conversation history chat_history conversation_history"
CONTEXT_FIELDS = f"tools functions response_format {_HISTORIES} context instruction".split()
LABEL_NAMES = "label intent category class"
REDACTED = "redacted-by-litellm"  # all such rows would look like repeats of one query


@lru_cache(1_024, typed=True)
def name_key(name: object) -> str:
    """Equal for spellings of one name: Start Time, startTime, start_time."""
    return re.sub(r"[\W_]+", "", str(name)).casefold()


TEXT_KEYS = {name_key(name) for name in TEXT_NAMES}
SCOPE_KEYS = {name_key(name) for name in SCOPE_NAMES.split()}
OTHER_KEYS = {
    name_key(name)
    for it in (TABLE, *LAYOUTS)
    for name in f"id {SCOPE_NAMES} {LABEL_NAMES} {it.marks} {it.time} {it.cost} {it.response}".split()
} - TEXT_KEYS
